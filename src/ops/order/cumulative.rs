//! The scans, as users call them.

use super::scan::{Running, Scan};
use crate::error::{Result, named};
use crate::layout::resolve_axis;
use crate::tensor::{Op, Tensor, apply_all};

impl Tensor {
    fn scan(&self, running: Running, axis: isize) -> Result<Vec<Tensor>> {
        named(Scan::new(running, 0).name(), || apply_all(Scan::new(running, resolve_axis(axis, self.rank())?), &[self]))
    }

    /// The running sum along `axis`, in the same shape and dtype. Integers wrap.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) for
    /// `bool` and `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.cumsum(-1)?.to_vec::<i32>()?, [1, 3, 6, 4, 9, 15]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cumsum(&self, axis: isize) -> Result<Tensor> {
        Ok(self.scan(Running::Sum, axis)?.remove(0))
    }

    /// The running product along `axis`, in the same shape and dtype. Integers wrap. A float that overflows or underflows
    /// does not spoil those after it, and derivatives are right where factors are zero.
    ///
    /// # Errors
    /// As [`Tensor::cumsum`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::new([4], [1, 2, 3, 4], &Device::auto()?)?.cumprod(0)?.to_vec::<i32>()?, [1, 2, 6, 24]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cumprod(&self, axis: isize) -> Result<Tensor> {
        Ok(self.scan(Running::Product, axis)?.remove(0))
    }

    /// `log(cumsum(exp(x)))` along `axis` without overflow. An element of minus infinity adds nothing, and gets no
    /// gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) unless
    /// it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let y = Tensor::new([2], [1000f32, 1000.0], &Device::auto()?)?.logcumsumexp(0)?.to_vec::<f32>()?;
    /// assert!(y[0] == 1000.0 && (y[1] - 1000.693).abs() < 1e-3);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn logcumsumexp(&self, axis: isize) -> Result<Tensor> {
        Ok(self.scan(Running::LogSumExp, axis)?.remove(0))
    }

    /// The greatest element so far along `axis`, and its `i32` position on that axis. Both have this tensor's shape. The
    /// last of equal elements wins, and alone gets gradient. A NaN holds until the next NaN.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) for
    /// `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (values, positions) = Tensor::new([4], [3, 1, 3, 5], &Device::auto()?)?.cummax(0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 3, 3, 5]);
    /// assert_eq!(positions.to_vec::<i32>()?, [0, 0, 2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cummax(&self, axis: isize) -> Result<(Tensor, Tensor)> {
        self.scan(Running::Max, axis).map(|both| (both[0].clone(), both[1].clone()))
    }

    /// As [`Tensor::cummax`], for the least element so far.
    ///
    /// # Errors
    /// As [`Tensor::cummax`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (values, _) = Tensor::new([4], [3, 1, 3, 0], &Device::auto()?)?.cummin(0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 1, 1, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cummin(&self, axis: isize) -> Result<(Tensor, Tensor)> {
        self.scan(Running::Min, axis).map(|both| (both[0].clone(), both[1].clone()))
    }
}
