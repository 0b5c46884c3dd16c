//! Metrics that add up on the device.

use std::fmt;

use super::history::Scores;
use super::metric::{Finish, Metric};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::State;
use crate::tensor::{Parameter, Tensor};
use crate::transform::autocast;

/// The running totals of some [`Metric`]s, for a loop of your own. They stay on the device, so
/// [`update`](Self::update) never waits and may be compiled. It is a [`Module`](crate::nn::Module), for checkpoints.
///
/// ```
/// use wspore::prelude::*;
/// use wspore::train::{Metric, Metrics};
///
/// let device = Device::auto()?;
/// let metrics = Metrics::new([Metric::accuracy()], &device)?;
/// metrics.update(&tensor!([[0f32, 1.0], [3.0, 2.0]], &device)?, &tensor!([1, 1], &device)?)?;
/// assert_eq!(metrics.scores()?.get("accuracy")?, 0.5);
/// # Ok::<(), wspore::Error>(())
/// ```
pub struct Metrics<Output = Tensor, Target = Tensor> {
    metrics: Vec<Metric<Output, Target>>,
    /// All metrics' sums, one after another.
    totals: State,
    /// What rounding has taken from each total. Without it, a count would stop at 2^24.
    lost: State,
}

crate::module!([Output, Target] Metrics<Output, Target> { metrics: _, totals, lost });

impl<Output, Target> Metrics<Output, Target> {
    /// Totals of zero, on `device`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if two metrics have one name.
    pub fn new(metrics: impl IntoIterator<Item = Metric<Output, Target>>, device: &Device) -> Result<Self> {
        named("Metrics", || {
            let metrics = Vec::from_iter(metrics);
            for (position, Metric { name, .. }) in metrics.iter().enumerate() {
                let is_new = metrics[..position].iter().all(|other| other.name != *name);
                ensure!(is_new, Argument, "two metrics are called {name:?}; use named on one");
            }
            let size = metrics.iter().map(|metric| metric.size).fold(0, usize::saturating_add);
            let zeros = || State::new(Tensor::zeros([size], DType::F32, device)?);
            Ok(Self { totals: zeros()?, lost: zeros()?, metrics })
        })
    }

    /// Adds a batch.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if it does not fit a metric. A label
    /// that is no class gives [`Index`](crate::ErrorKind::Index) when the scores are read.
    pub fn update(&self, output: &Output, target: &Target) -> Result<()> {
        if self.metrics.is_empty() {
            return Ok(());
        }
        let measure = || self.metrics.iter().map(|metric| metric.measure(output, target)).collect::<Result<Vec<_>>>();
        let sums = autocast(DType::F32, measure)?;
        named("Metrics", || {
            let (sums, old) = (Tensor::concat(&sums, 0)?.stop_gradient()?, self.totals.value());
            // Neumaier's compensated sum. The compiler cannot know that the bound changes nothing, so it cannot cancel
            // the terms.
            let opaque = |x: Result<Tensor>| x?.maximum(f32::NEG_INFINITY);
            let new = opaque(&old + &sums)?;
            let lost = |larger: &Tensor, smaller: &Tensor| opaque(larger - &new) + smaller;
            let lost = old.abs()?.ge(sums.abs())?.select(lost(&old, &sums), lost(&sums, &old))?;
            Parameter::assign_all(&[(&self.lost, (self.lost.value() + lost)?), (&self.totals, new)])
        })
    }

    /// The scores of all batches since the last [`reset`](Self::reset). This waits for the device.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn scores(&self) -> Result<Scores> {
        Ok(self.scores_of(&self.read()?))
    }

    /// Starts over.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn reset(&self) -> Result<()> {
        let zeros = |state: &State| Tensor::zeros(state.shape(), DType::F32, state.device());
        [&self.totals, &self.lost].into_iter().try_for_each(|state| state.assign(&zeros(state)?))
    }

    /// The totals on the device, to the precision of `f32`.
    pub(super) fn totals(&self) -> Tensor {
        self.totals.value()
    }

    pub(super) fn read(&self) -> Result<Vec<f64>> {
        let (totals, lost) = (self.totals.value().to_vec::<f32>()?, self.lost.value().to_vec::<f32>()?);
        let whole = |(total, lost): (f32, f32)| f64::from(total) + if total.is_finite() { lost.into() } else { 0.0 };
        Ok(totals.into_iter().zip(lost).map(whole).collect())
    }

    pub(super) fn scores_of(&self, mut totals: &[f64]) -> Scores {
        let mut scores = Scores::default();
        for Metric { name, size, finish, .. } in &self.metrics {
            let own;
            (own, totals) = totals.split_at(*size);
            match finish {
                Finish::Number(formula) => scores.numbers.push((name.clone(), formula(own) as f32)),
                Finish::Matrix(columns) => {
                    let rows = own.chunks(*columns.max(&1)).map(|row| row.iter().map(|&count| count as u64).collect());
                    scores.matrices.push((name.clone(), rows.collect()));
                }
            }
        }
        scores
    }

    /// Each metric's name, with its number of totals.
    pub(super) fn describe(&self) -> String {
        Vec::from_iter(self.metrics.iter().map(|metric| format!("{}[{}]", metric.name, metric.size))).join(", ")
    }
}

impl<Output, Target> fmt::Debug for Metrics<Output, Target> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.metrics).finish()
    }
}
