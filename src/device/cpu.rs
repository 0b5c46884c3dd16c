//! Opening the CPU device.

use std::num::NonZero;
use std::sync::Arc;

use super::{Counters, Device, DeviceKind, DeviceOptions, Engine};
use crate::cpu::{Cpu, MemoryUse};

impl Device {
    /// The CPU device, which runs ops on the host with all its cores and their vector instructions. It needs no driver.
    /// Its [kind](Device::kind) is `Host`, and its results do not depend on the number of threads.
    ///
    /// `WSPORE_THREADS` sets that number. A mistake in the environment is logged and ignored here, and is an error from
    /// [`DeviceOptions::cpu`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([64, 64], 0.5f32, &Device::cpu())?;
    /// assert_eq!(x.matmul(&x)?.mean(..)?.item::<f32>()?, 16.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cpu() -> Self {
        let options = DeviceOptions::default().cpu().with_environment();
        Self::on_cpu(&options.inspect_err(|error| log::warn!("{error}")).unwrap_or_default())
    }

    pub(super) fn on_cpu(options: &DeviceOptions) -> Self {
        let of_rayon = || std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok();
        let usual = || of_rayon().or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
        let threads = options.threads.unwrap_or_else(usual).min(DeviceOptions::MOST_THREADS);
        let name = format!("cpu [{threads} thread{}]", if threads == 1 { "" } else { "s" });
        let cpu = Cpu::new(threads, options.verify == Some(true), options.poison);
        Self::assemble(name, DeviceKind::Host, Arc::default(), Engine::Cpu(cpu))
    }

    /// [`Device::counters`], with the CPU device's memory. That one promises zeros for it on any device of kind `Host`.
    #[doc(hidden)]
    pub fn counters_with_host_memory(&self) -> Counters {
        let Engine::Cpu(cpu) = self.engine() else { return self.counters() };
        let MemoryUse { allocations, live_bytes, peak_bytes, reserved_bytes } = cpu.usage();
        Counters { allocations, live_bytes, peak_bytes, reserved_bytes, ..self.counters() }
    }
}
