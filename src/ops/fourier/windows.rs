//! Raised-cosine windows.

use std::f64::consts::PI;

use crate::device::Device;
use crate::dtype::{DType, Domain};
use crate::error::{Result, named};
use crate::layout::TensorType;
use crate::tensor::Tensor;

/// How much of the cosine's period a window's weights cover.
///
/// ```
/// # use wspore::{DType, Device, Tensor, WindowSpan};
/// let window = Tensor::hann_window(3, WindowSpan::Symmetric, DType::F16, &Device::auto()?)?;
/// assert_eq!(window.cast(DType::F32)?.to_vec::<f32>()?, [0.0, 1.0, 0.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WindowSpan {
    /// All but the last point, so that overlapping windows add up evenly. It is for [`Tensor::stft`], and is PyTorch's
    /// default.
    #[default]
    Periodic,
    /// Both ends, for designing filters. NumPy's windows are these.
    Symmetric,
}

impl Tensor {
    /// Hann's window, `0.5 - 0.5 cos(2πi / period)`. One of length 1 is `[1]`.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is `f32`, `f16` or `bf16`, and
    /// [`Limit`](crate::ErrorKind::Limit) if it is too long.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor, WindowSpan};
    /// let window = Tensor::hann_window(4, WindowSpan::Periodic, DType::F16, &Device::auto()?)?;
    /// assert_eq!(window.cast(DType::F32)?.to_vec::<f32>()?, [0.0, 0.5, 1.0, 0.5]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn hann_window(length: usize, span: WindowSpan, dtype: DType, device: &Device) -> Result<Tensor> {
        named("hann_window", || raised_cosine(0.0, length, span, dtype, device))
    }

    /// Hamming's window, `0.54 - 0.46 cos(2πi / period)`. One of length 1 is `[1]`.
    ///
    /// # Errors
    /// As [`Tensor::hann_window`].
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor, WindowSpan};
    /// let window = Tensor::hamming_window(4, WindowSpan::Periodic, DType::F32, &Device::auto()?)?;
    /// assert_eq!((window * 100.0)?.round()?.to_vec::<f32>()?, [8.0, 54.0, 100.0, 54.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn hamming_window(length: usize, span: WindowSpan, dtype: DType, device: &Device) -> Result<Tensor> {
        named("hamming_window", || raised_cosine(0.08, length, span, dtype, device))
    }
}

/// Rises from `edge` to 1 as the squared sine of the distance from the nearer end, which keeps the small weights
/// accurate and the halves equal.
fn raised_cosine(edge: f32, length: usize, span: WindowSpan, dtype: DType, device: &Device) -> Result<Tensor> {
    dtype.require(Domain::Floats)?;
    TensorType::new(dtype, [length]).check_limits()?;
    if length <= 1 {
        return Tensor::ones([length], dtype, device);
    }
    let period = length as i32 - i32::from(span == WindowSpan::Symmetric);
    let positions = Tensor::arange(0, length as i32, 1, device)?;
    let distances = positions.neg()?.add(period)?.minimum(&positions)?.cast(DType::F32)?;
    distances.mul((PI / f64::from(period)) as f32)?.sin()?.square()?.mul(1.0 - edge)?.add(edge)?.cast(dtype)
}
