use wspore::DType::{self, *};
use wspore::nn::KvCache;
use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
use wspore::{AttentionOptions, Result, RotaryOptions, Tensor};

use super::{Case, FLOATS, Row, row};
use crate::draw::{Draw, Size};

/// Large enough that a line of two near values does not magnify rounding.
const EPS: f32 = 0.1;
const TWO_FLOATS: &[DType] = &[F32, F16];

pub fn rows() -> Vec<Row> {
    vec![
        row("softmax", FLOATS, |draw| along_axis(draw, Tensor::softmax)),
        row("log_softmax", TWO_FLOATS, |draw| along_axis(draw, Tensor::log_softmax)),
        row("layer_norm", TWO_FLOATS, |draw| Case::new(by_rows(draw, 2), |x| x[0].layer_norm(&x[1], &x[2], EPS))),
        row("rms_norm", &[F32, BF16], |draw| Case::new(by_rows(draw, 1), |x| x[0].rms_norm(&x[1], EPS))),
        row("norms_of_whole_quads", TWO_FLOATS, |draw| {
            let width = 4 * draw.rng.usize(1..70);
            let inputs = [draw.tensor(&[1100 / width + 1, width]), draw.tensor(&[width])];
            Case::many(inputs, |x, _| {
                Ok(vec![x[0].softmax(-1)?, x[0].layer_norm(&x[1], &x[1], EPS)?, x[0].var(-1, 0)?])
            })
        }),
        row("group_norm", &[F32], |draw| {
            let inputs = by_channels(draw, 2);
            let channels = inputs[1].len();
            let groups = (1..=draw.rng.usize(1..=6)).rfind(|&groups| channels.max(1).is_multiple_of(groups));
            Case::new(inputs, move |x| x[0].group_norm(&x[1], &x[2], groups.unwrap_or(1), EPS))
        }),
        row("batch_norm", TWO_FLOATS, |draw| {
            Case::new(by_channels(draw, 2), |x| Ok(x[0].batch_norm(&x[1], &x[2], EPS)?.0))
        }),
        row("batch_norm_of_whole_quads", TWO_FLOATS, |draw| {
            let pixels = 4 * draw.rng.usize(1..20);
            let inputs = [draw.tensor(&[350 / pixels + 1, 3, pixels]), draw.tensor(&[3])];
            Case::new(inputs, |x| Ok(x[0].batch_norm(&x[1], &x[1], EPS)?.0))
        }),
        row("batch_norm_statistics", &[F32], |draw| {
            let statistics = |x: &[Tensor]| x[0].batch_norm(&x[1], &x[2], EPS).map(|all| vec![all.1, all.2]);
            Case::many(by_channels(draw, 2), move |x, _| statistics(x)).not_differentiable()
        }),
        row("batch_norm_with", &[F32], |draw| {
            let mut inputs = by_channels(draw, 3);
            inputs.push(draw.floats(&[inputs[1].len()], 0.5..2.0));
            Case::new(inputs, |x| x[0].batch_norm_with(&x[1], &x[2], &x[3], &x[4], EPS))
        }),
        row("cross_entropy", TWO_FLOATS, |draw| {
            let shape = draw.shape(1..=3);
            let (axis, reduction) = (draw.rng.usize(..shape.len()), draw.rng.usize(..3));
            loss(draw, &shape, axis, [Reduction::Mean, Reduction::Sum, Reduction::None][reduction])
        }),
        row("cross_entropy_of_few_classes", &[F32], |draw| loss(draw, &[9, 5], 1, Reduction::Mean).order(0)),
        row("cross_entropy_of_many_classes", &[F32], |draw| loss(draw, &[6, 41], 1, Reduction::Mean).order(0)),
        row("smoothed_cross_entropy", &[F32], |draw| {
            let (labels, weights) = (draw.integers(&[4], 0..3, I32), draw.tensor(&[3]));
            Case::new([draw.tensor(&[4, 3]), labels, weights], |x| {
                let options = CrossEntropyOptions::from(Reduction::Sum).ignore_index(0).label_smoothing(0.25);
                loss::weighted_cross_entropy(&x[0], &x[1], &x[2], options)
            })
        }),
        row("attention", &[F32], |draw| {
            let longest = if draw.size == Size::Large { 40 } else { 8 };
            let (queries, keys) = (draw.rng.usize(5..longest), draw.rng.usize(1..longest));
            let mut inputs = heads(draw, queries, keys);
            let mask = draw.broadcastable(&[inputs[0].shape()[0], queries, inputs[1].shape()[1]]);
            inputs.push(draw.integers(&mask, 0..2, Bool));
            let (offset, causal) = (draw.rng.i32(-3..6), draw.rng.bool());
            Case::new(inputs, move |x| {
                x[0].attention(&x[1], &x[2], AttentionOptions::default().mask(&x[3]).offset(offset).causal(causal))
            })
        }),
        // Attention's kernels are slow to compile, so this row's derivatives stay on the host.
        row("attention_with_a_learned_mask", &[F32], |draw| {
            let (queries, keys) = (draw.rng.usize(1..=4), draw.rng.usize(1..8));
            let mut inputs = heads(draw, queries, keys);
            let mask = draw.broadcastable(&[2, inputs[0].shape()[1], inputs[1].shape()[1]]);
            inputs.push(draw.tensor(&mask));
            let options = band(draw);
            Case::new(inputs, move |x| x[0].attention(&x[1], &x[2], options.clone().mask(&x[3]))).order(0)
        }),
        // Only the masks are floats. Each has a kernel: one has a row for each query, and all share the other's.
        row("attention_with_only_masks_learned", &[F32], |draw| {
            let (queries, keys) = (draw.rng.usize(2..=4), draw.shape(1..=1)[0].min(40));
            let [q, k] = [[2, queries, 4], [1, keys, 4]].map(|shape| draw.integers(&shape, -1..2, I32));
            let (own, options) = (draw.rng.usize(1..=2), band(draw));
            let inputs = [q, k, draw.tensor(&[own, queries, keys]), draw.tensor(&[3 - own, 1, keys])];
            let both = move |x: &[Tensor], _: &_| {
                let (q, k) = (x[0].cast(F32)?, x[1].cast(F32)?);
                x[2..].iter().map(|mask| q.attention(&k, &k, options.clone().mask(mask))).collect()
            };
            Case::many(inputs, both).order(1)
        }),
        row("attention_over_a_cache", &[F32], |draw| {
            let (queries, keys) = (draw.rng.usize(1..=4), draw.rng.usize(64..600));
            let mut inputs = heads(draw, queries, keys);
            let keys = inputs[1].shape()[1];
            inputs.extend([draw.tensor(&[keys]), draw.integers(&[], -2..keys as i128 + 10, I32)]);
            let options = |x: &[Tensor]| AttentionOptions::default().mask(&x[3]).offset(&x[4]);
            Case::new(inputs, move |x| x[0].attention(&x[1], &x[2], options(x))).not_differentiable()
        }),
        row("attention_in_parts", &[F32], |draw| {
            let keys = draw.rng.usize(256..300);
            Case::new(heads(draw, 5, keys), |x| x[0].attention(&x[1], &x[2], AttentionOptions::default())).order(0)
        }),
        row("attention_in_a_window", &[F32], |draw| {
            let longest = if draw.size == Size::Large { 90 } else { 9 };
            let (queries, keys) = (draw.rng.usize(1..longest), draw.rng.usize(1..longest));
            let (offset, window) = (draw.rng.i32(-3..6), draw.rng.usize(1..longest / 2));
            let options = move || AttentionOptions::default().offset(offset).window(window);
            Case::new(heads(draw, queries, keys), move |x| x[0].attention(&x[1], &x[2], options()))
        }),
        row("attention_over_a_ring", &[F32], |draw| {
            let (tokens, window) = (draw.rng.usize(1..9), draw.rng.usize(1..6));
            let width = if draw.size == Size::Empty { 0 } else { draw.rng.usize(1..6) };
            let inputs = [draw.tensor(&[2, 2, tokens, width]), draw.integers(&[2, tokens], 0..2, Bool)];
            let run = move |x: &[Tensor], device: &_| {
                let cache =
                    KvCache::new([2, 1, window + tokens, width], F32, device)?.window(window)?.per_sequence()?;
                let (keys, values) = (x[0].narrow(..1, 1)?, x[0].narrow(1.., 1)?);
                let (first, second) = (cache.attend(&x[0], &keys, &values)?, cache.attend(&x[0], &values, &keys)?);
                cache.rewind(2 * tokens - 1)?;
                Ok(vec![first, second, cache.attend_padded(&x[0], &keys, &values, &x[1])?, cache.length()])
            };
            Case::many(inputs, run).not_differentiable()
        }),
        row("rotary", FLOATS, |draw| {
            let mut shape = draw.shape(2..=8);
            let (last, interleaved) = (shape.len() - 1, draw.rng.bool());
            shape[last] = shape[last].next_multiple_of(2);
            let by_batch = [shape[0], shape[last - 1]];
            let positions = &by_batch[usize::from(last == 1 || draw.rng.bool())..];
            let inputs = [draw.tensor(&shape), draw.integers(positions, 0..5000, I32)];
            Case::new(inputs, move |x| x[0].rotary(&x[1], RotaryOptions::default().interleaved(interleaved)))
        }),
        row("rotary_of_learned_angles", &[F32], |draw| {
            let (pairs, interleaved) = (draw.rng.usize(1..4), draw.rng.bool());
            let inputs = [&[2, 2, 3, 2 * pairs][..], &[2, 3], &[pairs]].map(|shape| draw.tensor(shape));
            let options = move |x: &[Tensor]| RotaryOptions::default().interleaved(interleaved).frequencies(&x[2]);
            Case::new(inputs, move |x| x[0].rotary(&x[1], options(x)))
        }),
        row("attention_of_split_heads", TWO_FLOATS, |draw| {
            let shape = [2, draw.rng.usize(5..9), draw.rng.usize(2..4), draw.rng.usize(1..9)];
            Case::new([draw.tensor(&shape)], |x| {
                let heads = x[0].transpose(1, 2)?;
                heads.attention(&heads, &heads, AttentionOptions::default().causal(true))
            })
        }),
        row("attention_of_whole_quads", &[F32], |draw| {
            let shape = [1, if draw.size == Size::Large { 35 } else { 5 }, 4 * draw.rng.usize(1..=3)];
            let inputs = [draw.tensor(&shape), draw.tensor(&shape)];
            Case::new(inputs, |x| x[0].attention(&x[1], &x[1], AttentionOptions::default().causal(true)))
        }),
        row("attention_unmasked", &[F16], |draw| {
            let options = || AttentionOptions::default().scale(0.25);
            Case::new(heads(draw, 2, 11), move |x| x[0].attention(&x[1], &x[2], options())).order(0)
        }),
    ]
}

/// A window at an offset, half the time.
fn band(draw: &mut Draw) -> AttentionOptions {
    AttentionOptions::default().offset(draw.rng.i32(-1..6)).window(draw.rng.usize(2..8)).causal(draw.rng.bool())
}

fn along_axis(draw: &mut Draw, op: fn(&Tensor, isize) -> Result<Tensor>) -> Case {
    let shape = draw.shape(1..=4);
    let axis = draw.axis(shape.len());
    Case::new([draw.tensor(&shape)], move |x| op(&x[0], axis))
}

/// An input, and so many tensors in the shape of its last axes.
fn by_rows(draw: &mut Draw, parameters: usize) -> Vec<Tensor> {
    let shape = draw.shape(1..=4);
    let row = &shape[draw.rng.usize(..shape.len())..];
    (0..=parameters).map(|input| draw.tensor(if input == 0 { &shape } else { row })).collect()
}

/// An input, and so many tensors with a value for each of its channels.
fn by_channels(draw: &mut Draw, parameters: usize) -> Vec<Tensor> {
    let shape = draw.shape(2..=4);
    (0..=parameters).map(|input| draw.tensor(if input == 0 { &shape } else { &shape[1..2] })).collect()
}

fn loss(draw: &mut Draw, shape: &[usize], axis: usize, reduction: Reduction) -> Case {
    let mut samples = shape.to_vec();
    let classes = samples.remove(axis) as i128;
    // A lone sample is never ignored, since a mean of nothing has no slope to measure.
    let least =
        if classes == 0 || reduction != Reduction::Mean || samples.iter().product::<usize>() > 5 { -1 } else { 0 };
    let labels = draw.integers(&samples, least..classes, if draw.dtype == F32 { I32 } else { I64 });
    let options = CrossEntropyOptions::default().axis(axis as isize).ignore_index(-1).reduction(reduction);
    Case::new([draw.tensor(shape), labels], move |x| loss::cross_entropy(&x[0], &x[1], options))
}

/// Queries, keys and values whose heads are shared or not, and whose widths are whole quads or not.
fn heads(draw: &mut Draw, queries: usize, keys: usize) -> Vec<Tensor> {
    let mut sizes = [queries, keys, draw.rng.usize(1..=4), draw.rng.usize(1..=4)];
    if draw.size == Size::Empty {
        sizes[draw.rng.usize(..4)] = 0;
    }
    let ([queries, keys, width, value_width], key_heads) = (sizes, draw.rng.usize(1..=2));
    let shapes = [[2, queries, width], [key_heads, keys, width], [key_heads, keys, value_width]];
    shapes.iter().map(|shape| draw.tensor(shape)).collect()
}
