//! The transforms along one axis.

use super::transform::{FftNorm, FourierTransform, SignalKind};
use crate::error::{Result, ensure, named};
use crate::layout::resolve_axis;
use crate::tensor::{Tensor, apply};

impl Tensor {
    /// The discrete Fourier transform along `axis`, of any length, in n log n time. Complex numbers are a last axis of
    /// 2, real part first. `axis` does not count it, so -1 is the axis before it.
    ///
    /// A length whose prime factors are at most 7 is several times faster than the others near it.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the last size is 2, or if `axis` is empty,
    /// [`Argument`](crate::ErrorKind::Argument) if it is out of range, and [`DType`](crate::ErrorKind::DType) unless
    /// the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, FftNorm, Tensor};
    /// let x = Tensor::new([2, 2], [1f32, 2.0, 3.0, 5.0], &Device::auto()?)?;
    /// assert_eq!(x.fft(-1, FftNorm::Backward)?.to_vec::<f32>()?, [4.0, 7.0, -2.0, -3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn fft(&self, axis: isize, norm: FftNorm) -> Result<Tensor> {
        self.fourier("fft", SignalKind::Complex, false, None, axis, norm)
    }

    /// The inverse of [`Tensor::fft`].
    ///
    /// # Errors
    /// As [`Tensor::fft`].
    ///
    /// ```
    /// # use wspore::{Device, FftNorm, Tensor};
    /// let bins = Tensor::new([2, 2], [4f32, 7.0, -2.0, -3.0], &Device::auto()?)?;
    /// assert_eq!(bins.ifft(-1, FftNorm::Backward)?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 5.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn ifft(&self, axis: isize, norm: FftNorm) -> Result<Tensor> {
        self.fourier("ifft", SignalKind::Complex, true, None, axis, norm)
    }

    /// The transform of real samples. Of `n` along `axis` it keeps the first `n / 2 + 1` bins, since the others are
    /// their conjugates, and it adds a last axis of real and imaginary parts. An even `n` costs about half of
    /// [`Tensor::fft`].
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if `axis` is empty, [`Argument`](crate::ErrorKind::Argument) if it is out of
    /// range, and [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, FftNorm, Tensor};
    /// let x = Tensor::new([4], [1f32, 2.0, 3.0, 4.0], &Device::auto()?)?;
    /// assert_eq!(x.rfft(-1, FftNorm::Backward)?.to_vec::<f32>()?, [10.0, 0.0, -2.0, 2.0, -2.0, 0.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn rfft(&self, axis: isize, norm: FftNorm) -> Result<Tensor> {
        self.fourier("rfft", SignalKind::Real { doubles: false }, false, None, axis, norm)
    }

    /// The inverse of [`Tensor::rfft`]: `length` real samples from exactly `length / 2 + 1` bins. It ignores the
    /// imaginary parts that a real signal cannot have: the first bin's, and the last one's if `length` is even.
    ///
    /// # Errors
    /// As [`Tensor::fft`], and [`Shape`](crate::ErrorKind::Shape) if `length` is 0 or takes another number of bins.
    ///
    /// ```
    /// # use wspore::{Device, FftNorm, Tensor};
    /// let bins = Tensor::new([3, 2], [10f32, 0.0, -2.0, 2.0, -2.0, 0.0], &Device::auto()?)?;
    /// assert_eq!(bins.irfft(4, -1, FftNorm::Backward)?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn irfft(&self, length: usize, axis: isize, norm: FftNorm) -> Result<Tensor> {
        self.fourier("irfft", SignalKind::Real { doubles: true }, true, Some(length), axis, norm)
    }

    fn fourier(
        &self,
        name: &'static str,
        signal: SignalKind,
        is_inverse: bool,
        length: Option<usize>,
        axis: isize,
        norm: FftNorm,
    ) -> Result<Tensor> {
        named(name, || {
            let (shape, is_complex) = (self.shape(), is_inverse || signal == SignalKind::Complex);
            let fits = !is_complex || shape.last() == Some(&2);
            ensure!(fits, Shape, "takes complex numbers, as a last axis of size 2, not shape {shape:?}");
            let axis = resolve_axis(axis, shape.len() - usize::from(is_complex))?;
            let length = length.unwrap_or(shape[axis]);
            apply(FourierTransform { name, signal, is_inverse, axis, length, norm }, &[self])
        })
    }
}
