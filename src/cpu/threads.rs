//! Shares an op's tasks between the thread that calls it and a pool of helpers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::error::Result;
use crate::sync::lock;

/// The elements of one task, and the least cost that pays for a thread.
pub(crate) const TASK: usize = 1 << 14;
/// How often a thread with nothing to do yields before it sleeps: under a millisecond. Waking one takes longer than
/// most ops of a small model do.
const PATIENCE: usize = 1000;

pub(super) struct Threads {
    /// With the caller.
    pub count: usize,
    /// Started by the first op that is large enough. `None` where the system gives no threads.
    helpers: OnceLock<Option<ThreadPool>>,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { count, helpers: OnceLock::new() }
    }

    pub fn for_each<T>(
        &self,
        cost: usize,
        mut tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.count.min(cost / TASK).min(tasks.size_hint().1.unwrap_or(usize::MAX));
        // A worker of the user's own rayon pool would steal that pool's jobs while it waits, in the middle of an op.
        if threads < 2 || rayon_core::current_thread_index().is_some() {
            return tasks.try_for_each(run);
        }
        let tasks = Mutex::new(tasks);
        self.together(threads - 1, &|| std::iter::from_fn(|| lock(&tasks).next()).try_for_each(&run))
    }

    /// Runs `work` on this thread and on `helpers` more.
    fn together(&self, helpers: usize, work: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.count - 1).thread_name(|n| format!("wspore-{n}"));
            builder.build().inspect_err(|error| log::warn!("ops run on one thread: {error}")).ok()
        };
        let Some(pool) = self.helpers.get_or_init(start) else { return work() };
        let (busy, failure) = (AtomicUsize::new(helpers), OnceLock::new());
        let attempt = || _ = work().map_err(|error| failure.set(error));
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    attempt();
                    busy.fetch_sub(1, Ordering::Relaxed);
                    rayon_core::spawn(|| spin_until(|| rayon_core::yield_now() == Some(Yield::Executed)));
                });
            }
            attempt();
            spin_until(|| busy.load(Ordering::Relaxed) == 0);
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

fn spin_until(is_done: impl Fn() -> bool) {
    (0..PATIENCE).take_while(|_| !is_done()).for_each(|_| thread::yield_now());
}
