//! The softmax loss over a sample of the classes.

use super::{Reduction, reduced};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::ops::Candidates;
use crate::tensor::Tensor;

/// The options of [`sampled_softmax`]. By default it takes the mean, and counts every candidate. A [`Reduction`]
/// converts into these defaults with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct SampledSoftmaxOptions {
    reduction: Reduction,
    masks_hits: bool,
}

impl Default for SampledSoftmaxOptions {
    fn default() -> Self {
        Reduction::Mean.into()
    }
}

impl From<Reduction> for SampledSoftmaxOptions {
    fn from(reduction: Reduction) -> Self {
        Self { reduction, masks_hits: false }
    }
}

impl SampledSoftmaxOptions {
    /// How the samples' losses are combined.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// Whether each sample leaves out the candidates that are among its own labels.
    pub fn mask_hits(self, masks_hits: bool) -> Self {
        Self { masks_hits, ..self }
    }
}

/// Cross-entropy of a linear layer over each sample's labels and some shared
/// [`candidates`](crate::Generator::candidates), in place of all classes. Each logit is lowered by the logarithm of its
/// class's expected count. It is for training, and as a rule below the full loss.
///
/// `features` are `[samples, width]`, `weight` is `[classes, width]` and `bias` is `[classes]`. `labels` are `[samples]`,
/// or `[samples, count]` for several that share the probability evenly.
///
/// # Errors
/// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if the tensors do not fit that. A label or
/// candidate that is no class gives [`Index`](crate::ErrorKind::Index) when a result is read.
///
/// ```
/// # use wspore::nn::loss::{self, Reduction};
/// # use wspore::{CandidateOptions, Device, Generator, Tensor, tensor};
/// let device = Device::auto()?;
/// let (features, weight) = (Tensor::full([2, 8], 1f32, &device)?, Tensor::full([1000, 8], 0f32, &device)?);
/// let labels = tensor!([7, 900], &device)?;
/// let candidates = Generator::new(0, &device)?.candidates(&labels, 9, CandidateOptions::uniform(1000))?;
/// let loss = loss::sampled_softmax(&features, &weight, None, &labels, &candidates, Reduction::Mean)?;
/// assert!((loss.item::<f32>()? - 10f32.ln()).abs() < 1e-5);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn sampled_softmax(
    features: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    labels: &Tensor,
    candidates: &Candidates,
    options: impl Into<SampledSoftmaxOptions>,
) -> Result<Tensor> {
    let SampledSoftmaxOptions { reduction, masks_hits } = options.into();
    named(NAME, || {
        let features = features.autocast_to(DType::F32)?;
        let each = losses(&features, (weight, bias), labels, candidates, masks_hits)?;
        reduced(each, reduction)?.cast(features.dtype())
    })
}

const NAME: &str = "sampled_softmax";

/// Each sample's, in `f32`.
fn losses(
    features: &Tensor,
    (weight, bias): (&Tensor, Option<&Tensor>),
    labels: &Tensor,
    Candidates { classes: drawn, expected, true_expected }: &Candidates,
    masks_hits: bool,
) -> Result<Tensor> {
    [features, weight, expected, true_expected]
        .into_iter()
        .chain(bias)
        .try_for_each(|x| x.dtype().require(Domain::Floats))?;
    let fits = features.rank() == 2 && weight.rank() == 2 && features.shape()[1] == weight.shape()[1];
    ensure!(fits, Shape, "features {} and weight {} must be matrices of one width", features.ty(), weight.ty());
    let (samples, width, classes) = (features.shape()[0], features.shape()[1], weight.shape()[0]);
    ensure!(bias.is_none_or(|bias| bias.shape() == [classes]), Shape, "the bias must be a vector of {classes}");
    let count = labels.shape().get(1).copied().unwrap_or(1);
    let fits = matches!(labels.rank(), 1 | 2) && labels.shape()[0] == samples && count > 0;
    ensure!(fits, Shape, "{samples} samples need one label or a row of them each, not {}", labels.ty());
    let fits = drawn.rank() == 1 && expected.shape() == drawn.shape() && true_expected.shape() == labels.shape();
    ensure!(fits, Shape, "the candidates must be a vector, with an expected count for each and for each label");

    // One lookup, so that the weight's gradient is one scatter.
    let (labels, drawn) = (labels.checked_ids(NAME, classes)?, drawn.checked_ids(NAME, classes)?);
    let joined = |own: &Tensor, shared: &Tensor| Tensor::concat(&[&own.reshape([own.len()])?, shared], 0);
    let (ids, parts) = (joined(&labels, &drawn)?, [labels.len(), drawn.len()]);
    let wide = |x: &Tensor| x.cast(DType::F32);
    let rows = wide(&weight.lookup(NAME, &ids)?)?.split(parts, 0)?;
    let mut shifts = joined(&wide(true_expected)?, &wide(expected)?)?.log()?.neg()?;
    if let Some(bias) = bias {
        shifts = (shifts + wide(&bias.lookup(NAME, &ids)?))?;
    }
    let (shifts, features) = (shifts.split(parts, 0)?, wide(features)?);

    let own = (rows[0].reshape([samples, count, width])? * features.unsqueeze(1))?.sum(2)?;
    let own = (own + shifts[0].reshape([samples, count]))?;
    let mut others = (wide(&features.matmul(&rows[1].transpose(0, 1)?)?)? + &shifts[1])?;
    if masks_hits {
        others = labels.reshape([samples, count, 1])?.eq(&drawn)?.any(1)?.select(f32::NEG_INFINITY, others)?;
    }
    Tensor::concat(&[own, others], 1)?.log_softmax(1)?.narrow(..count, 1)?.mean(1)?.neg()
}
