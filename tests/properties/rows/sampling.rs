use wspore::DType::*;
use wspore::nn::loss::{self, Reduction, SampledSoftmaxOptions};
use wspore::{CandidateOptions, Candidates, Device, FakeQuantOptions, Generator, Replacement, Result, Tensor};

use super::{Case, Row, row};
use crate::draw::Draw;

pub fn rows() -> Vec<Row> {
    [draws, trained].iter().flat_map(|rows| rows()).collect()
}

/// A draw from `x`, by a generator that starts anew on each call.
fn drawn(draw: &mut Draw, x: Tensor, sample: impl Fn(&Generator, &Tensor) -> Result<Vec<Tensor>> + 'static) -> Case {
    let seed = draw.rng.u64(..);
    Case::many([x], move |x, device: &Device| sample(&Generator::new(seed, device)?, &x[0])).not_differentiable()
}

fn draws() -> Vec<Row> {
    vec![
        row("random_multinomial", &[F32], |draw| {
            let shape = [draw.shape(1..=1), vec![2]].concat();
            let weights = draw.floats(&shape, 0.0..4.0);
            drawn(draw, weights, |generator, x| Ok(vec![generator.multinomial(x, 1, Replacement::With)?]))
        }),
        row("random_categorical", &[F32], |draw| {
            let classes = draw.shape(1..=1)[0] + 2;
            let logits = draw.tensor(&[classes]);
            drawn(draw, logits, |generator, x| Ok(vec![generator.categorical(x, 2, Replacement::Without)?]))
        }),
        row("random_choice_with_mask", &[Bool], |draw| {
            let shape = draw.shape(2..=2);
            let mask = draw.tensor(&shape);
            drawn(draw, mask, |generator, x| {
                generator.choice_with_mask(x, 4).map(|(places, found)| vec![places, found])
            })
        }),
        row("random_candidates", &[I32], |draw| {
            let (shape, options) = (draw.shape(1..=1), CandidateOptions::log_uniform(100_000));
            let labels = draw.integers(&shape, 0..100_000, I32);
            drawn(draw, labels, move |generator, x| {
                let Candidates { classes, expected, true_expected } = generator.candidates(x, 5, options)?;
                Ok(vec![classes, expected, true_expected])
            })
        }),
    ]
}

fn trained() -> Vec<Row> {
    vec![
        // Finite differences, which only f32 meets, would not give a straight-through gradient.
        row("fake_quant", &[F16, F32], |draw| {
            let shape = draw.shape(2..=2);
            let options = FakeQuantOptions::default().bits(draw.rng.u32(2..=8)).per_channel(1);
            let options = options.narrow_range(draw.rng.bool()).symmetric(draw.rng.bool());
            let inputs =
                [draw.tensor(&shape), draw.floats(&shape[1..], -2.0..0.25), draw.floats(&shape[1..], 0.25..2.0)];
            let case = Case::new(inputs, move |x| x[0].fake_quant(&x[1], &x[2], options)).exact();
            if draw.dtype == F32 { case.not_differentiable() } else { case }
        }),
        row("batch_norm_fold", &[F32], |draw| {
            let (channels, is_frozen) = (draw.shape(1..=1)[0].min(40), draw.rng.u8(..3) == 0);
            let inputs = [draw.distinct(&[3, channels]), draw.tensor(&[channels]), draw.tensor(&[channels])];
            let run = move |x: &[Tensor], device: &Device| {
                let (running, is_frozen) =
                    (Tensor::full([channels], 2f32, device)?, Tensor::full([], is_frozen, device)?);
                let (fold, ..) = x[0].batch_norm_fold(&running, &running, &is_frozen, 0.25, 0.5)?;
                let scaled = x[0].correction_mul(&x[1], &fold.running_std, 1)?;
                Ok(vec![scaled.batch_norm_correct(&x[1], &x[2], &fold, &is_frozen)?])
            };
            Case::many(inputs, run).order(0)
        }),
        row("sampled_softmax", &[F32], |draw| {
            let (samples, count) = (draw.shape(1..=1)[0].min(40), draw.rng.usize(1..3));
            let options = SampledSoftmaxOptions::from(Reduction::None).mask_hits(draw.rng.bool());
            let floats = [draw.tensor(&[samples, 3]), draw.tensor(&[6, 3]), draw.tensor(&[6])];
            let ids = [draw.integers(&[samples, count], 0..6, I32), draw.integers(&[4], 0..6, I32)];
            let run = move |x: &[Tensor], device: &Device| {
                let (expected, true_expected) =
                    (Tensor::full([4], 0.5f32, device)?, Tensor::full([samples, count], 2f32, device)?);
                let candidates = Candidates { classes: x[4].clone(), expected, true_expected };
                Ok(vec![loss::sampled_softmax(&x[0], &x[1], Some(&x[2]), &x[3], &candidates, options)?])
            };
            Case::many([&floats[..], &ids].concat(), run).order(0)
        }),
    ]
}
