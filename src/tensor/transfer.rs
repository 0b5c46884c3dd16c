//! Moving elements between the host and a device.

use super::execute::execute;
use super::{Identity, Storage, Tensor, journal};
use crate::device::{Device, Engine, Faults, Wait, block_on};
use crate::dtype::{DType, Element};
use crate::error::{Result, Within, ensure, named};
use crate::host::{HostArray, try_collect, try_to_vec, try_with_capacity};
use crate::layout::{Layout, TensorType};
use crate::program::Fit;

impl Tensor {
    /// A tensor of `shape` with these elements, in row-major order. An unsuffixed float literal is an `f64` in Rust,
    /// so write `1f32` for the first. [`tensor!`](crate::tensor!) takes the shape from nested arrays.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the elements do not fill the shape, and
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let x = Tensor::new([2, 3], [1u8, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!((x.dtype(), x.shape()), (DType::U8, &[2, 3][..]));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn new<T: Element>(shape: impl AsRef<[usize]>, elements: impl AsRef<[T]>, device: &Device) -> Result<Self> {
        Self::upload(TensorType::new(T::DTYPE, shape), bytemuck::cast_slice(elements.as_ref()), device).within("new")
    }

    /// A tensor from little-endian, row-major bytes. Any byte but zero is `true`.
    ///
    /// # Errors
    /// As [`Tensor::new`].
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let x = Tensor::from_bytes([2], DType::U16, &[1, 0, 0, 1], &Device::auto()?)?;
    /// assert_eq!(x.to_vec::<u16>()?, [1, 256]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn from_bytes(shape: impl AsRef<[usize]>, dtype: DType, bytes: &[u8], device: &Device) -> Result<Self> {
        named("from_bytes", || {
            let truths =
                (dtype == DType::Bool).then(|| try_collect(bytes.iter().map(|&byte| byte.min(1)))).transpose()?;
            Self::upload(TensorType::new(dtype, shape), truths.as_deref().unwrap_or(bytes), device)
        })
    }

    fn upload(ty: TensorType, bytes: &[u8], device: &Device) -> Result<Self> {
        Self::upload_to_fit(ty, bytes, Fit::Class, device)
    }

    pub(crate) fn upload_to_fit(ty: TensorType, bytes: &[u8], fit: Fit, device: &Device) -> Result<Self> {
        ty.check_limits()?;
        let (count, given) = (ty.count(), bytes.len() as f64 / ty.dtype.size() as f64);
        ensure!(bytes.len() as u64 == ty.bytes(), Shape, "{ty} has {count} elements, and {given} were given");
        let storage = match device.engine() {
            Engine::Gpu(gpu) => {
                gpu.target.check_buffer(&ty)?;
                Storage::Buffer(gpu.upload(&ty, bytes, fit)?, Layout::dense(&ty.shape))
            }
            #[cfg(feature = "cpu")]
            Engine::Cpu(cpu) => Storage::Cpu(cpu.upload(&ty, bytes)?),
            Engine::References => Storage::Host(HostArray::new(ty.clone(), try_to_vec(bytes)?)),
        };
        Ok(Self::assemble(ty, storage, Faults::default(), device))
    }

    /// The elements, in row-major order. This waits for the ops that compute them.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) if `T` is not the tensor's dtype, and [`Index`](crate::ErrorKind::Index)
    /// if the tensor was computed from a bad index.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([2], true, &Device::auto()?)?;
    /// assert_eq!(x.to_vec::<bool>()?, [true, true]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        block_on(self.elements("to_vec", Wait::Here))
    }

    /// [`Tensor::to_vec`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::full([2], 7, &Device::auto()?)?;
    /// assert_eq!(x.to_vec_async::<i32>().await?, [7, 7]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn to_vec_async<T: Element>(&self) -> Result<Vec<T>> {
        self.elements("to_vec", Wait::Elsewhere).await
    }

    /// The one element of a tensor that has exactly one.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if it has more or none, and otherwise as [`Tensor::to_vec`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([4], 0.5f32, &Device::auto()?)?;
    /// assert_eq!(x.sum(..)?.item::<f32>()?, 2.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn item<T: Element>(&self) -> Result<T> {
        block_on(self.only_element(Wait::Here))
    }

    /// [`Tensor::item`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::item`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::full([4], 0.5f32, &Device::auto()?)?;
    /// assert_eq!(x.sum(..)?.item_async::<f32>().await?, 2.0);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn item_async<T: Element>(&self) -> Result<T> {
        self.only_element(Wait::Elsewhere).await
    }

    /// The elements as little-endian, row-major bytes.
    ///
    /// # Errors
    /// [`Index`](crate::ErrorKind::Index) if the tensor was computed from a bad index.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([], 258u16, &Device::auto()?)?.to_bytes()?, [2, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        block_on(self.read("to_bytes", Wait::Here))?.into_bytes().within("to_bytes")
    }

    /// [`Tensor::to_bytes`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::to_bytes`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// assert_eq!(Tensor::full([], 258u16, &Device::auto()?)?.to_bytes_async().await?, [2, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn to_bytes_async(&self) -> Result<Vec<u8>> {
        self.read("to_bytes", Wait::Elsewhere).await?.into_bytes().within("to_bytes")
    }

    /// A copy on `device`, by way of the host, or this tensor if it is there already.
    ///
    /// # Errors
    /// As [`Tensor::to_bytes`], and [`Gradient`](crate::ErrorKind::Gradient) if a gradient would have to cross.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let host = Device::host();
    /// let x = Tensor::full([2], 1f32, &Device::auto()?)?.to_device(&host)?;
    /// assert_eq!(x.device(), &host);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device == self.device() {
            return Ok(self.clone());
        }
        named("to_device", || {
            let is_followed = journal::is_differentiated(self);
            ensure!(!is_followed, Gradient, "gradients do not cross devices; use stop_gradient first");
            Ok(())
        })?;
        let array = block_on(self.read("to_device", Wait::Here))?;
        Self::upload(self.ty().clone(), array.bytes(), device).within("to_device")
    }

    async fn only_element<T: Element>(&self, wait: Wait) -> Result<T> {
        named("item", || {
            ensure!(self.len() == 1, Shape, "{} does not have exactly one element", self.ty());
            Ok(())
        })?;
        Ok(self.elements("item", wait).await?[0])
    }

    async fn elements<T: Element>(&self, op: &str, wait: Wait) -> Result<Vec<T>> {
        named(op, || {
            ensure!(T::DTYPE == self.dtype(), DType, "the tensor is {}, not {}; cast first", self.ty(), T::DTYPE);
            Ok(())
        })?;
        let array = self.read(op, wait).await?;
        let mut elements = try_with_capacity(self.len() as u64).within(op)?;
        T::append(&mut elements, array.bytes());
        Ok(elements)
    }

    /// The elements, for the op or method `op`. A recording that depends on them cannot replay.
    pub(crate) async fn read(&self, op: &str, wait: Wait) -> Result<HostArray> {
        journal::note_host_read(self, op).within(op)?;
        let array = self.download(wait).await.within(op)?;
        self.faults().report().await?;
        Ok(array)
    }

    /// The elements, unseen by any log and whatever errors they carry.
    pub(super) async fn download(&self, wait: Wait) -> Result<HostArray> {
        let is_view = matches!(self.storage(), Storage::Buffer(_, layout) if !layout.is_dense());
        let dense = if is_view { execute(&Identity::Contiguous, &[self])?.swap_remove(0) } else { self.clone() };
        let (Storage::Buffer(buffer, layout), Some(gpu)) = (dense.storage(), self.device().gpu()) else {
            return self.host_array();
        };
        let start = if self.is_empty() { 0 } else { layout.offset as u64 * self.dtype().size() as u64 };
        Ok(HostArray::new(self.ty().clone(), gpu.read(buffer, start..start + self.ty().bytes(), wait).await?))
    }
}
