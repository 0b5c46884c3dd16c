//! Candidate sampling: a few classes that stand for all the others in a loss.

use super::generator::Generator;
use super::prior::Prior;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::host::Flaw;
use crate::layout::TensorType;
use crate::ops::{Order, SearchSide};
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

const NAME: &str = "candidates";

/// How [`Generator::candidates`] draws. By default no class is drawn twice, and true classes may be drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct CandidateOptions {
    prior: Prior,
    is_unique: bool,
    avoids_true: bool,
}

impl CandidateOptions {
    /// Each of `0..classes` is as likely as any other.
    pub fn uniform(classes: usize) -> Self {
        Self { prior: Prior { classes, is_log_uniform: false }, is_unique: true, avoids_true: false }
    }

    /// Zipf's law, for classes in the order of their frequency: class `k` has the probability
    /// `log((k + 2) / (k + 1)) / log(classes + 1)`.
    pub fn log_uniform(classes: usize) -> Self {
        Self { prior: Prior { classes, is_log_uniform: true }, ..Self::uniform(classes) }
    }

    /// Whether no class is drawn twice.
    pub fn unique(self, is_unique: bool) -> Self {
        Self { is_unique, ..self }
    }

    /// Whether unique draws leave out every true class: MindSpore's `remove_accidental_hits`. The expected counts
    /// stay as they are.
    pub fn avoid_true_classes(self, avoids_true: bool) -> Self {
        Self { avoids_true, ..self }
    }

    /// How often each of these classes is among `count` candidates.
    fn expected(self, count: usize) -> impl Fn(&Tensor) -> Result<Tensor> {
        let Prior { classes, is_log_uniform } = self.prior;
        let draws =
            (self.is_unique && is_log_uniform && (1..classes).contains(&count)).then(|| self.prior.usual_draws(count));
        move |ids| {
            let ids = ids.cast(DType::F32)?;
            if !is_log_uniform || (self.is_unique && count == classes) {
                // A comparison with the ids keeps their faults.
                return ids.ge(0.0)?.select((count as f64 / classes as f64) as f32, 0.0);
            }
            let probability = self.prior.log_uniform_probability(&ids)?;
            match draws {
                Some(draws) => probability.neg()?.log1p()?.mul(draws)?.expm1()?.neg(),
                None => probability * count,
            }
        }
    }
}

impl Prior {
    fn log_uniform_probability(self, classes: &Tensor) -> Result<Tensor> {
        (classes + 1.0)?.reciprocal()?.log1p()? / (self.classes as f64).ln_1p()
    }
}

/// What [`Generator::candidates`] draws, and [`sampled_softmax`](crate::nn::loss::sampled_softmax) takes.
#[derive(Clone, Debug)]
pub struct Candidates {
    /// The classes that were drawn, as an `i32` vector.
    pub classes: Tensor,
    /// How often each of them is expected among the candidates, as `f32`.
    pub expected: Tensor,
    /// The same for each true class, in their shape.
    pub true_expected: Tensor,
}

impl Tree for Candidates {
    fn put(&self, leaves: &mut Leaves) {
        [&self.classes, &self.expected, &self.true_expected].into_iter().for_each(|part| part.put(leaves));
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        Ok(Self { classes: Tree::take(leaves)?, expected: Tree::take(leaves)?, true_expected: Tree::take(leaves)? })
    }
}

impl Generator {
    /// `count` classes for a sampled loss, with the expected counts of those and of `true_classes`. The cost follows
    /// `count`, and not the number of classes.
    ///
    /// A class of probability `p` is expected `count * p` times. Among unique candidates that is `1 - (1 - p)^t`,
    /// where `t` draws are expected to hold `count` distinct classes.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `true_classes` are integers, and
    /// [`Argument`](crate::ErrorKind::Argument) if there are no classes, fewer than unique candidates, or true ones are
    /// to be avoided by draws that are not unique. When a result is read, a true class out of range is an
    /// [`Index`](crate::ErrorKind::Index) error, and too few others to avoid them an `Argument` error.
    ///
    /// ```
    /// # use wspore::{CandidateOptions, Device, Generator, tensor};
    /// let generator = Generator::new(0, &Device::auto()?)?;
    /// let options = CandidateOptions::uniform(2).avoid_true_classes(true);
    /// let candidates = generator.candidates(&tensor!([0], generator.device())?, 1, options)?;
    /// assert_eq!((candidates.classes.item::<i32>()?, candidates.expected.item::<f32>()?), (1, 0.5));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("uniform_candidate_sampler", "log_uniform_candidate_sampler"))]
    pub fn candidates(&self, true_classes: &Tensor, count: usize, options: CandidateOptions) -> Result<Candidates> {
        named(NAME, || {
            let CandidateOptions { prior, is_unique, avoids_true } = options;
            let classes = prior.classes;
            [classes, count].into_iter().try_for_each(|size| TensorType::new(DType::I32, [size]).check_limits())?;
            ensure!(classes > 0, Argument, "there are no classes");
            ensure!(
                !is_unique || count <= classes,
                Argument,
                "{count} unique candidates are more than {classes} classes"
            );
            ensure!(is_unique || !avoids_true, Argument, "only unique candidates can avoid the true classes");
            self.check_device(true_classes)?;
            let true_classes = true_classes.checked_ids(NAME, classes)?;
            let avoided = true_classes
                .reshape([true_classes.len()])?
                .narrow(..usize::from(avoids_true) * true_classes.len(), 0)?;
            let drawn = if is_unique { self.distinct(prior, count, &avoided)? } else { self.repeated(prior, count)? };
            let expected = options.expected(count);
            Ok(Candidates { expected: expected(&drawn)?, true_expected: expected(&true_classes)?, classes: drawn })
        })
    }

    /// Independent draws. A log-uniform one picks a run and then a class in it, since an `f32` exponential would skip
    /// classes past a million.
    fn repeated(&self, prior: Prior, count: usize) -> Result<Tensor> {
        if !prior.is_log_uniform {
            return self.integers([count], 0..prior.classes, DType::I32);
        }
        let runs = prior.runs();
        let column = |value: &dyn Fn(usize) -> u64| {
            Tensor::new([runs.len()], Vec::from_iter((0..runs.len()).map(value)), self.device())
        };
        let fractions = column(&|run| (prior.mass_below(runs[run].end) * 2f64.powi(64)) as u64)?;
        let run = fractions.searchsorted(&self.blocks(&[count])?, SearchSide::Left)?;
        let [start, length] = [column(&|run| runs[run].start as u64)?, column(&|run| runs[run].len() as u64)?];
        (start.gather(&run, 0)? + self.below(&[count], &length.gather(&run, 0)?))?.cast(DType::I32)
    }

    /// Rejection sampling with no loop: the first `count` new classes in a list that is sure to be long enough.
    fn distinct(&self, prior: Prior, count: usize, avoided: &Tensor) -> Result<Tensor> {
        let (device, wanted) = (self.device(), prior.classes.min(count + avoided.len()));
        let draws = prior.ample_draws(wanted);
        let drawn = if draws < prior.classes as f64 {
            self.repeated(prior, draws as usize)?
        } else if prior.is_log_uniform {
            let classes = Tensor::arange(0, prior.classes as i32, 1, device)?.cast(DType::F32)?;
            self.by_gumbel_top_k(NAME, &prior.log_uniform_probability(&classes)?.log()?, wanted)?
        } else {
            self.permutation(prior.classes)?
        };
        // The sort is stable, so an avoided class heads its stretch, and otherwise the first draw of it does.
        let (sorted, turns) = Tensor::concat(&[avoided, &drawn], 0)?.sort(0, Order::Ascending)?;
        let is_new = (sorted.starts_stretch()? & turns.ge(avoided.len()))?;
        let (turns, places) = is_new.select(turns, i32::MAX)?.bottom_k(count, 0)?;
        sorted.gather(&places, 0)?.unless(&turns.eq(i32::MAX)?.any(..)?, Flaw::TooFewWeights, NAME)
    }
}
