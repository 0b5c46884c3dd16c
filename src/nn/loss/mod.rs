//! Losses, with PyTorch's definitions. A prediction and its target must have the same shape: they never broadcast,
//! which would turn `[n, 1]` against `[n]` into a wrong number. At an infinite input, value and gradient are their
//! limits, where those exist.
//!
//! ```
//! # use wspore::nn::loss::{self, Reduction};
//! # use wspore::{Device, Tensor};
//! # let device = Device::auto()?;
//! let (prediction, target) = (Tensor::new([2], [1f32, 5.0], &device)?, Tensor::new([2], [1f32, 3.0], &device)?);
//! assert_eq!(loss::mse(&prediction, &target, Reduction::Mean)?.item::<f32>()?, 2.0);
//! # Ok::<(), wspore::Error>(())
//! ```

mod sampled;

pub use sampled::{SampledSoftmaxOptions, sampled_softmax};

use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::layout::same_dtype;
pub use crate::ops::{CrossEntropyOptions, CtcOptions, Reduction, ctc_loss};
use crate::tensor::Tensor;

/// The squared error.
///
/// # Errors
/// [`Shape`](crate::ErrorKind::Shape) if the shapes differ, and [`DType`](crate::ErrorKind::DType) unless both have the
/// same float dtype.
pub fn mse(prediction: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    pointwise("mse", prediction, target, reduction, |x, y| (x - y)?.square())
}

/// The absolute error.
///
/// # Errors
/// As [`mse`].
pub fn l1(prediction: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    pointwise("l1", prediction, target, reduction, |x, y| (x - y)?.abs())
}

/// Half the squared error up to an error of `delta`, and linear beyond.
///
/// # Errors
/// As [`mse`], and [`Argument`](crate::ErrorKind::Argument) unless `delta` is positive.
pub fn huber(prediction: &Tensor, target: &Tensor, delta: f32, reduction: Reduction) -> Result<Tensor> {
    pointwise("huber", prediction, target, reduction, |x, y| {
        ensure!(delta > 0.0, Argument, "delta must be positive, and is {delta}");
        if delta.is_infinite() {
            return (x - y)?.square()? * 0.5;
        }
        let error = (x - y)?.abs()?;
        let inner = error.minimum(delta)?;
        (error - &inner * 0.5)? * inner
    })
}

/// `-log_softmax(logits)[label]` for each sample, combined as a [`Reduction`] or [`CrossEntropyOptions`] say.
///
/// The logits are `[classes]`, `[samples, classes]` or `[samples, classes, ..]`, and `labels` are integers in
/// that shape without the classes. A mean over no samples is NaN.
///
/// # Errors
/// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if the two do not fit that, and
/// [`Argument`](crate::ErrorKind::Argument) for an axis or a smoothing out of range. A label that is neither a class nor ignored
/// gives [`Index`](crate::ErrorKind::Index) when a result is read.
///
/// ```
/// # use wspore::nn::loss::{self, Reduction};
/// # use wspore::{Device, Tensor};
/// let device = Device::auto()?;
/// let (logits, labels) = (Tensor::full([2, 4], 0f32, &device)?, Tensor::new([2], [3, 0], &device)?);
/// let loss = loss::cross_entropy(&logits, &labels, Reduction::Mean)?;
/// assert!((loss.item::<f32>()? - 4f32.ln()).abs() < 1e-5);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn cross_entropy(logits: &Tensor, labels: &Tensor, options: impl Into<CrossEntropyOptions>) -> Result<Tensor> {
    logits.cross_entropy(labels, None, options.into())
}

/// [`cross_entropy`] with a weight for each class: PyTorch's `weight`. A mean divides by the sum of the labels' weights.
///
/// # Errors
/// As [`cross_entropy`], and [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) unless `weights`
/// has a float for each class.
pub fn weighted_cross_entropy(
    logits: &Tensor,
    labels: &Tensor,
    weights: &Tensor,
    options: impl Into<CrossEntropyOptions>,
) -> Result<Tensor> {
    logits.cross_entropy(labels, Some(weights), options.into())
}

/// Binary cross-entropy of probabilities with probabilities. Each logarithm is kept at -100 or above, so loss and
/// gradient are finite at 0 and 1. A prediction outside those gives NaN. Given logits,
/// [`binary_cross_entropy_with_logits`] is more accurate.
///
/// # Errors
/// As [`mse`].
///
/// ```
/// # use wspore::nn::loss::{self, Reduction};
/// # use wspore::{Device, tensor};
/// let device = Device::auto()?;
/// let (prediction, target) = (tensor!([1f32, 0.0], &device)?, tensor!([1f32, 1.0], &device)?);
/// assert_eq!(loss::binary_cross_entropy(&prediction, &target, Reduction::Mean)?.item::<f32>()?, 50.0);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn binary_cross_entropy(prediction: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    pointwise("binary_cross_entropy", prediction, target, reduction, Tensor::binary_cross_entropy)
}

/// Binary cross-entropy of `sigmoid(logits)` with probabilities, without overflow at large logits.
///
/// # Errors
/// As [`mse`].
pub fn binary_cross_entropy_with_logits(logits: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    pointwise("binary_cross_entropy_with_logits", logits, target, reduction, |x, y| binary_terms(x, y, y))
}

/// [`binary_cross_entropy_with_logits`] with its positive term times `positive_weights`: PyTorch's `pos_weight`. They
/// broadcast to the logits, so a vector has one for each class on the last axis. A mean is over every element.
///
/// # Errors
/// As [`mse`], and [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) unless the weights are
/// floats that broadcast to the shape of the logits.
///
/// ```
/// # use wspore::nn::loss::{self, Reduction};
/// # use wspore::{Device, tensor};
/// let device = Device::auto()?;
/// let (logits, target) = (tensor!([-50f32, 50.0], &device)?, tensor!([1f32, 0.0], &device)?);
/// let weight = tensor!(3f32, &device)?;
/// let loss = loss::weighted_binary_cross_entropy_with_logits(&logits, &target, &weight, Reduction::None)?;
/// assert_eq!(loss.to_vec::<f32>()?, [150.0, 50.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn weighted_binary_cross_entropy_with_logits(
    logits: &Tensor,
    target: &Tensor,
    positive_weights: &Tensor,
    reduction: Reduction,
) -> Result<Tensor> {
    pointwise("weighted_binary_cross_entropy_with_logits", logits, target, reduction, |x, y| {
        positive_weights.dtype().require(Domain::Floats)?;
        binary_terms(x, y, &(y * positive_weights.cast(DType::F32)?.broadcast_to(x.shape()))?)
    })
}

/// Two positive terms, where `softplus(x) - x * y` would cancel on a confident, right prediction.
fn binary_terms(logits: &Tensor, target: &Tensor, weighted_target: &Tensor) -> Result<Tensor> {
    (1.0 - target)?.weigh(&logits.softplus()?)? + weighted_target.weigh(&logits.neg()?.softplus()?)?
}

/// The Kullback-Leibler divergence of log-probabilities from the probabilities `target`. [`Reduction::Mean`] is over
/// every element; for a mean over the batch, divide the sum by its size.
///
/// # Errors
/// As [`mse`].
pub fn kl_div(log_prediction: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    pointwise("kl_div", log_prediction, target, reduction, |x, y| {
        // A target of zero adds nothing, and must not reach the logarithm, whose gradient there is infinite.
        // Nor must an infinite one, whose gradient would be a quotient of infinities.
        let (is_zero, is_infinite) = (y.eq(0.0)?, y.eq(f32::INFINITY)?);
        let log = is_infinite.select(f32::INFINITY, is_zero.logical_or(&is_infinite)?.select(1.0, y)?.log()?)?;
        y * is_zero.select(0.0, log - x)?
    })
}

/// Computes in `f32`, so that a 16-bit loss overflows only if its final value does.
fn pointwise(
    name: &str,
    prediction: &Tensor,
    target: &Tensor,
    reduction: Reduction,
    loss: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    named(name, || {
        let (prediction, target) = (prediction.autocast_to(DType::F32)?, target.autocast_to(DType::F32)?);
        let types = [prediction.ty().clone(), target.ty().clone()];
        same_dtype(&types)?.require(Domain::Floats)?;
        ensure!(
            prediction.shape() == target.shape(),
            Shape,
            "the prediction is {}, and the target {}",
            types[0],
            types[1]
        );
        let each = loss(&prediction.cast(DType::F32)?, &target.cast(DType::F32)?)?;
        reduced(each, reduction)?.cast(prediction.dtype())
    })
}

fn reduced(each: Tensor, reduction: Reduction) -> Result<Tensor> {
    match reduction {
        Reduction::Mean => each.mean(..),
        Reduction::Sum => each.sum(..),
        Reduction::None => Ok(each),
    }
}
