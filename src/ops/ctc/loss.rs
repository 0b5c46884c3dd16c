//! CTC as users call it.

use super::forward::CtcForward;
use super::lattice::{NAME, counting};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::ops::Reduction;
use crate::tensor::{Tensor, apply};

/// The options of [`ctc_loss`]. By default the blank is class 0 and it takes the mean, as PyTorch does. A [`Reduction`]
/// converts into these defaults with it.
///
/// ```
/// # use wspore::nn::loss::{CtcOptions, Reduction};
/// let options = CtcOptions::from(Reduction::Sum).blank(28).zero_infinity(true);
/// assert_ne!(options, CtcOptions::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CtcOptions {
    reduction: Reduction,
    blank: usize,
    zero_infinity: bool,
}

impl From<Reduction> for CtcOptions {
    fn from(reduction: Reduction) -> Self {
        Self::default().reduction(reduction)
    }
}

impl CtcOptions {
    /// How the sequences' losses are combined. A mean first divides each by its label count, or by 1 if that is 0.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The class that stands for no label. MindSpore's `CTCLoss` has it last.
    pub fn blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// Whether a sequence with no alignment has a loss of 0, rather than infinity.
    pub fn zero_infinity(self, zero_infinity: bool) -> Self {
        Self { zero_infinity, ..self }
    }
}

/// Connectionist temporal classification: the negative log-likelihood of each sequence of labels, over all its
/// alignments with the frames.
///
/// `logits` are `[frames, batch, classes]`, and this applies `log_softmax` to them. `labels` are `[batch, longest]`,
/// and the two counts are `[batch]`: they say how much of each sequence is not padding. A label in the padding may be
/// any integer. A sequence with no alignment gives no gradient. Under `autocast` the loss is `f32`.
///
/// # Errors
/// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those, [`DType`](crate::ErrorKind::DType) unless the logits
/// are floats and the rest integers, and [`Argument`](crate::ErrorKind::Argument) if the blank is not a class. A label
/// or a count out of range gives [`Index`](crate::ErrorKind::Index) when a result is read.
///
/// ```
/// # use wspore::nn::loss::{self, Reduction};
/// # use wspore::{Device, Tensor, tensor};
/// let device = Device::auto()?;
/// let (logits, labels) = (Tensor::full([2, 1, 2], 0f32, &device)?, tensor!([[1]], &device)?);
/// let loss = loss::ctc_loss(&logits, &labels, &tensor!([2], &device)?, &tensor!([1], &device)?, Reduction::Sum)?;
/// // Of the four paths, only two blanks do not spell the label.
/// assert!((loss.item::<f32>()? + 0.75f32.ln()).abs() < 1e-5);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn ctc_loss(
    logits: &Tensor,
    labels: &Tensor,
    frame_counts: &Tensor,
    label_counts: &Tensor,
    options: impl Into<CtcOptions>,
) -> Result<Tensor> {
    named(NAME, || reduced_loss(&logits.autocast_to(DType::F32)?, labels, [frame_counts, label_counts], options.into()))
}

fn reduced_loss(logits: &Tensor, labels: &Tensor, counts: [&Tensor; 2], options: CtcOptions) -> Result<Tensor> {
    let (CtcOptions { reduction, blank, zero_infinity }, shape) = (options, logits.shape());
    logits.dtype().require(Domain::Floats)?;
    let [frames, batch, classes] = <[usize; 3]>::try_from(shape)
        .map_err(|_| error!(Shape, "the logits must be [frames, batch, classes], not shape {shape:?}"))?;
    let fits = labels.rank() == 2 && labels.shape()[0] == batch;
    ensure!(fits, Shape, "logits {shape:?} need labels of [{batch}, longest], not {:?}", labels.shape());
    for given in counts.map(Tensor::shape) {
        ensure!(given == [batch], Shape, "logits {shape:?} need counts of [{batch}], not {given:?}");
    }
    for given in [labels, counts[0], counts[1]] {
        ensure!(given.dtype().is_integer(), DType, "labels and counts must be integers, not {}", given.ty());
    }
    ensure!(blank < classes, Argument, "the blank {blank} is not one of {classes} classes");

    let (longest, blank) = (labels.shape()[1], blank as i32);
    let checked = |values: &Tensor, end: usize| counting(end, logits)?.lookup(NAME, values);
    let (frame_counts, label_counts) = (checked(counts[0], frames + 1)?, checked(counts[1], longest + 1)?);
    let is_label = counting(longest, logits)?.lt(label_counts.unsqueeze(1))?;
    let labels = checked(&is_label.select(labels, 0)?, classes)?;
    let pairs = labels.unsqueeze(2)?.pad([[0, 0], [0, 0], [1, 0]], blank)?;
    let states = pairs.reshape([batch, 2 * longest])?.pad([[0, 0], [0, 1]], blank)?;

    // All frames share one list of columns, so the gradient sorts only the states.
    let columns = (&states + (counting(batch, logits)? * classes)?.unsqueeze(1))?;
    let log_probabilities = logits.cast(DType::F32)?.log_softmax(2)?.reshape([frames, batch * classes])?;
    let emissions = log_probabilities.gather(&columns, 1)?.transpose(0, 1)?;
    let losses = apply(CtcForward, &[&emissions, &states, &frame_counts, &(&label_counts * 2)?])?.neg()?;
    let losses = if zero_infinity { losses.is_inf()?.select(0, &losses)? } else { losses };
    let reduced = match reduction {
        Reduction::Mean => (losses / label_counts.maximum(1)?.cast(DType::F32))?.mean(..)?,
        Reduction::Sum => losses.sum(..)?,
        Reduction::None => losses,
    };
    reduced.cast(logits.dtype())
}
