use wspore::nn::loss::CrossEntropyOptions;
use wspore::train::{Average, Metric, Metrics, Scores};
use wspore::{DType, Device, ErrorKind, Result, Tensor, jit, tensor};

use crate::{MODES, assert_matches, expected};

/// Scores uneven batches in each mode, and compares every number with its namesake.
fn check(metrics: Vec<Metric>, outputs: &Tensor, targets: &Tensor) -> Result<Scores> {
    let metrics = Metrics::new(metrics, outputs.device())?;
    for mode in MODES {
        metrics.reset()?;
        let update = jit(|(x, y): (Tensor, Tensor)| metrics.update(&x, &y)).mode(mode).strict(true);
        outputs.chunk(3, 0)?.into_iter().zip(targets.chunk(3, 0)?).try_for_each(|batch| update.call(batch))?;
        for (name, value) in metrics.scores()?.iter() {
            assert_matches(&Tensor::full([], value, &Device::host())?, &format!("scores.{name}"));
        }
    }
    metrics.scores()
}

#[test]
fn metrics_match_scikit_learn() -> Result<()> {
    let device = Device::auto()?;
    let [logits, labels, targets, confusion] =
        ["logits", "labels", "targets", "confusion"].map(|name| expected(&format!("scores.{name}"), &device).unwrap());
    let mut metrics = vec![Metric::accuracy(), Metric::top_k(3), Metric::perplexity(), Metric::confusion_matrix(6)];
    for (name, average) in [
        ("macro", Average::Macro),
        ("micro", Average::Micro),
        ("weighted", Average::Weighted),
        ("class", Average::Class(2)),
    ] {
        metrics.push(Metric::precision(6, average).named(format!("precision.{name}")));
        metrics.push(Metric::recall(6, average).named(format!("recall.{name}")));
        metrics.push(Metric::f1(6, average).named(format!("f1.{name}")));
    }
    let scores = check(metrics.clone(), &logits, &labels)?;
    assert_eq!(scores.iter().count(), 15);
    assert_eq!(scores.matrix("confusion")?.concat(), confusion.cast(DType::U64)?.to_vec::<u64>()?);

    // The same samples as sequences, with their classes last or in the middle.
    let host = Device::host();
    let (sequences, tokens) =
        (logits.to_device(&host)?.reshape([10, 5, 6])?, labels.to_device(&host)?.reshape([10, 5])?);
    check(metrics.clone(), &sequences.transpose(1, 2)?, &tokens)?;
    let last = metrics.into_iter().map(|metric| metric.labels(CrossEntropyOptions::default().axis(-1)));
    check(last.collect(), &sequences, &tokens)?;

    let errors = vec![Metric::mean_absolute_error(), Metric::mean_squared_error(), Metric::root_mean_squared_error()];
    check(errors, &logits, &targets)?;
    let binary = Metric::f1(2, Average::Class(1)).named("binary_f1");
    check(vec![binary], &logits, &targets.gt(0.0)?.cast(DType::F32)?).map(drop)
}

#[test]
fn totals_keep_what_a_plain_sum_would_round_away() -> Result<()> {
    let device = Device::auto()?;
    let metrics = Metrics::new([Metric::mean("mean", |x: &Tensor, _: &()| Ok(x.clone()))], &device)?;
    let update = jit(|x: Tensor| metrics.update(&x, &()));
    [1e8, 1f32, 1.0, 1.0, -1e8].into_iter().try_for_each(|x| update.call(Tensor::full([], x, &device)?))?;
    assert_eq!(metrics.scores()?.get("mean")?, 0.6);
    Ok(())
}

#[test]
fn ties_go_to_the_first_class_and_nan_is_never_right() -> Result<()> {
    let device = Device::host();
    let metrics = Metrics::new([Metric::accuracy(), Metric::top_k(9), Metric::recall(2, Average::Micro)], &device)?;
    assert!(metrics.scores()?.get("accuracy")?.is_nan());
    let logits = tensor!([[1f32, 1.0], [1.0, 1.0], [f32::NAN, 0.0], [f32::NAN, f32::NAN]], &device)?;
    metrics.update(&logits, &tensor!([0, 1, 0, 0], &device)?)?;
    assert_eq!(metrics.scores()?.to_string(), "accuracy 0.2500, top_9 0.5000, recall 0.2500");
    metrics.reset()?;
    metrics.update(&tensor!([[-3f32], [2.0]], &device)?, &tensor!([0, 0], &device)?)?;
    assert_eq!(metrics.scores()?.get("accuracy")?, 0.5);
    Ok(())
}

#[test]
fn bad_labels_and_settings_are_errors() -> Result<()> {
    let device = Device::auto()?;
    let kind = |metric: Metric, labels: &[i64]| {
        let metrics = Metrics::new([metric], &device)?;
        metrics.update(&Tensor::zeros([2, 3], DType::F32, &device)?, &Tensor::new([labels.len()], labels, &device)?)?;
        metrics.scores()
    };
    let kind = |metric, labels: &[i64]| kind(metric, labels).unwrap_err().kind();
    for label in [-1, 3, 1 << 32] {
        for metric in [Metric::accuracy(), Metric::confusion_matrix(3), Metric::f1(3, Average::Macro)] {
            assert_eq!(kind(metric, &[0, label]), ErrorKind::Index);
        }
    }
    assert_eq!(kind(Metric::accuracy(), &[0]), ErrorKind::Shape);
    assert_eq!(kind(Metric::recall(4, Average::Micro), &[0, 0]), ErrorKind::Shape);
    assert_eq!(kind(Metric::recall(3, Average::Class(3)), &[0, 0]), ErrorKind::Argument);
    assert_eq!(kind(Metric::confusion_matrix(1 << 20), &[0, 0]), ErrorKind::Limit);
    assert_eq!(
        Metrics::new([Metric::accuracy(), Metric::accuracy()], &device).unwrap_err().kind(),
        ErrorKind::Argument
    );
    Ok(())
}
