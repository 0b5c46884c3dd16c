//! Sharing a tensor's memory with an application that uses wgpu itself.

use super::{Storage, Tensor, journal};
use crate::device::{Device, Faults, ForeignBuffer};
use crate::dtype::DType;
use crate::error::{Result, error, named};
use crate::layout::{Layout, TensorType};

impl Tensor {
    /// Wraps the start of an application's buffer, with no copy. The buffer needs the `STORAGE` and `COPY_SRC` usages,
    /// and room for the elements rounded up to a multiple of four.
    ///
    /// wspore never writes the buffer. An op reads what the buffer holds when the op is submitted, which may be later
    /// than it is called, so call [`Device::flush`] before you write or destroy it.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the buffer is too small or lacks a usage, and
    /// [`Device`](crate::ErrorKind::Device) if it is mapped, destroyed or of another device.
    pub fn from_buffer(
        shape: impl AsRef<[usize]>,
        dtype: DType,
        buffer: &ForeignBuffer,
        device: &Device,
    ) -> Result<Self> {
        named("from_buffer", || {
            let ty = TensorType::new(dtype, shape);
            ty.check_limits()?;
            let gpu = device.gpu().ok_or_else(|| error!(Device, "the host has no buffers"))?;
            let storage = Storage::Buffer(gpu.adopt(buffer, &ty)?, Layout::dense(&ty.shape));
            Ok(Self::assemble(ty, storage, Faults::default(), device))
        })
    }

    /// The buffer that holds the elements, in row-major order from its start. It may be longer. Only a view is copied
    /// first. One that wspore made has the `STORAGE`, `VERTEX`, `COPY_SRC` and `COPY_DST` usages.
    ///
    /// The ops that fill it are submitted, so whatever the application submits afterwards sees their result. The
    /// buffer never returns to the pool; before you write or destroy it, drop its tensors and call
    /// [`Device::flush`]. Nothing waits for the device, so a bad index is not reported here.
    ///
    /// # Errors
    /// [`Device`](crate::ErrorKind::Device) on the host.
    pub fn to_buffer(&self) -> Result<ForeignBuffer> {
        named("to_buffer", || {
            journal::note_host_read(self, "to_buffer")?;
            match (self.contiguous()?.storage(), self.device().gpu()) {
                (Storage::Buffer(buffer, _), Some(gpu)) => gpu.release(buffer),
                _ => Err(error!(Device, "the host has no buffers")),
            }
        })
    }
}
