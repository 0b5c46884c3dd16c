//! What a device counts.

use std::sync::atomic::{AtomicU64, Ordering};

/// One number that several threads change.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Ordering::Relaxed);
    }

    pub fn raise_to(&self, value: u64) {
        self.0.fetch_max(value, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A device's counters at one moment. The host runs no shaders and holds no buffers, so it counts only
        /// recordings, replays and fallbacks. That goes for the CPU device too.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        #[derive(Default)]
        pub(crate) struct Tally {
            $(pub $name: Count,)*
        }

        impl Tally {
            pub fn read(&self) -> Counters {
                Counters { $($name: self.$name.get(),)* }
            }
        }
    };
}

counters! {
    /// Shader dispatches issued.
    dispatches,
    /// Submits to the queue.
    submits,
    /// Buffers created for tensors and scratch. Taking one from the pool does not count.
    allocations,
    /// Bytes of the buffers in use.
    live_bytes,
    /// The most that `live_bytes` has been.
    peak_bytes,
    /// Bytes of the buffers in use or idle in the pool.
    reserved_bytes,
    /// Pipelines built.
    pipelines,
    /// Bind groups created.
    bind_groups,
    /// Calls of a compiled function that were recorded.
    recordings,
    /// Calls of a compiled function that replayed a plan.
    replays,
    /// Calls of a compiled function that ran eagerly, because it cannot be replayed.
    fallbacks,
    /// Buffers of parameters that a step took over, to update them in place, because nothing else held them.
    donations,
    /// Ops that a `vmap` ran once for each sample, because they have no rule for a whole batch.
    vmap_loops,
}
