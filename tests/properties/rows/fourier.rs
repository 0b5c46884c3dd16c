use wspore::DType::*;
use wspore::{FftNorm, Result, StftOptions, Tensor, WindowSpan};

use super::{Case, FLOATS, Row, row};
use crate::draw::{Draw, Size};

/// Equations whose letters each get a size.
const EQUATIONS: [&str; 5] = ["bij,bkj->bki", "iij,j", "ij,jk,kl->li", "ij,ij->i", "ij,k->ki"];

pub fn rows() -> Vec<Row> {
    vec![
        row("fft", FLOATS, |draw| along_an_axis(draw, &[1, 4, 6], &[2], Tensor::fft)),
        row("ifft", &[F32], |draw| along_an_axis(draw, &[4, 6], &[2], Tensor::ifft).order(0)),
        row("fft_of_a_prime_length", &[F32], |draw| along_an_axis(draw, &[13], &[2], Tensor::fft).order(1)),
        // Between them they have each small transform, and a second pass.
        row("fft_of_every_butterfly", &[F32], |draw| {
            let lines = if draw.size == Size::Empty { 0 } else { 3 };
            let inputs = [6, 20, 56].map(|length| draw.tensor(&[lines, length, 2]));
            Case::many(inputs, |x, _| x.iter().map(|x| x.fft(-1, FftNorm::Ortho)).collect()).order(0)
        }),
        row("rfft", &[F32, F16], |draw| along_an_axis(draw, &[1, 2, 3, 8, 12], &[], Tensor::rfft)),
        row("irfft", &[F32], |draw| {
            let length = [2, 3, 8, 12][draw.rng.usize(..4)];
            along_an_axis(draw, &[length / 2 + 1], &[2], move |x, axis, norm| x.irfft(length, axis, norm))
        }),
        row("stft", &[F32], |draw| {
            let (window, options) = framing(draw);
            let shape = [signals(draw), draw.rng.usize(8..20)];
            Case::new([draw.tensor(&shape), window], move |x| x[0].stft(&x[1], options)).order(1)
        }),
        row("istft", &[F32], |draw| {
            let (window, options) = framing(draw);
            let shape = [signals(draw), window.len() / 2 + 1, draw.rng.usize(1..5), 2];
            let length = draw.rng.bool().then(|| draw.rng.usize(1..20));
            // The weights stay above zero when a replay is recorded on zeros.
            Case::new([draw.tensor(&shape), window], move |x| x[0].istft(&x[1].square()?.add(1.0)?, length, options))
                .order(0)
        }),
        row("windows", &[F32], |draw| {
            let (length, dtype) = (draw.shape(1..=1)[0], draw.dtype);
            let span = if draw.rng.bool() { WindowSpan::Periodic } else { WindowSpan::Symmetric };
            let windows = [Tensor::hann_window, Tensor::hamming_window];
            Case::many([], move |_, device| windows.iter().map(|make| make(length, span, dtype, device)).collect())
                .not_differentiable()
        }),
        row("einsum", &[F32, BF16], |draw| {
            let equation = EQUATIONS[draw.rng.usize(..EQUATIONS.len())];
            let sizes = [0; 5].map(|_| draw.rng.usize(1..4));
            let size = |letter| {
                if letter == 'j' && draw.size == Size::Empty { 0 } else { sizes["bijkl".find(letter).unwrap()] }
            };
            let labels = equation.split('-').next().unwrap().split(',');
            let shapes: Vec<Vec<_>> = labels.map(|labels| labels.chars().map(size).collect()).collect();
            Case::new(Vec::from_iter(shapes.iter().map(|shape| draw.tensor(shape))), move |x| {
                Tensor::einsum(equation, x)
            })
            .order(1)
        }),
        row("tensordot", &[F32], |draw| {
            let shape = draw.shape(3..=3);
            let inputs = [draw.tensor(&shape), draw.tensor(&[shape[2], 2, shape[0]])];
            Case::new(inputs, |x| x[0].tensordot(&x[1], [0, -1], [2, 0])).order(0)
        }),
    ]
}

/// Enough to fill several workgroups, in the large size.
fn signals(draw: &mut Draw) -> usize {
    match draw.size {
        Size::Empty => 0,
        Size::Small => draw.rng.usize(1..3),
        Size::Large => draw.rng.usize(9..12),
    }
}

/// A transform of lines of one of `lengths`. Each radix is a shader, so those are few.
fn along_an_axis(
    draw: &mut Draw,
    lengths: &[usize],
    parts: &[usize],
    transform: impl Fn(&Tensor, isize, FftNorm) -> Result<Tensor> + 'static,
) -> Case {
    let (mut shape, axis) = (vec![signals(draw), draw.rng.usize(1..3)], draw.rng.usize(..3));
    shape.insert(axis, lengths[draw.rng.usize(..lengths.len())]);
    let norm = [FftNorm::Backward, FftNorm::Ortho, FftNorm::Forward][draw.rng.usize(..3)];
    Case::new([draw.tensor(&[&shape, parts].concat())], move |x| transform(&x[0], axis as isize, norm))
}

fn framing(draw: &mut Draw) -> (Tensor, StftOptions) {
    let width = [3, 8][draw.rng.usize(..2)];
    (draw.floats(&[width], 0.5..1.0), StftOptions::new(draw.rng.usize(1..=width)).center(draw.rng.bool()))
}
