//! Adapters, buffers, pipelines and readback: the only user of wgpu.

mod adapter;
mod counters;
mod executable;
mod fault;
mod gpu;
mod options;
mod pipelines;
mod pool;
mod readback;
mod scope;
mod signal;
mod stream;

use std::fmt;
use std::sync::Arc;

pub use counters::Counters;
pub(crate) use counters::Tally;
pub(crate) use executable::Executable;
pub(crate) use fault::{Fault, Faults};
pub(crate) use gpu::Gpu;
pub use options::{DeviceKind, DeviceOptions};
pub use pipelines::ShaderSource;
pub(crate) use pool::Buffer;
pub(crate) use readback::{Wait, block_on};

use crate::error::{Result, Within};

/// Where tensors live and ops run: a wgpu adapter, or the host. Clones are the same device.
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
    /// `None` on the host.
    gpu: Option<Gpu>,
}

impl Device {
    /// Opens a GPU, else a software adapter, else the host. Each call makes a new device.
    ///
    /// `WSPORE_DEVICE` (`gpu`, `software` or `host`) overrides the choice, and wgpu's own `WGPU_*` variables apply.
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
        let tally = Arc::new(Tally::default());
        Ok(match adapter::open(&options).await.within("device")? {
            Some(opened) => {
                let gpu = Gpu::new(&opened, &options, tally.clone()).within("device")?;
                Self::assemble(opened.name, opened.kind, tally, Some(gpu))
            }
            None => Self::host(),
        })
    }

    /// The host, where each op runs its reference: exact, single-threaded and slow.
    pub fn host() -> Self {
        Self::assemble("host".into(), DeviceKind::Host, Arc::default(), None)
    }

    fn assemble(name: String, kind: DeviceKind, tally: Arc<Tally>, gpu: Option<Gpu>) -> Self {
        Self(Arc::new(Shared { id: crate::sync::next_id(), name, kind, tally, gpu }))
    }

    /// The adapter's name, with its backend and driver.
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

    /// The WGSL of every pipeline built so far.
    pub fn shaders(&self) -> Vec<ShaderSource> {
        self.gpu().map_or_else(Vec::new, Gpu::shaders)
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.0.gpu.as_ref()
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
