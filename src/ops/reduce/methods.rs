//! The reductions, as users call them.

use super::kind::{Reduce, ReduceKind};
use crate::error::{Result, Within};
use crate::layout::Axes;
use crate::tensor::{Tensor, apply};

impl Tensor {
    fn reduce(&self, kind: ReduceKind, axes: &Axes) -> Result<Tensor> {
        apply(Reduce { kind, axes: axes.resolve(self.shape()).within(kind.name())?, keep: axes.keep }, &[self])
    }

    /// The sum over `axes`, which leave the shape unless they are [kept](crate::KeepAxes). Floats accumulate in `f32`,
    /// in short runs whose sums are then added, so millions of elements stay accurate. Integers wrap.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) for `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.sum(0)?.to_vec::<i32>()?, [4, 6]);
    /// assert_eq!(x.sum(..)?.item::<i32>()?, 10);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Sum, &axes.into())
    }

    /// The mean over `axes`, in the shape of [`sum`](Self::sum). The mean of nothing is NaN.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1f32, 4.0, 3.0, 2.0], &Device::auto()?)?;
    /// assert_eq!(x.mean(0)?.to_vec::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Mean, &axes.into())
    }

    /// The product over `axes`, in the shape of [`sum`](Self::sum). Integers wrap.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) for `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.prod(1)?.to_vec::<i32>()?, [4, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Prod, &axes.into())
    }

    /// The greatest element over `axes`, in the shape of [`sum`](Self::sum). NaN passes through, and tied elements
    /// share the gradient evenly.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice,
    /// [`Shape`](crate::ErrorKind::Shape) if one of `axes` is empty, and [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.max(1)?.to_vec::<i32>()?, [4, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Max, &axes.into())
    }

    /// The least element over `axes`, in the shape of [`sum`](Self::sum). NaN passes through, and tied elements share
    /// the gradient evenly.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice,
    /// [`Shape`](crate::ErrorKind::Shape) if one of `axes` is empty, and [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.min(1)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Min, &axes.into())
    }

    /// Whether some element over `axes` is `true`, in the shape of [`sum`](Self::sum).
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `bool`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [true, false, true, true], &Device::auto()?)?;
    /// assert!(x.any(..)?.item::<bool>()?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn any(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Any, &axes.into())
    }

    /// Whether every element over `axes` is `true`, in the shape of [`sum`](Self::sum).
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `bool`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [true, false, true, true], &Device::auto()?)?;
    /// assert_eq!(x.all(1)?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn all(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::All, &axes.into())
    }

    /// `log(sum(exp(x)))` over `axes` without overflow, in the shape of [`sum`](Self::sum).
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1000f32, 1000.0], &Device::auto()?)?;
    /// assert!((x.logsumexp(0)?.item::<f32>()? - 1000.693).abs() < 1e-3);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn logsumexp(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::LogSumExp, &axes.into())
    }

    /// The variance over `axes`, in the shape of [`sum`](Self::sum): the sum of squared distances from the mean, over
    /// the count less `correction`. That is 0 for a population and 1 for a sample. If it leaves no count, the result is
    /// NaN or infinite.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1f32, 5.0], &Device::auto()?)?;
    /// assert_eq!(x.var(.., 0)?.item::<f32>()?, 4.0);
    /// assert_eq!(x.var(.., 1)?.item::<f32>()?, 8.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn var(&self, axes: impl Into<Axes>, correction: usize) -> Result<Tensor> {
        self.reduce(ReduceKind::Var { correction }, &axes.into())
    }

    /// The standard deviation over `axes`: the root of [`var`](Self::var), in its shape. Where it is zero, so is its
    /// gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1f32, 5.0], &Device::auto()?)?;
    /// assert!((x.std(.., 0)?.item::<f32>()? - 2.0).abs() < 1e-6);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn std(&self, axes: impl Into<Axes>, correction: usize) -> Result<Tensor> {
        self.reduce(ReduceKind::Std { correction }, &axes.into())
    }

    /// The Euclidean norm over `axes`, in the shape of [`sum`](Self::sum). Where it is zero, so is its gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [3f32, -4.0], &Device::auto()?)?;
    /// assert!((x.norm(..)?.item::<f32>()? - 5.0).abs() < 1e-6);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn norm(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::Norm, &axes.into())
    }

    /// Where the first greatest element over `axes` is, as `i32` in the shape of [`sum`](Self::sum). Several axes are
    /// counted through in row-major order. NaN wins.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice,
    /// [`Shape`](crate::ErrorKind::Shape) if one of `axes` is empty, and [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.argmax(1)?.to_vec::<i32>()?, [1, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::ArgMax, &axes.into())
    }

    /// Where the first least element over `axes` is, as `i32` in the shape of [`sum`](Self::sum). Several axes are
    /// counted through in row-major order. NaN wins.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range or named twice,
    /// [`Shape`](crate::ErrorKind::Shape) if one of `axes` is empty, and [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 4, 3, 2], &Device::auto()?)?;
    /// assert_eq!(x.argmin(1)?.to_vec::<i32>()?, [0, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.reduce(ReduceKind::ArgMin, &axes.into())
    }
}
