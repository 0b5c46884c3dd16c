//! Adapters, buffers, pipelines and readback: the only user of wgpu.

mod adapter;
mod bind_groups;
mod counters;
#[cfg(feature = "cpu")]
mod cpu;
mod executable;
mod f16_probe;
mod fault;
mod gpu;
mod interop;
mod ledger;
mod options;
mod pass_count;
mod pipelines;
mod pool;
mod profile;
mod readback;
mod run;
mod scope;
mod signal;
mod state;
mod submitter;
mod target;
mod tuning;
mod upload;

use std::fmt;
use std::sync::Arc;

pub use counters::Counters;
pub(crate) use counters::Tally;
pub(crate) use executable::Executable;
pub(crate) use fault::{Fault, Faults};
pub(crate) use gpu::Gpu;
pub(crate) use interop::ForeignBuffer;
pub use ledger::LiveTensor;
pub(crate) use ledger::{Holder, as_if_held_all_along, with_overshoot};
use options::Wanted;
pub use options::{DeviceKind, DeviceOptions};
pub use pipelines::ShaderSource;
pub(crate) use pool::Buffer;
pub use profile::{KernelTime, Profile};
pub(crate) use readback::{Wait, block_on};
pub(crate) use run::InputBuffer;

use crate::error::{Result, Within, error};
use crate::layout::TensorType;
use crate::program::Target;

/// Where tensors live and ops run: a wgpu adapter, or the host's own processor. Clones are the same device.
///
/// ```
/// let device = wspore::Device::auto()?;
/// println!("running on {device}");
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    id: u64,
    name: String,
    kind: DeviceKind,
    tally: Arc<Tally>,
    engine: Engine,
}

/// What runs a device's ops.
pub(crate) enum Engine {
    Gpu(Box<Gpu>),
    #[cfg(feature = "cpu")]
    Cpu(crate::cpu::Cpu),
    References,
}

// wgpu's handles lack these, but all that changes here is behind locks that outlive a panic.
impl std::panic::UnwindSafe for Shared {}
impl std::panic::RefUnwindSafe for Shared {}

impl Device {
    /// Opens a GPU, else a software adapter, else the CPU device, or [the references](Device::host) without the feature
    /// `cpu`. Each call makes a new device.
    ///
    /// `WSPORE_DEVICE` (`gpu`, `software`, `cpu` or `host`) overrides the choice, and wgpu's own `WGPU_*` variables apply.
    ///
    /// # Errors
    /// [`Device`](crate::ErrorKind::Device) if the environment asks for an adapter that is absent.
    pub fn auto() -> Result<Self> {
        Self::new(DeviceOptions::default())
    }

    /// Opens a device as `options` say.
    ///
    /// # Errors
    /// [`Device`](crate::ErrorKind::Device) if there is no such adapter, or it cannot be opened.
    pub fn new(options: DeviceOptions) -> Result<Self> {
        block_on(Self::new_async(options)).within("device")
    }

    /// [`Device::new`] for browsers, where nothing may block.
    ///
    /// # Errors
    /// As [`Device::new`].
    pub async fn new_async(options: DeviceOptions) -> Result<Self> {
        let options = options.with_environment().within("device")?;
        let opened = adapter::open(&options).await.within("device")?;
        match (opened, options.wanted) {
            (Some(opened), _) => Self::on_adapter(opened, &options).within("device"),
            #[cfg(feature = "cpu")]
            (None, None | Some(Wanted::Cpu)) => Ok(Self::on_cpu(&options)),
            #[cfg(not(feature = "cpu"))]
            (None, Some(Wanted::Cpu)) => Err(error!(Device, "the CPU device needs the feature `cpu`")).within("device"),
            (None, _) => Ok(Self::host()),
        }
    }

    /// The host, where each op runs its reference: exact, single-threaded and slow. Every other device is checked
    /// against it.
    pub fn host() -> Self {
        Self::assemble("host".into(), DeviceKind::Host, Arc::default(), Engine::References)
    }

    fn assemble(name: String, kind: DeviceKind, tally: Arc<Tally>, engine: Engine) -> Self {
        Self(Arc::new(Shared { id: crate::sync::next_id(), name, kind, tally, engine }))
    }

    /// The adapter's name, with its backend and driver. Without one it is `host`, or `cpu` with the number of threads.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether this is a GPU, a software adapter or the host.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind
    }

    /// What the device has done so far, and the memory it holds.
    pub fn counters(&self) -> Counters {
        self.0.tally.read()
    }

    /// Waits until all work issued so far has finished. Reading a tensor does this by itself.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| block_on(gpu.synchronize(Wait::Here))).within("synchronize")
    }

    /// [`Device::synchronize`] without blocking. In a browser, a long loop should await this or a read now and then.
    ///
    /// # Errors
    /// As [`Device::synchronize`].
    pub async fn synchronize_async(&self) -> Result<()> {
        let Some(gpu) = self.gpu() else { return Ok(()) };
        gpu.synchronize(Wait::Elsewhere).await.within("synchronize")
    }

    /// Gives the pool's idle buffers back to the driver, or to the system.
    pub fn trim(&self) {
        match self.engine() {
            Engine::Gpu(gpu) => gpu.trim(),
            #[cfg(feature = "cpu")]
            Engine::Cpu(cpu) => cpu.trim(),
            Engine::References => {}
        }
    }

    /// Runs `work`, and times every dispatch on this device meanwhile, whichever thread issues it. It also finds the peak
    /// of memory, and what was live then.
    ///
    /// # Errors
    /// Those of `work`, and [`Device`](crate::ErrorKind::Device) on the host, without timestamp queries, or inside
    /// another profile.
    ///
    /// ```
    /// # use wspore::{Device, DeviceKind, Tensor};
    /// # let device = Device::auto()?;
    /// # if device.profile(|| Ok(())).is_err() { return Ok(()) }
    /// let x = Tensor::full([1000], 1f32, &device)?;
    /// let (_, profile) = device.profile(|| &x + &x)?;
    /// assert_eq!(profile.kernels()[0].name, "add");
    /// println!("{profile}");
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn profile<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
        let gpu = self.gpu().ok_or_else(|| error!(Device, "the host runs no kernels")).within("profile")?;
        gpu.start_profile().within("profile")?;
        let value = work();
        let profile = block_on(gpu.finish_profile()).within("profile");
        Ok((value?, profile?))
    }

    /// The WGSL of every pipeline built so far.
    #[doc(hidden)]
    pub fn shaders(&self) -> Vec<ShaderSource> {
        self.gpu().map_or_else(Vec::new, Gpu::shaders)
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        if let Engine::Gpu(gpu) = self.engine() { Some(gpu) } else { None }
    }

    /// Whether each op is checked against its reference.
    pub(crate) fn verifies(&self) -> bool {
        match self.engine() {
            Engine::Gpu(gpu) => gpu.verifies,
            #[cfg(feature = "cpu")]
            Engine::Cpu(cpu) => cpu.verifies,
            Engine::References => false,
        }
    }

    /// Refuses a tensor that is past the adapter's buffer size, so that its data need not be fetched first.
    pub(crate) fn check_buffer(&self, ty: &TensorType) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.target.check_buffer(ty))
    }

    /// What programs are lowered for. On the host, which only shows them, that is the least that WebGPU promises.
    pub(crate) fn target(&self) -> Target {
        let baseline = || target::Abilities::baseline().target(&DeviceOptions::default());
        self.gpu().map_or_else(baseline, |gpu| gpu.target.clone())
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.0.tally
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.id(), self.name())
    }
}
