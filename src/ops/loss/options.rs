//! Cross-entropy as users call it.

use super::cross_entropy::{CrossEntropy, Reduction, is_counted};
use super::smoothed::smoothed_cross_entropy;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::layout::resolve_axis;
use crate::tensor::{Autocast, Op, Tensor, apply};

/// The options of [`cross_entropy`](crate::nn::loss::cross_entropy). By default it takes the mean, has classes along
/// axis 1 and ignores the label -100, as PyTorch does. A [`Reduction`] converts into these defaults with it.
///
/// ```
/// # use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
/// # use wspore::{Device, Tensor};
/// let device = Device::auto()?;
/// let (logits, tokens) = (Tensor::full([2, 5, 9], 0f32, &device)?, Tensor::full([2, 5], 3, &device)?);
/// let options = CrossEntropyOptions::default().axis(-1).reduction(Reduction::None);
/// assert_eq!(loss::cross_entropy(&logits, &tokens, options)?.shape(), [2, 5]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct CrossEntropyOptions {
    reduction: Reduction,
    ignore_index: i64,
    axis: Option<isize>,
    /// An `f32`, kept as bits so that the options are `Eq`.
    smoothing_bits: u32,
}

impl Default for CrossEntropyOptions {
    fn default() -> Self {
        Self { reduction: Reduction::Mean, ignore_index: -100, axis: None, smoothing_bits: 0 }
    }
}

impl From<Reduction> for CrossEntropyOptions {
    fn from(reduction: Reduction) -> Self {
        Self::default().reduction(reduction)
    }
}

impl CrossEntropyOptions {
    /// How the samples' losses are combined.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The label of samples that have no loss or gradient, and do not count towards the mean.
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self { ignore_index, ..self }
    }

    /// The axis of the logits that holds the classes.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// The fraction of each label's probability, from 0 to 1, that is spread evenly over all classes.
    pub fn label_smoothing(self, fraction: f32) -> Self {
        Self { smoothing_bits: fraction.to_bits(), ..self }
    }

    /// How many of `labels` are not ignored, as an `f32` of rank 0. That is what a mean is over, and so the
    /// [weight](crate::optim::Accumulator::add_weighted) of a batch.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn count(self, labels: &Tensor) -> Result<Tensor> {
        self.is_counted(labels)?.cast(DType::F32)?.sum(..)
    }

    pub(crate) fn is_counted(self, labels: &Tensor) -> Result<Tensor> {
        is_counted(labels, self.ignore_index)
    }

    /// The axis that holds the classes, once `labels` are known to fit `logits`.
    pub(crate) fn class_axis(self, logits: &Tensor, labels: &Tensor) -> Result<usize> {
        let op = self.op(logits)?;
        op.infer(&[logits.ty().clone(), labels.ty().clone()]).map(|_| op.axis)
    }

    /// The sum of the samples' losses, in `f32` and without smoothing.
    pub(crate) fn total(self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        apply(CrossEntropy { reduction: Reduction::Sum, is_wide: true, ..self.op(logits)? }, &[logits, labels])
    }

    fn op(self, logits: &Tensor) -> Result<CrossEntropy> {
        let Self { reduction, ignore_index, axis, .. } = self;
        ensure!(logits.rank() > 0, Shape, "the logits have rank 0, and so no axis of classes");
        let axis = resolve_axis(axis.unwrap_or(isize::from(logits.rank() > 1)), logits.rank())?;
        Ok(CrossEntropy { reduction, ignore_index, axis, is_wide: Autocast::current().is_some() })
    }
}

impl Tensor {
    pub(crate) fn cross_entropy(
        &self,
        labels: &Tensor,
        weights: Option<&Tensor>,
        options: CrossEntropyOptions,
    ) -> Result<Tensor> {
        named("cross_entropy", || match (weights, options.smoothing_bits) {
            (None, 0) => apply(options.op(self)?, &[self, labels]),
            (_, bits) => smoothed_cross_entropy(options.op(self)?, [self, labels], weights, f32::from_bits(bits)),
        })
    }
}
