//! Batch-norm folding with correction, from Krishnamoorthi, "Quantizing deep convolutional networks for efficient
//! inference". A weight is scaled by the running statistics before it is rounded, so that its levels do not jitter from
//! batch to batch, and the result is corrected to what the batch's statistics would have given.

use super::range::moved_towards;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::layout::resolve_axis;
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

/// The statistics by which a batch norm is folded into the layer before it, each an `f32` for every channel.
///
/// ```
/// use wspore::FakeQuantOptions;
/// use wspore::prelude::*;
///
/// let device = Device::auto()?;
/// let (x, weight) = (tensor!([[1f32], [3.0]], &device)?, tensor!([[2f32]], &device)?);
/// let [scale, shift, mean, variance] = [1f32, 0.0, 0.0, 4.0].map(|value| tensor!([value], &device).unwrap());
/// let is_frozen = tensor!(false, &device)?;
///
/// let (fold, next_mean, _next_variance) = x.matmul(&weight)?.batch_norm_fold(&mean, &variance, &is_frozen, 0.25, 0.0)?;
/// let folded = weight.correction_mul(&scale, &fold.running_std, 1)?;
/// let rounded = folded.fake_quant(&shift, &scale, FakeQuantOptions::default())?;
/// let y = x.matmul(&rounded)?.batch_norm_correct(&scale, &shift, &fold, &is_frozen)?;
/// assert!(y.all_close(tensor!([[-1f32], [1.0]], &device)?, 0.0, 1e-5)?);
/// assert!(next_mean.all_close(1.0, 0.0, 1e-5)?);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BatchNormFold {
    /// The batch's mean, or 0 if frozen.
    pub batch_mean: Tensor,
    /// The root of the batch's variance plus `eps`, or 1 if frozen.
    pub batch_std: Tensor,
    /// The running mean before this batch.
    pub running_mean: Tensor,
    /// The root of the running variance before this batch plus `eps`.
    pub running_std: Tensor,
}

impl Tree for BatchNormFold {
    fn put(&self, leaves: &mut Leaves) {
        let Self { batch_mean, batch_std, running_mean, running_std } = self;
        [batch_mean, batch_std, running_mean, running_std].into_iter().for_each(|part| part.put(leaves));
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        let mut next = || Tensor::take(leaves);
        Ok(Self { batch_mean: next()?, batch_std: next()?, running_mean: next()?, running_std: next()? })
    }
}

impl Tensor {
    /// The statistics of this tensor, `[batch, channels, ...]`, and then the next running mean and unbiased variance
    /// in the dtypes of the old. They move the fraction `momentum` of the way, as [`BatchNorm`](crate::nn::BatchNorm)'s
    /// do, unless `is_frozen`. That is one `bool` on the device, such as `steps.ge(n)`, so a compiled step follows it.
    /// Gradients flow only through the batch's statistics. [`BatchNormFold`] has an example.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) or [`Shape`](crate::ErrorKind::Shape) unless the tensors are as said, with two
    /// or more values for each channel, and [`Argument`](crate::ErrorKind::Argument) unless `momentum` is from 0 to 1 and
    /// `eps` is finite and not negative.
    #[doc(alias = "BatchNormFold")]
    pub fn batch_norm_fold(
        &self,
        running_mean: &Tensor,
        running_variance: &Tensor,
        is_frozen: &Tensor,
        momentum: f32,
        eps: f32,
    ) -> Result<(BatchNormFold, Tensor, Tensor)> {
        named("batch_norm_fold", || {
            let (x, is_frozen, axes) = (self.with_channels()?, one_flag(is_frozen)?, self.other_axes(Some(1)));
            ensure!((0.0..f32::INFINITY).contains(&eps), Argument, "eps must be finite and not negative, and is {eps}");
            let count: usize = axes.iter().map(|&axis| x.shape()[axis as usize]).product();
            ensure!(count > 1, Shape, "each channel needs more than one value, and the shape is {:?}", x.shape());
            let running = |name: &str, old: &Tensor| x.along(name, old, Some(1))?.stop_gradient()?.reshape(old.shape());
            let (old_mean, old_variance) =
                (running("the mean", running_mean)?, running("the variance", running_variance)?);
            let (mean, variance) = (x.mean(&axes[..])?, x.var(&axes[..], 0)?);
            let next = |old: &Tensor, batch: &Tensor, dtype: DType| {
                is_frozen.select(old, moved_towards(old, &batch.stop_gradient()?, momentum))?.cast(dtype)
            };
            let unbiased = (&variance * (count as f64 / (count - 1) as f64))?;
            let next_mean = next(&old_mean, &mean, running_mean.dtype())?;
            let next_variance = next(&old_variance, &unbiased, running_variance.dtype())?;
            let fold = BatchNormFold {
                batch_mean: is_frozen.select(0.0, mean)?,
                batch_std: is_frozen.select(1.0, variance + eps)?.sqrt()?,
                running_mean: old_mean,
                running_std: (old_variance + eps)?.sqrt()?,
            };
            Ok((fold, next_mean, next_variance))
        })
    }

    /// This weight times `scale / running_std`, which have a float for each position of `axis`, that of its output
    /// channels. [`BatchNormFold`] has an example.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless all are floats, [`Shape`](crate::ErrorKind::Shape) unless the two are
    /// such vectors, and [`Argument`](crate::ErrorKind::Argument) for an axis out of range.
    #[doc(alias = "CorrectionMul")]
    pub fn correction_mul(&self, scale: &Tensor, running_std: &Tensor, axis: isize) -> Result<Tensor> {
        named("correction_mul", || {
            self.dtype().require(Domain::Floats)?;
            let axis = Some(resolve_axis(axis, self.rank())?);
            let factor = self.along("the scale", scale, axis)? / self.along("running_std", running_std, axis)?;
            (self.cast(DType::F32)? * factor)?.cast(self.dtype())
        })
    }

    /// Completes the batch norm of this tensor, `[batch, channels, ...]`, which a weight from
    /// [`correction_mul`](Self::correction_mul) gave: `x * running_std / batch_std + shift - scale * batch_mean /
    /// batch_std`, or `x + shift - scale * running_mean / running_std` if frozen. [`BatchNormFold`] has an example.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) or [`Shape`](crate::ErrorKind::Shape) unless `is_frozen` is one `bool`, and
    /// the others have a float for each channel.
    #[doc(alias = "BatchNormFold2")]
    pub fn batch_norm_correct(
        &self,
        scale: &Tensor,
        shift: &Tensor,
        fold: &BatchNormFold,
        is_frozen: &Tensor,
    ) -> Result<Tensor> {
        named("batch_norm_correct", || {
            let (x, is_frozen) = (self.with_channels()?, one_flag(is_frozen)?);
            let along = |name: &str, values: &Tensor| x.along(name, values, Some(1));
            let running_std = along("running_std", &fold.running_std)?;
            let std = is_frozen.select(&running_std, along("batch_std", &fold.batch_std))?;
            let mean =
                is_frozen.select(along("running_mean", &fold.running_mean), along("batch_mean", &fold.batch_mean))?;
            let bias = along("the shift", shift)? - along("the scale", scale)? * mean / &std;
            (&x * (running_std / std) + bias?)?.cast(self.dtype())
        })
    }

    /// This tensor in `f32`, once it is known to have an axis of channels.
    fn with_channels(&self) -> Result<Tensor> {
        self.dtype().require(Domain::Floats)?;
        ensure!(self.rank() >= 2, Shape, "the input must be [batch, channels, ...], and is {}", self.ty());
        self.cast(DType::F32)
    }
}

fn one_flag(is_frozen: &Tensor) -> Result<Tensor> {
    ensure!(is_frozen.dtype() == DType::Bool, DType, "is_frozen must be bool, and is {}", is_frozen.ty());
    ensure!(is_frozen.len() == 1, Shape, "is_frozen must be one bool, and is {}", is_frozen.ty());
    is_frozen.reshape([])
}
