//! Local response normalisation.

use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::ops::conv::PoolOptions;
use crate::tensor::Tensor;

impl Tensor {
    /// `x / (k + alpha * s / size)^beta` on `[n, channels, ...]`, where `s` sums the squares of `size` neighbouring
    /// channels, starting `size / 2` before this one.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is below 3, [`Argument`](crate::ErrorKind::Argument) for a size
    /// of 0 or a constant that is not finite, and [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16`
    /// or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 2, 1], [3f32, 4.0], &Device::auto()?)?;
    /// let y = x.local_response_norm(3, 3.0, 0.5, 0.0)?.to_vec::<f32>()?;
    /// assert!((y[0] - 0.6).abs() < 1e-5 && (y[1] - 0.8).abs() < 1e-5);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn local_response_norm(&self, size: usize, alpha: f32, beta: f32, k: f32) -> Result<Tensor> {
        named("local_response_norm", || {
            let shape = self.shape();
            self.dtype().require(Domain::Floats)?;
            ensure!(shape.len() >= 3, Shape, "needs [batch, channels] and at least one more axis, not shape {shape:?}");
            ensure!(size > 0, Argument, "the size must be at least 1");
            let are_finite = [alpha, beta, k].into_iter().all(f32::is_finite);
            ensure!(are_finite, Argument, "alpha, beta and k must be finite, and are {alpha}, {beta} and {k}");
            if self.is_empty() {
                return Ok(self.clone());
            }
            let x = self.cast(DType::F32)?;
            // The channels are the rows of an image. An even window gives one row too many.
            let squares = x.square()?.reshape([shape[0], 1, shape[1], shape[2..].iter().product()])?;
            let means = squares.avg_pool2d([size, 1], PoolOptions::default().stride(1).padding([size / 2, 0]))?;
            let means = means.narrow(..shape[1], 2)?.reshape(shape)?;
            x.div(&((means * alpha)? + k)?.pow(beta)?)?.cast(self.dtype())
        })
    }
}
