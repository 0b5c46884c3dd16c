//! Living inside an application that uses wgpu itself.

use std::sync::Arc;

use super::adapter::{self, OpenAdapter};
use super::{Device, DeviceOptions, Engine, Gpu};
use crate::error::{Result, Within};

/// An application's buffer.
pub(crate) type ForeignBuffer = wgpu::Buffer;

impl Device {
    /// A device that runs on an application's own. It leaves the application's error handler and lost callback alone.
    /// The options that choose an adapter do not apply.
    ///
    /// # Errors
    /// [`Device`](crate::ErrorKind::Device) if the limits of `device` are too low to run shaders within.
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue, options: DeviceOptions) -> Result<Self> {
        let opened = OpenAdapter::borrowed(device, queue).within("from_wgpu")?;
        Self::on_adapter(opened, &options.with_environment().within("from_wgpu")?).within("from_wgpu")
    }

    /// The wgpu device and queue underneath, or `None` on the host.
    pub fn wgpu(&self) -> Option<(wgpu::Device, wgpu::Queue)> {
        self.gpu().map(Gpu::handles)
    }

    /// The adapters that can run shaders, best first. [`DeviceOptions::adapter`] opens one by its position here.
    ///
    /// # Errors
    /// [`Device`](crate::ErrorKind::Device) in a browser, which offers one adapter and no list.
    pub fn adapters() -> Result<Vec<wgpu::AdapterInfo>> {
        super::block_on(async { Ok(adapter::list().await.iter().map(wgpu::Adapter::get_info).collect()) })
            .within("adapters")
    }

    /// Submits the ops issued so far, without waiting for them, so that they run before what the application submits
    /// next.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn flush(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), Gpu::submit).within("flush")
    }

    pub(super) fn on_adapter(opened: OpenAdapter, options: &DeviceOptions) -> Result<Self> {
        let tally = Arc::default();
        let gpu = Gpu::new(&opened, options, Arc::clone(&tally))?;
        Ok(Self::assemble(opened.name, opened.kind, tally, Engine::Gpu(Box::new(gpu))))
    }
}
