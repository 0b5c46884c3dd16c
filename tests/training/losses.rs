//! The options of losses and embeddings, and losses at their limits.

use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
use wspore::nn::{Cell, Embedding, Module};
use wspore::{DType, Device, ErrorKind, Parameter, Result, Tensor, jit, tensor, value_and_grad, vjp};

use crate::{MODES, assert_close, assert_matches, expected, numbers, random};

const INF: f32 = f32::INFINITY;
const HUGE: f32 = 1e30;

#[test]
fn class_weights_and_label_smoothing_match_pytorch() -> Result<()> {
    let device = Device::auto()?;
    let [logits, labels, weights, seed] =
        ["logits", "labels", "weights", "seed"].map(|name| expected(&format!("smoothed.{name}"), &device).unwrap());
    for (name, weights, smoothing) in
        [("weighted", Some(&weights), 0.0), ("smoothed", None, 0.2), ("both", Some(&weights), 0.3)]
    {
        let all = jit(|(logits, labels): (Tensor, Tensor)| {
            let one = |reduction| {
                let options = CrossEntropyOptions::from(reduction).label_smoothing(smoothing);
                let loss = |x: Tensor| match weights {
                    Some(weights) => loss::weighted_cross_entropy(&x, &labels, weights, options),
                    None => loss::cross_entropy(&x, &labels, options),
                };
                let (loss, pullback) = vjp(loss, logits.clone())?;
                let gradient = pullback.call(&if loss.rank() == 0 { seed.sum(..)? } else { seed.clone() })?;
                Ok((loss, gradient))
            };
            [Reduction::Mean, Reduction::Sum, Reduction::None].into_iter().map(one).collect::<Result<Vec<_>>>()
        });
        let all = all.strict(true);
        // The first call runs eagerly, and the second replays.
        for _ in MODES {
            for ((loss, gradient), reduction) in
                all.call((logits.clone(), labels.clone()))?.iter().zip(["mean", "sum", "none"])
            {
                assert_matches(loss, &format!("smoothed.{name}.{reduction}"));
                assert_matches(gradient, &format!("smoothed.{name}.{reduction}.grad"));
            }
        }
    }
    let kind = |labels: &Tensor, weights: &Tensor, smoothing| {
        let options = CrossEntropyOptions::default().label_smoothing(smoothing);
        let loss = loss::weighted_cross_entropy(&logits, labels, weights, options);
        loss.and_then(|loss| loss.item::<f32>()).unwrap_err().kind()
    };
    assert_eq!(kind(&labels, &weights, 1.5), ErrorKind::Argument);
    assert_eq!(kind(&labels, &weights.narrow(1.., 0)?, 0.0), ErrorKind::Shape);
    assert_eq!(kind(&labels.full_like(5)?, &weights, 0.1), ErrorKind::Index);
    assert_eq!(kind(&labels.full_like(-1)?, &weights, 0.0), ErrorKind::Index);
    Ok(())
}

/// Each row is a prediction and a target, then the loss and its gradient by each.
fn check_limits(loss: fn(&Tensor, &Tensor, Reduction) -> Result<Tensor>, rows: &[[f32; 5]]) -> Result<()> {
    let column = |at: usize| Vec::from_iter(rows.iter().map(|row| row[at]));
    for device in [Device::host(), Device::auto()?] {
        let [x, y] = [0, 1].map(|at| Tensor::new([rows.len()], column(at), &device).unwrap());
        let f = jit(value_and_grad(|(x, y): (Tensor, Tensor)| loss(&x, &y, Reduction::None)));
        for _ in MODES {
            let (value, (dx, dy)) = f.call((x.clone(), y.clone()))?;
            for (at, got) in (2..).zip([value, dx, dy]) {
                assert_close(&numbers(&got), &Vec::from_iter(column(at).into_iter().map(f64::from)), 1e-5);
            }
        }
    }
    Ok(())
}

#[test]
fn pointwise_losses_reach_their_limits() -> Result<()> {
    let squared = [[INF, 1.0, INF, INF, -INF], [INF, -INF, INF, INF, -INF], [1.0, HUGE, INF, -2.0 * HUGE, 2.0 * HUGE]];
    check_limits(loss::mse, &squared)?;
    check_limits(loss::l1, &[[-INF, 1.0, INF, -1.0, 1.0], [INF, -INF, INF, 1.0, -1.0], [HUGE, 0.0, HUGE, 1.0, -1.0]])?;
    let linear = [[-INF, 1.0, INF, -2.0, 2.0], [0.0, -INF, INF, 2.0, -2.0], [HUGE, 0.0, 2.0 * HUGE, 2.0, -2.0]];
    check_limits(|x, y, reduction| loss::huber(x, y, 2.0, reduction), &linear)?;
    check_limits(|x, y, reduction| loss::huber(x, y, INF, reduction), &[[INF, 0.0, INF, INF, -INF]])?;
    let binary = [
        [INF, 1.0, 0.0, 0.0, -INF],
        [-INF, 0.0, 0.0, 0.0, INF],
        [INF, 0.0, INF, 1.0, -INF],
        [-INF, 0.25, INF, -0.25, INF],
        [HUGE, 1.0, 0.0, 0.0, -HUGE],
        [-HUGE, 1.0, HUGE, -1.0, HUGE],
    ];
    check_limits(loss::binary_cross_entropy_with_logits, &binary)?;
    let weighted = |x: &Tensor, y: &Tensor, reduction| {
        loss::weighted_binary_cross_entropy_with_logits(x, y, &x.full_like(3.0)?, reduction)
    };
    check_limits(weighted, &[[INF, 0.0, INF, 1.0, -INF], [-HUGE, 1.0, 3.0 * HUGE, -3.0, 3.0 * HUGE]])?;
    let floored = [[0.0, 0.0, 0.0, 0.0, 100.0], [1.0, 1.0, 0.0, 0.0, -100.0], [0.0, 1.0, 100.0, -1e12, 100.0]];
    check_limits(loss::binary_cross_entropy, &floored)?;
    let divergent = [
        [-INF, 0.0, 0.0, 0.0, 0.0],
        [-INF, 0.5, INF, -0.5, INF],
        [-HUGE, 1.0, HUGE, -1.0, HUGE],
        [0.0, INF, INF, -INF, INF],
    ];
    check_limits(loss::kl_div, &divergent)
}

#[test]
fn binary_losses_hide_no_bad_probability_and_no_weights_that_would_broadcast_the_logits() -> Result<()> {
    let device = Device::auto()?;
    let (x, y) = (tensor!([-0.5f32, 1.5, f32::NAN], &device)?, tensor!([0f32, 1.0, 0.5], &device)?);
    assert!(numbers(&loss::binary_cross_entropy(&x, &y, Reduction::None)?).iter().all(|loss| loss.is_nan()));
    let kind = |weights: Tensor| {
        loss::weighted_binary_cross_entropy_with_logits(&x, &y, &weights, Reduction::Mean).unwrap_err().kind()
    };
    assert_eq!(kind(y.reshape([3, 1])?), ErrorKind::Shape);
    assert_eq!(kind(y.cast(DType::I32)?), ErrorKind::DType);
    Ok(())
}

#[test]
fn cross_entropy_reaches_its_limits_with_few_classes_and_many() -> Result<()> {
    let ln2 = 2f32.ln();
    // The logits, whose label is 0, the smoothing, the loss and the gradient.
    let rows = [
        ([INF, 1.0, -INF], 0.0, 0.0, [0.0, 0.0, 0.0]),
        ([1.0, INF, -INF], 0.0, INF, [-1.0, 1.0, 0.0]),
        ([INF, INF, HUGE], 0.0, ln2, [-0.5, 0.5, 0.0]),
        ([-INF, 1.0, 1.0], 0.0, INF, [-1.0, 0.5, 0.5]),
        ([2.0, -INF, 2.0], 0.0, ln2, [-0.5, 0.0, 0.5]),
        ([-HUGE, HUGE, 0.0], 0.0, 2.0 * HUGE, [-1.0, 1.0, 0.0]),
        ([f32::MIN, f32::MAX, 0.0], 0.0, INF, [-1.0, 1.0, 0.0]),
        ([INF, 1.0, -INF], 0.3, INF, [0.2, -0.1, -0.1]),
        ([2.0, -INF, 2.0], 0.3, INF, [-0.3, -0.1, 0.4]),
        ([3e38, -3e38, 0.0], 0.3, 9e37, [0.2, -0.1, -0.1]),
        ([HUGE, 0.0, 0.0], 0.3, 0.2 * HUGE, [0.2, -0.1, -0.1]),
    ];
    for device in [Device::host(), Device::auto()?] {
        let label = tensor!([0], &device)?;
        for (logits, smoothing, want, slopes) in rows {
            let options = CrossEntropyOptions::default().label_smoothing(smoothing);
            for extra in [0, 40].into_iter().take(if smoothing == 0.0 { 2 } else { 1 }) {
                let loss = |x: Tensor| loss::cross_entropy(&x.pad([[0, 0], [0, extra]], -INF)?, &label, options);
                let (loss, gradient) = value_and_grad(loss)(Tensor::new([1, 3], logits, &device)?)?;
                assert_close(&numbers(&loss), &[want.into()], 1e-5);
                assert_close(&numbers(&gradient), &slopes.map(f64::from), 1e-5);
            }
        }
        let weighted =
            |x: Tensor| loss::weighted_cross_entropy(&x, &label, &tensor!([0f32, 1.0], &device)?, Reduction::Sum);
        let (loss, gradient) = value_and_grad(weighted)(tensor!([[-INF, 0.0]], &device)?)?;
        assert_eq!([numbers(&loss), numbers(&gradient)].concat(), [0.0; 3]);
        let unknown = loss::cross_entropy(&tensor!([[INF, f32::NAN]], &device)?, &label, Reduction::Mean)?;
        assert!(unknown.item::<f32>()?.is_nan());
    }
    Ok(())
}

#[test]
fn an_embedding_refuses_the_negative_indices_that_gather_takes() -> Result<()> {
    let table = Embedding::new(200, 2, &random())?;
    let tokens = tensor!([3, -100, -1], table.weight.device())?;
    let lookup = jit(|tokens: Tensor| table.construct(&tokens));
    for _ in MODES {
        let error = lookup.call(tokens.clone())?.to_vec::<f32>().unwrap_err();
        assert!(error.kind() == ErrorKind::Index && error.to_string().contains("index -1"), "{error}");
    }
    assert_eq!(table.weight.value().gather(&tokens, 0)?.to_vec::<f32>()?.len(), 6);
    Ok(())
}

#[test]
fn a_padding_index_matches_pytorch() -> Result<()> {
    let random = random();
    let [weight, tokens] = ["padded.weight", "padded.tokens"].map(|name| expected(name, random.device()).unwrap());
    let table = Embedding::from_parameters(Parameter::new(weight)?).padding_index(2)?;
    let run = jit(|tokens: Tensor| {
        let gradients = table.value_and_grad(|table| table.construct(&tokens)?.sin()?.sum(..))?.1;
        Ok((table.construct(&tokens)?, gradients))
    });
    for _ in MODES {
        let (rows, gradients) = run.call(tokens.clone())?;
        assert_matches(&rows, "padded.rows");
        assert_matches(gradients.get(&table.weight).unwrap(), "padded.grad");
    }
    let fresh = Embedding::padded(300, 2, 299, &random)?;
    assert_eq!(fresh.weight.value().eq(0.0)?.all(1)?.nonzero()?.to_vec::<i32>()?, [299]);
    assert_eq!(fresh.construct(&tokens.cast(DType::U8)?)?.shape(), [2, 3, 2]);
    assert_eq!(fresh.padding_index(300).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}
