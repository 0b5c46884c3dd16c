//! What a metric is: sums over each batch, and a formula of their totals.

use std::fmt;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::{Result, named};
use crate::nn::loss::{self, CrossEntropyOptions, Reduction};
use crate::tensor::Tensor;

type OfTotals = dyn Fn(&[f64]) -> f64 + Send + Sync;
type Measure<O, T> = dyn Fn(&O, &T, CrossEntropyOptions) -> Result<Tensor> + Send + Sync;

/// A score of a network's outputs against their targets, for a [`Model`](super::Model) or for
/// [`Metrics`](super::Metrics). It is that of all samples together, whatever the batches are, and NaN for none.
#[must_use]
pub struct Metric<Output = Tensor, Target = Tensor> {
    pub(super) name: String,
    /// How many sums it has.
    pub(super) size: usize,
    measure: Arc<Measure<Output, Target>>,
    pub(super) finish: Finish,
    pub(super) labels: Option<CrossEntropyOptions>,
}

#[derive(Clone)]
pub(super) enum Finish {
    Number(Arc<OfTotals>),
    /// The totals are the score, in rows of this length.
    Matrix(usize),
}

impl Finish {
    pub fn number(formula: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self::Number(Arc::new(formula))
    }

    /// `then` of the first total over the second.
    pub fn ratio(then: fn(f64) -> f64) -> Self {
        Self::number(move |totals| then(totals[0] / totals[1]))
    }
}

impl<Output, Target> Metric<Output, Target> {
    /// A metric of your own: the mean of all the elements that `values` gives for each batch.
    pub fn mean(name: &str, values: impl Fn(&Output, &Target) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self::new(name, 2, Finish::ratio(|mean| mean), move |output, target, _| {
            let values = values(output, target)?.cast(DType::F32)?;
            Tensor::stack(&[values.sum(..)?, Tensor::full([], values.len() as f32, values.device())?], 0)
        })
    }

    /// Gives it another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(super) fn new(
        name: &str,
        size: usize,
        finish: Finish,
        measure: impl Fn(&Output, &Target, CrossEntropyOptions) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), size, measure: Arc::new(measure), finish, labels: None }
    }

    /// The same metric of a `part` of some other output.
    pub(super) fn of<Whole: 'static>(self, part: fn(&Whole) -> &Output) -> Metric<Whole, Target>
    where
        Output: 'static,
        Target: 'static,
    {
        let Self { name, size, measure, finish, labels } = self;
        let measure = Arc::new(move |whole: &Whole, target: &Target, labels| measure(part(whole), target, labels));
        Metric { name, size, measure, finish, labels }
    }

    /// A batch's sums, as `f32[size]`.
    pub(super) fn measure(&self, output: &Output, target: &Target) -> Result<Tensor> {
        named(&self.name, || (self.measure)(output, target, self.labels.unwrap_or_default()))
    }
}

impl Metric {
    /// `mae`, the mean absolute error.
    pub fn mean_absolute_error() -> Self {
        Self::mean("mae", |x: &Tensor, y: &Tensor| {
            loss::l1(&x.cast(DType::F32)?, &y.cast(DType::F32)?, Reduction::None)
        })
    }

    /// `mse`, the mean squared error.
    pub fn mean_squared_error() -> Self {
        Self::mean("mse", |x: &Tensor, y: &Tensor| {
            loss::mse(&x.cast(DType::F32)?, &y.cast(DType::F32)?, Reduction::None)
        })
    }

    /// `rmse`, the root of the mean squared error.
    pub fn root_mean_squared_error() -> Self {
        Self { finish: Finish::ratio(f64::sqrt), ..Self::mean_squared_error().named("rmse") }
    }
}

impl<Output, Target> Clone for Metric<Output, Target> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), measure: self.measure.clone(), finish: self.finish.clone(), ..*self }
    }
}

impl<Output, Target> fmt::Debug for Metric<Output, Target> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Metric({})", self.name)
    }
}
