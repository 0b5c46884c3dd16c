//! The attributes that convolutions and pools share.

use crate::error::{Result, ensure, error};
use crate::onnx::call::NodeCall;

/// How a window slides along one axis. Sizes are below 2^31, so a product of two fits.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub size: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pads: [i64; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AutoPad {
    Given,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub fn of(call: &NodeCall) -> Result<Self> {
        use AutoPad::{Given, SameLower, SameUpper, Valid};
        let choices =
            [("NOTSET", Given), ("", Given), ("VALID", Valid), ("SAME_UPPER", SameUpper), ("SAME_LOWER", SameLower)];
        call.choice("auto_pad", &choices)
    }

    pub fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// An odd pixel goes last only for `SAME_UPPER`.
    pub fn split(self, total: i64) -> [i64; 2] {
        let half = total.div_euclid(2);
        if self == Self::SameUpper { [half, total - half] } else { [total - half, half] }
    }
}

/// An attribute with `count` sizes, each `default` if it is absent.
pub(super) fn sizes(call: &NodeCall, name: &str, count: usize, default: usize) -> Result<Vec<i64>> {
    let sizes = call.attribute(name)?.filter(|sizes: &Vec<usize>| !sizes.is_empty()).unwrap_or(vec![default; count]);
    ensure!(sizes.len() == count, Argument, "{name} must have {count} sizes, and has {}", sizes.len());
    Ok(sizes.into_iter().map(|size| size as i64).collect())
}

impl Slide {
    /// One for each of an image's `extent`, with the pads as they are written.
    pub fn as_given(call: &NodeCall, extent: &[usize], kernel: &[usize]) -> Result<Vec<Self>> {
        let count = extent.len();
        ensure!(kernel.len() == count && count > 0, Shape, "a window of {kernel:?} does not fit images of {extent:?}");
        let (strides, dilations) = (sizes(call, "strides", count, 1)?, sizes(call, "dilations", count, 1)?);
        let pads =
            if AutoPad::of(call)? == AutoPad::Given { sizes(call, "pads", 2 * count, 0)? } else { vec![0; 2 * count] };
        let slide = |at: usize| {
            let (size, kernel, stride, dilation) = (extent[at] as i64, kernel[at] as i64, strides[at], dilations[at]);
            ensure!(kernel.min(stride).min(dilation) > 0, Argument, "a kernel, stride or dilation is 0");
            let slide = Self { size, kernel, stride, dilation, pads: [pads[at], pads[count + at]] };
            ensure!(slide.span() <= i32::MAX.into(), Limit, "the window spans {} pixels", slide.span());
            Ok(slide)
        };
        (0..count).map(slide).collect()
    }

    /// One for each axis of `shape` after the channels, with the pads that `auto_pad` asks for.
    pub fn over(call: &NodeCall, shape: &[usize], kernel: &[usize]) -> Result<Vec<Self>> {
        let (mut slides, auto_pad) = (Self::as_given(call, extent(shape)?, kernel)?, AutoPad::of(call)?);
        for slide in slides.iter_mut().filter(|_| auto_pad.is_same()) {
            let places = (slide.size + slide.stride - 1) / slide.stride;
            slide.pads = auto_pad.split((slide.reach(places) - slide.size).max(0));
        }
        Ok(slides)
    }

    pub fn span(self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How many pixels the window covers in so many places.
    pub fn reach(self, places: i64) -> i64 {
        (places - 1) * self.stride + self.span()
    }

    /// How many places the window takes. Rounding up adds none that starts in the last padding.
    pub fn places(self, rounds_up: bool) -> Result<i64> {
        let Self { size, stride, pads: [before, after], .. } = self;
        let room = size + before + after - self.span() + if rounds_up { stride - 1 } else { 0 };
        ensure!(room >= 0, Shape, "a window of {} pixels does not fit an axis of {size}", self.span());
        let places = room / stride + 1;
        Ok(places - i64::from(rounds_up && places > 1 && (places - 1) * stride >= size + before))
    }
}

/// The sizes after the batch and the channels.
pub(super) fn extent(shape: &[usize]) -> Result<&[usize]> {
    shape
        .get(2..)
        .filter(|extent| !extent.is_empty())
        .ok_or_else(|| error!(Shape, "{shape:?} has no axis after the channels"))
}

/// A size from each slide, for an op of `N` axes: those that are missing come first, and have `default`.
pub(super) fn each<const N: usize>(slides: &[Slide], default: usize, size: impl Fn(&Slide) -> i64) -> [usize; N] {
    std::array::from_fn(|at| (at + slides.len()).checked_sub(N).map_or(default, |at| size(&slides[at]).max(0) as usize))
}

/// The [`ConvOptions`](crate::ConvOptions) or [`Conv3dOptions`](crate::Conv3dOptions) of some slides.
macro_rules! conv_options {
    ($options:ty, $axes:literal, $slides:expr, $groups:expr) => {{
        use $crate::onnx::operators::window::each;
        let [before, after] = [0, 1].map(|side| each::<$axes>($slides, 0, |slide| slide.pads[side]));
        <$options>::default()
            .stride(each::<$axes>($slides, 1, |slide| slide.stride))
            .dilation(each::<$axes>($slides, 1, |slide| slide.dilation))
            .padding(std::array::from_fn::<_, $axes, _>(|at| [before[at], after[at]]))
            .groups($groups)
    }};
}

pub(super) use conv_options;
