//! The metrics of logits against labels, with scikit-learn's definitions.

use super::metric::{Finish, Metric};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::layout::KeepAxes;
use crate::nn::loss::CrossEntropyOptions;
use crate::tensor::Tensor;

/// How the classes' scores make one. A score that would divide by zero is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// The mean over the classes that are a label or a prediction.
    Macro,
    /// The score of all classes' counts together.
    Micro,
    /// The mean, with each class weighted by how often it is the label.
    Weighted,
    /// The score of one class, such as 1 in a binary task.
    Class(usize),
}

/// These take logits and labels as [`cross_entropy`](crate::nn::loss::cross_entropy) does, and leave out the labels
/// that it ignores. With one logit for each target, they are binary instead: a positive one predicts class 1.
impl Metric {
    /// Says where the classes are and which label is ignored. A [classifier](super::Model::classifier)'s metrics
    /// follow its loss by default.
    pub fn labels(mut self, options: CrossEntropyOptions) -> Self {
        self.labels = Some(options);
        self
    }

    /// `accuracy`, the fraction of labels that have the greatest logit. Of equal logits, the first counts.
    pub fn accuracy() -> Self {
        Self::top_k(1).named("accuracy")
    }

    /// `top_K`, the fraction of labels that have one of the `k` greatest logits.
    pub fn top_k(k: usize) -> Self {
        Self::new(&format!("top_{k}"), 2, Finish::ratio(|fraction| fraction), move |logits, labels, options| {
            ensure!(k > 0, Argument, "k must be at least 1");
            let Labelled { logits, labels, counts } = Labelled::new(logits, labels, options)?;
            let (classes, labels) = (logits.shape()[1], labels.unsqueeze(1)?);
            let chosen = logits.gather_elements(&labels, 1)?;
            let is_earlier = Tensor::arange(0, classes as i32, 1, logits.device())?.lt(&labels)?;
            // Counting those that are not behind, so that NaN is never right.
            let is_behind = is_earlier.select(logits.lt(&chosen)?, logits.le(&chosen)?)?;
            let ahead = is_behind.logical_not()?.cast(DType::I32)?.sum(KeepAxes(1))?;
            let is_right = ahead.lt(k.min(classes))?.squeeze(1)?;
            Tensor::stack(&[is_right.select(&counts, 0.0)?.sum(..)?, counts.sum(..)?], 0)
        })
    }

    /// `precision`, the fraction of a class's predictions that are right.
    pub fn precision(classes: usize, average: Average) -> Self {
        Self::of_counts("precision", classes, average, |[right, predicted, _]| (right, predicted))
    }

    /// `recall`, the fraction of a class's labels that are predicted.
    pub fn recall(classes: usize, average: Average) -> Self {
        Self::of_counts("recall", classes, average, |[right, _, labelled]| (right, labelled))
    }

    /// `f1`, the harmonic mean of a class's precision and recall.
    pub fn f1(classes: usize, average: Average) -> Self {
        Self::of_counts("f1", classes, average, |[right, predicted, labelled]| (2.0 * right, predicted + labelled))
    }

    /// `confusion`, how often each label gets each prediction. [`Scores::matrix`](super::Scores::matrix) gives it.
    pub fn confusion_matrix(classes: usize) -> Self {
        let size = classes.saturating_mul(classes);
        Self::new("confusion", size, Finish::Matrix(classes), move |logits, labels, options| {
            let batch = Labelled::new(logits, labels, options)?;
            batch.counts.segment_sum(&((&batch.labels * classes)? + batch.predictions(classes)?)?, size)
        })
    }

    /// `perplexity`, the exponential of the mean cross-entropy, which is not smoothed.
    pub fn perplexity() -> Self {
        Self::new("perplexity", 2, Finish::ratio(f64::exp), |logits, labels, options| {
            Tensor::stack(&[options.total(logits, labels)?, options.count(labels)?], 0)
        })
    }

    /// `quotient` takes how often a class is right, is predicted and is the label.
    fn of_counts(name: &str, classes: usize, average: Average, quotient: fn([f64; 3]) -> (f64, f64)) -> Self {
        let score = move |counts| Some(quotient(counts)).filter(|(_, whole)| *whole > 0.0).map_or(0.0, |(a, b)| a / b);
        let finish = Finish::number(move |totals| {
            let of = |class: usize| [0, 1, 2].map(|kind| totals[kind * classes + class]);
            let mean = |weight: fn([f64; 3]) -> f64| {
                let all = || (0..classes).map(of);
                all().map(|counts| weight(counts) * score(counts)).sum::<f64>() / all().map(weight).sum::<f64>()
            };
            match average {
                _ if totals.iter().all(|&total| total == 0.0) => f64::NAN,
                Average::Macro => mean(|[_, predicted, labelled]| f64::from(predicted + labelled > 0.0)),
                Average::Weighted => mean(|[.., labelled]| labelled),
                Average::Micro => score([0, 1, 2].map(|kind| totals[kind * classes..][..classes].iter().sum())),
                Average::Class(class) => score(of(class)),
            }
        });
        Self::new(name, classes.saturating_mul(3), finish, move |logits, labels, options| {
            let is_known = !matches!(average, Average::Class(class) if class >= classes);
            ensure!(is_known, Argument, "{average:?} is not one of {classes} classes");
            let batch = Labelled::new(logits, labels, options)?;
            let (predictions, Labelled { logits, labels, counts }) = (batch.predictions(classes)?, batch);
            let is_number = logits.is_nan()?.any(1)?.logical_not()?;
            let right = predictions.eq(&labels)?.logical_and(is_number)?.select(&counts, 0.0)?;
            let kinds = [(&right, &labels), (&counts, &predictions), (&counts, &labels)];
            let sums = kinds.into_iter().map(|(counts, ids)| counts.segment_sum(ids, classes));
            Tensor::concat(&sums.collect::<Result<Vec<_>>>()?, 0)
        })
    }
}

/// A batch as rows.
struct Labelled {
    /// `[samples, classes]`.
    logits: Tensor,
    /// `i32`, and zero where the label is ignored.
    labels: Tensor,
    /// 1 for each sample, or 0 if its label is ignored. It carries the error of a label that is no class.
    counts: Tensor,
}

impl Labelled {
    fn new(logits: &Tensor, labels: &Tensor, options: CrossEntropyOptions) -> Result<Self> {
        logits.dtype().require(Domain::Floats)?;
        let samples = labels.len();
        let (logits, labels) = if logits.shape() == labels.shape() || logits.shape() == [labels.shape(), &[1]].concat()
        {
            let logits = logits.reshape([samples, 1])?;
            let labels = if labels.dtype().is_float() { labels.round()? } else { labels.clone() };
            (logits.pad([[0, 0], [1, 0]], 0.0)?, labels)
        } else {
            let axis = options.class_axis(logits, labels)?;
            let order = (0..logits.rank()).filter(|&other| other != axis).chain([axis]).map(|axis| axis as isize);
            (logits.permute(Vec::from_iter(order))?.reshape([samples, logits.shape()[axis]])?, labels.clone())
        };
        let labels = labels.cast(DType::I64)?.reshape([samples])?;
        let is_counted = options.is_counted(&labels)?;
        let labels = is_counted.select(labels, 0)?;
        let ones = Tensor::ones([logits.shape()[1]], DType::F32, logits.device())?;
        let counts = is_counted.select(ones.lookup("metric", &labels)?, 0.0)?;
        Ok(Self { logits, labels: labels.cast(DType::I32)?, counts })
    }

    fn predictions(&self, classes: usize) -> Result<Tensor> {
        let found = self.logits.shape()[1];
        ensure!(found == classes, Shape, "this metric is for {classes} classes, and the logits have {found}");
        self.logits.argmax(1)?.cast(DType::I32)
    }
}
