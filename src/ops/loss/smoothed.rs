//! Cross-entropy with class weights and label smoothing, composed around the kernel's loss for each sample.

use super::cross_entropy::{CrossEntropy, Reduction, is_counted};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::tensor::{Tensor, apply};

/// PyTorch's definition: the smoothed part weighs each class, and a mean divides by the weights of the labels.
pub(super) fn smoothed_cross_entropy(
    op: CrossEntropy,
    [logits, labels]: [&Tensor; 2],
    weights: Option<&Tensor>,
    smoothing: f32,
) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&smoothing), Argument, "label smoothing must be from 0 to 1, and is {smoothing}");
    let (each, classes) = (CrossEntropy { is_wide: true, ..op.unreduced(op.axis) }, logits.shape()[op.axis]);
    let plain = apply(each, &[logits, labels])?;
    let weights = weights.cloned().map_or_else(|| Tensor::ones([classes], DType::F32, logits.device()), Ok)?;
    ensure!(weights.shape() == [classes], Shape, "{classes} classes need as many weights, not {}", weights.ty());
    ensure!(weights.dtype().is_float(), DType, "the class weights must be floats, not {}", weights.dtype());
    let weights = weights.cast(DType::F32)?;

    let is_counted = is_counted(labels, op.ignore_index)?;
    let rows = is_counted.select(labels.cast(DType::I64)?, classes)?;
    let label_weights = weights.pad([[0, 1]], 0.0)?.lookup("cross_entropy", &rows)?;
    let mut losses = (&label_weights * (1.0 - smoothing))?.weigh(&plain)?;
    if smoothing > 0.0 && classes > 0 {
        // An ignored sample's logits may be anything, and must not reach a gradient.
        let logits = is_counted.unsqueeze(op.axis as isize)?.select(logits.cast(DType::F32)?, 0.0)?;
        let spread = over_all_classes(each, &logits, &(weights * (f64::from(smoothing) / classes as f64))?)?;
        losses = (losses + is_counted.select(spread, 0.0)?)?;
    }
    let loss = match op.reduction {
        Reduction::Mean => (losses.sum(..)? / label_weights.sum(..)?)?,
        Reduction::Sum => losses.sum(..)?,
        Reduction::None => losses,
    };
    loss.cast(op.dtype(logits.dtype()))
}

/// The weighted sum of `-log_softmax(logits)`. Each term is the likeliest class's loss plus the distance from its
/// logit. Neither is ever negative, so infinite logits give the limit, where `log_softmax` would give NaN.
fn over_all_classes(each: CrossEntropy, logits: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let axis = each.axis as isize;
    let likeliest = logits.argmax(axis)?;
    let least = apply(CrossEntropy { ignore_index: -1, ..each }, &[logits, &likeliest])?;
    let peak = logits.gather_elements(&likeliest.unsqueeze(axis)?, axis)?;
    // Halved, since the distance between two finite logits may not be finite.
    let distances = (peak * 0.5)?.gap(&(logits * 0.5)?)?;
    let mut shape = vec![1; logits.rank()];
    shape[each.axis] = weights.len();
    weights.sum(..)?.weigh(&least)? + (weights.reshape(shape)? * 2.0)?.weigh(&distances)?.sum(axis)?
}
