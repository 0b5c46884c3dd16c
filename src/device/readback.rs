//! Bringing bytes back to the host.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::scope::Raw;
use super::signal::Signal;
use crate::error::{Result, error};
use crate::sync::lock;

/// Bytes on their way from the device.
pub(super) type Download = Signal<Result<Vec<u8>>>;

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

/// The result of `future`, if it has no need to wait.
pub(super) fn now<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Mappable buffers. The small ones, which a training loop needs at every step, are used again.
#[derive(Clone, Default)]
pub(super) struct Staging(Arc<Mutex<Vec<wgpu::Buffer>>>);

impl Staging {
    const SMALL: u64 = 64 << 10;

    pub fn take(&self, raw: &Raw, bytes: u64) -> Result<wgpu::Buffer> {
        if let Some(spare) = (bytes <= Self::SMALL).then(|| lock(&self.0).pop()).flatten() {
            return Ok(spare);
        }
        raw.buffer(bytes.max(Self::SMALL), wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)
    }

    /// Delivers the first `bytes` of `buffer` once the work submitted so far has filled them.
    pub fn map(&self, raw: &Raw, buffer: wgpu::Buffer, bytes: u64, download: Arc<Download>) {
        let (spares, raw) = (self.0.clone(), raw.clone());
        buffer.clone().map_async(wgpu::MapMode::Read, ..bytes, move |mapped| {
            let data = mapped.ok().and_then(|()| Some(buffer.get_mapped_range(..bytes).ok()?.to_vec()));
            if data.is_some() && buffer.size() == Self::SMALL {
                buffer.unmap();
                lock(&spares).push(buffer);
            }
            raw.deliver(download, data.ok_or_else(|| error!(DeviceLost, "the device is lost; open a new one")));
        });
    }
}
