//! Fourier transforms and windows. A signal's last axis is 1 if it is real, and 2 if it is complex.

use std::f64::consts::TAU;

use super::layout::move_axis;
use super::pad::{filling, pad_or_crop};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::resolve_axis;
use crate::onnx::call::{NodeCall, Operator, one};
use crate::ops::FftNorm;
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("BlackmanWindow", |call| cosine_window(call, &[0.42, -0.5, 0.08])).settings(&[0]),
    one("DFT", dft).settings(&[1, 2]),
    one("HammingWindow", hamming_window).settings(&[0]),
    one("HannWindow", |call| cosine_window(call, &[0.5, -0.5])).settings(&[0]),
    one("STFT", stft).settings(&[1, 2, 3]),
];

fn cosine_window(call: &NodeCall, coefficients: &[f32]) -> Result<Tensor> {
    let length: usize = call.read(0)?;
    let period = if call.or("periodic", true)? { length } else { length.saturating_sub(1) };
    let angles = (call.ramp(length)?.cast(DType::F32)? * (TAU / period as f64))?;
    let term = |(order, &coefficient): (usize, &f32)| (&angles * order)?.cos()? * coefficient;
    Tensor::add_n(&coefficients.iter().enumerate().map(term).collect::<Result<Vec<_>>>()?)?
        .cast(call.or("output_datatype", DType::F32)?)
}

fn hamming_window(call: &NodeCall) -> Result<Tensor> {
    let (alpha, beta) = if call.node.version < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(call, &[call.or("alpha", alpha)?, -call.or("beta", beta)?])
}

/// Transforms the axis before the last.
fn transform(x: &Tensor, is_onesided: bool, is_inverse: bool) -> Result<Tensor> {
    let parts = x.shape()[x.rank() - 1];
    ensure!(parts == 1 || parts == 2 && !is_onesided, Shape, "{} is not a signal that this transform takes", x.ty());
    if is_onesided {
        return x.squeeze(-1)?.rfft(-1, FftNorm::Backward);
    }
    let complex = pad_or_crop(x, &[[0, 2 - parts as i64]], filling(x, 0))?;
    if is_inverse { complex.ifft(-1, FftNorm::Backward) } else { complex.fft(-1, FftNorm::Backward) }
}

fn dft(call: &NodeCall) -> Result<Tensor> {
    let (x, is_onesided, is_inverse) = (call.tensor(0)?, call.or("onesided", false)?, call.or("inverse", false)?);
    let axis = resolve_axis(call.setting("axis", 2)?.unwrap_or(if call.node.version < 20 { 1 } else { -2 }), x.rank())?;
    ensure!(axis + 1 < x.rank(), Argument, "the last axis of {} is not one of the signal's", x.ty());
    let (given, is_from_half) = (x.shape()[axis], is_onesided && is_inverse);
    let length = call.read_optional(1)?.unwrap_or(if is_from_half { 2 * given.saturating_sub(1) } else { given });
    let wanted = if is_from_half { length / 2 + 1 } else { length };
    let x =
        pad_or_crop(&move_axis(&x, axis as isize, -2)?, &[[0, wanted as i64 - given as i64], [0; 2]], filling(&x, 0))?;
    let y = if is_from_half {
        x.irfft(length, -1, FftNorm::Backward)?.unsqueeze(-1)
    } else {
        transform(&x, is_onesided, is_inverse)
    };
    move_axis(&y?, -2, axis as isize)
}

fn stft(call: &NodeCall) -> Result<Tensor> {
    // PyTorch's exporters leave out the last axis of a real signal.
    let (x, hop, window) = (call.tensor(0)?, call.read::<usize>(1)?, call.optional(2)?);
    let x = if x.rank() == 2 { x.unsqueeze(2)? } else { x };
    let &[_, samples, _] = x.shape() else { return Err(error!(Shape, "{} is not a batch of signals", x.ty())) };
    let width = call.read_optional(3)?.or(window.as_ref().map(Tensor::len)).unwrap_or(samples);
    ensure!(hop > 0 && width <= samples, Argument, "{samples} samples have no frames of {width}, {hop} apart");
    let starts = (call.ramp((samples - width) / hop + 1)? * hop)?.unsqueeze(1)?;
    let frames = x.gather(&(starts + call.ramp(width))?, 1)?;
    let frames = window.map_or(Ok(frames.clone()), |window| frames * window.reshape([width, 1]))?;
    transform(&frames, call.or("onesided", true)?, false)
}
