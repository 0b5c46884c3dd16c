//! Bringing bytes back to the host.

use std::sync::{Arc, Mutex};

use super::scope::Raw;
use super::signal::{Download, now};
use crate::error::{Result, error};
use crate::host::try_to_vec;
use crate::sync::lock;

/// Who drives the device while a download is awaited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// The calling thread, which blocks.
    Here,
    /// Another thread, or the browser.
    Elsewhere,
}

/// The blocking form of an async call.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    if cfg!(target_family = "wasm") {
        return now(future).unwrap_or_else(|| Err(error!(Device, "a browser cannot block; use the async form")));
    }
    pollster::block_on(future)
}

/// A read that has been submitted.
#[derive(Clone)]
pub(super) struct Read {
    pub raw: Raw,
    pub bytes: Arc<Download>,
    /// The device's [count of passes](super::pass_count), and what it should be.
    pub count: Option<(Arc<Download>, u32)>,
}

impl Read {
    pub async fn wait(&self) -> Result<&[u8]> {
        let bytes = self.bytes.wait().await.as_ref().map_err(Clone::clone)?;
        match &self.count {
            Some((count, expected)) if count.wait().await.as_deref() != Ok(&expected.to_le_bytes()) => {
                Err(self.raw.lose("the driver dropped some of its work"))
            }
            _ => Ok(bytes),
        }
    }
}

/// A copy from the device into a staging buffer.
pub(super) struct Transfer {
    from: wgpu::Buffer,
    start: u64,
    to: wgpu::Buffer,
    pub bytes: u64,
    pub download: Arc<Download>,
}

impl Transfer {
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        encoder.copy_buffer_to_buffer(&self.from, self.start, &self.to, 0, self.bytes);
    }
}

/// Mappable buffers. The small ones, which a training loop needs at every step, are used again.
#[derive(Clone, Default)]
pub(super) struct Staging(Arc<Mutex<Vec<wgpu::Buffer>>>);

impl Staging {
    const SMALL: u64 = 64 << 10;

    pub fn transfer(&self, raw: &Raw, from: &wgpu::Buffer, start: u64, bytes: u64) -> Result<Transfer> {
        let spare = (bytes <= Self::SMALL).then(|| lock(&self.0).pop()).flatten();
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let to = spare.map_or_else(|| raw.buffer(bytes.max(Self::SMALL), usage), Ok)?;
        Ok(Transfer { from: from.clone(), start, to, bytes, download: Arc::new(Download::new()) })
    }

    /// Delivers the bytes of a transfer that has been submitted, once they are there.
    pub fn map(&self, raw: &Raw, transfer: &Transfer) {
        let (spares, raw) = (self.0.clone(), raw.clone());
        let (buffer, bytes, download) = (transfer.to.clone(), transfer.bytes, transfer.download.clone());
        transfer.to.map_async(wgpu::MapMode::Read, ..bytes, move |mapped| {
            let data = mapped.ok().and_then(|()| Some(try_to_vec(&buffer.get_mapped_range(..bytes).ok()?)));
            if data.is_some() && buffer.size() == Self::SMALL {
                buffer.unmap();
                lock(&spares).push(buffer);
            }
            raw.deliver(
                download,
                data.unwrap_or_else(|| Err(error!(DeviceLost, "the device is lost; open a new one"))),
            );
        });
    }
}
