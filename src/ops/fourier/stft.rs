//! The short-time Fourier transform and its inverse.

use super::frames::{CutFrames, Framing, OverlapAdd};
use super::transform::FftNorm;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::host::Flaw;
use crate::layout::same_dtype;
use crate::ops::PadMode;
use crate::tensor::{Tensor, apply};

/// Below this sum of squared weights, a sample would be mostly rounding error. It is PyTorch's bound.
const LEAST_WEIGHT: f32 = 1e-11;

/// Where the frames of [`Tensor::stft`] and [`Tensor::istft`] lie. A plain hop converts into these.
///
/// ```
/// # use wspore::{Device, StftOptions, Tensor};
/// let device = Device::auto()?;
/// let (x, window) = (Tensor::full([32], 1f32, &device)?, Tensor::full([8], 1f32, &device)?);
/// assert_eq!(x.stft(&window, 4)?.shape(), [5, 9, 2]);
/// assert_eq!(x.stft(&window, StftOptions::new(4).center(false))?.shape(), [5, 7, 2]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct StftOptions {
    hop: usize,
    center: bool,
}

impl StftOptions {
    /// Frames that start `hop` samples apart.
    pub fn new(hop: usize) -> Self {
        Self { hop, center: true }
    }

    /// Whether frame `f` has its middle at sample `f * hop`, rather than its start. Half a window of samples is then
    /// reflected at each end. The default is `true`.
    pub fn center(self, center: bool) -> Self {
        Self { center, ..self }
    }

    /// The window's width, and the samples that centring adds at each end.
    fn width_and_margin(self, window: &Tensor) -> Result<[usize; 2]> {
        ensure!(self.hop > 0, Argument, "the hop must be at least 1");
        let &[width @ (1..)] = window.shape() else {
            return Err(error!(Shape, "the window must be a vector of weights, not of shape {:?}", window.shape()));
        };
        Ok([width, if self.center { width / 2 } else { 0 }])
    }
}

impl From<usize> for StftOptions {
    fn from(hop: usize) -> Self {
        Self::new(hop)
    }
}

/// Runs `body` on both in `f32`, and rounds its result once.
fn in_f32(x: &Tensor, window: &Tensor, body: impl FnOnce(Tensor, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (x, window) = (x.autocast_to(DType::F32)?, window.autocast_to(DType::F32)?);
    let dtype = same_dtype(&[x.ty().clone(), window.ty().clone()])?;
    dtype.require(Domain::Floats)?;
    body(x.cast(DType::F32)?, window.cast(DType::F32)?)?.cast(dtype)
}

impl Tensor {
    /// The short-time Fourier transform: [`Tensor::rfft`] of each frame times `window`. It takes `[.., samples]`, and
    /// gives `[.., width / 2 + 1, frames, 2]`, where `width` is the window's length.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the window is a vector and the samples fill a frame,
    /// [`Argument`](crate::ErrorKind::Argument) if the hop is 0, and [`DType`](crate::ErrorKind::DType) unless both
    /// have the same float dtype.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor, WindowSpan};
    /// let device = Device::auto()?;
    /// let second = Tensor::zeros([16_000], DType::F32, &device)?;
    /// let window = Tensor::hann_window(400, WindowSpan::Periodic, DType::F32, &device)?;
    /// let power = second.stft(&window, 160)?.square()?.sum(-1)?;
    /// assert_eq!(power.shape(), [201, 101]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn stft(&self, window: &Tensor, options: impl Into<StftOptions>) -> Result<Tensor> {
        named("stft", || short_time(self, window, options.into()))
    }

    /// The inverse of [`Tensor::stft`], by weighted overlap-add. For spectra that no signal has, it is the best
    /// fit. The result has `length` samples, with zeros past the last frame. Without one, it has those that the
    /// frames cover, less the ends that centring added.
    ///
    /// # Errors
    /// As [`Tensor::stft`], and [`Shape`](crate::ErrorKind::Shape) unless the shape is
    /// `[.., width / 2 + 1, frames, 2]`. When the result is read, [`Argument`](crate::ErrorKind::Argument) if no window
    /// weighs one of its samples, that is, if their squares there sum to less than 1e-11.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor, WindowSpan};
    /// let device = Device::auto()?;
    /// let x = Tensor::arange(0f32, 9.0, 1.0, &device)?;
    /// let window = Tensor::hann_window(4, WindowSpan::Periodic, DType::F32, &device)?;
    /// let back = x.stft(&window, 2)?.istft(&window, Some(9), 2)?;
    /// assert!((back - &x)?.abs()?.max(..)?.item::<f32>()? < 1e-5);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn istft(&self, window: &Tensor, length: Option<usize>, options: impl Into<StftOptions>) -> Result<Tensor> {
        named("istft", || inverse_short_time(self, window, options.into(), length))
    }
}

/// `x` with zeros or reflections around its last axis.
fn pad_samples(x: &Tensor, widths: [usize; 2], mode: PadMode) -> Result<Tensor> {
    x.pad([vec![[0; 2]; x.rank() - 1], vec![widths]].concat(), mode)
}

fn short_time(x: &Tensor, window: &Tensor, options: StftOptions) -> Result<Tensor> {
    let [width, margin] = options.width_and_margin(window)?;
    let Some(samples) = x.shape().last().map(|own| own + 2 * margin).filter(|&samples| samples >= width) else {
        return Err(error!(Shape, "the last axis of shape {:?} does not fill a window of {width}", x.shape()));
    };
    let hop = options.hop.min(samples);
    let framing = Framing { name: "stft", samples, frames: (samples - width) / hop + 1, width, hop };
    in_f32(x, window, |x, window| {
        let frames = apply(CutFrames(framing), &[&pad_samples(&x, [margin; 2], PadMode::Reflect)?])?;
        frames.mul(&window)?.rfft(-1, FftNorm::Backward)?.transpose(-3, -2)
    })
}

fn inverse_short_time(x: &Tensor, window: &Tensor, options: StftOptions, length: Option<usize>) -> Result<Tensor> {
    let [width, margin] = options.width_and_margin(window)?;
    let bins = width / 2 + 1;
    let frames = match *x.shape() {
        [.., given, frames @ (1..), 2] if given == bins => frames,
        ref shape => return Err(error!(Shape, "a window of {width} takes [.., {bins}, frames, 2], not {shape:?}")),
    };
    let hop = if frames == 1 { 1 } else { options.hop };
    let samples = (frames - 1).saturating_mul(hop).saturating_add(width);
    let framing = Framing { name: "istft", samples, frames, width, hop };
    let length = length.unwrap_or(samples - 2 * margin);
    let covered = length.min(samples - margin);
    let joined = |frames: Tensor| apply(OverlapAdd(framing), &[&frames])?.narrow(margin..margin + covered, -1);
    in_f32(x, window, |x, window| {
        let sums = joined(x.transpose(-3, -2)?.irfft(width, -1, FftNorm::Backward)?.mul(&window)?)?;
        let weights = joined(window.square()?.broadcast_to([frames, width])?)?;
        let weights = weights.unless(&weights.lt(LEAST_WEIGHT)?, Flaw::Unweighted, "istft")?;
        pad_samples(&sums.div(&weights)?, [0, length - covered], 0f32.into())
    })
}
