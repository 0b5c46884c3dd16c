//! A kernel sliding along one axis: the sizes that convolution and pooling give.

use std::ops::Range;

use super::PoolOptions;
use super::image::{Band, image_shape};
use crate::error::{Result, ensure};

/// Shaders hold coordinates in 32 bits, with room for a sign.
const MAX_COORDINATE: usize = i32::MAX as usize;

/// Tap `t` of output `o` reads input `o * stride + t * dilation - padding[0]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: [usize; 2],
}

impl Window {
    /// Leaves the axis as it is.
    pub const IDENTITY: Self = Self { size: 1, stride: 1, dilation: 1, padding: [0; 2] };

    /// Refuses a window that the other methods could not use on an axis of `input`.
    pub fn check(self, input: usize) -> Result<()> {
        let Self { size, stride, dilation, padding: [before, after] } = self;
        for (what, value) in [("kernel size", size), ("stride", stride), ("dilation", dilation)] {
            ensure!(value > 0, Argument, "the {what} must be at least 1");
        }
        let padded = input.saturating_add(before).saturating_add(after);
        let span = (size - 1).saturating_mul(dilation).saturating_add(1);
        for (what, value) in [("padded size", padded), ("window", span), ("stride", stride), ("dilation", dilation)] {
            ensure!(value <= MAX_COORDINATE, Limit, "a {what} of {value} is past the limit of {MAX_COORDINATE}");
        }
        Ok(())
    }

    /// From the first tap to the last.
    pub fn span(self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// How many positions the window has on an axis of `input`.
    pub fn count(self, input: usize, ceil_mode: bool) -> Result<usize> {
        self.check(input)?;
        let (padded, span) = (input + self.padding[0] + self.padding[1], self.span());
        let room = padded + if ceil_mode { self.stride - 1 } else { 0 };
        ensure!(span <= room, Shape, "a window of {span} does not fit a size of {input}, padded to {padded}");
        let last = (room - span) / self.stride;
        Ok(last + usize::from(!ceil_mode || last * self.stride < input + self.padding[0]))
    }

    /// The input that a tap of an output reads. It must not be in the padding.
    pub fn input(self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation - self.padding[0]
    }

    /// The taps of `output` that fall within `0..input`.
    pub fn taps(self, output: usize, input: usize) -> Range<usize> {
        self.within(input, output * self.stride, self.dilation, self.size)
    }

    /// Those of `0..outputs` whose `tap` falls within `0..input`.
    pub fn outputs(self, tap: usize, input: usize, outputs: usize) -> Range<usize> {
        self.within(input, tap * self.dilation, self.stride, outputs)
    }

    fn within(self, input: usize, start: usize, step: usize, count: usize) -> Range<usize> {
        let reaching = |padded: usize| padded.saturating_sub(start).div_ceil(step).min(count);
        reaching(self.padding[0])..reaching(self.padding[0] + input)
    }

    pub fn band(self) -> Band {
        let high = self.padding[0] as i64;
        Band { scale: self.stride as i64, unit: 1, low: high + 1 - self.span() as i64, high }
    }
}

/// The windows of a pool over `shape`, and the height and width of its result.
pub(super) fn pool_windows(
    shape: &[usize],
    kernel: [usize; 2],
    options: PoolOptions,
) -> Result<([Window; 2], [usize; 2])> {
    let [.., height, width] = image_shape(shape)?;
    ensure!(height > 0 && width > 0, Shape, "the images of shape {shape:?} are empty");
    let windows = [0, 1].map(|axis| Window {
        size: kernel[axis],
        stride: options.stride.unwrap_or(kernel)[axis],
        dilation: options.dilation[axis],
        padding: [options.padding[axis]; 2],
    });
    let count = |window: Window, input| {
        window.check(input)?;
        let (padding, span) = (window.padding[0], window.span());
        ensure!(padding <= span / 2, Argument, "a padding of {padding} is more than half the window of {span}");
        window.count(input, options.ceil_mode)
    };
    Ok((windows, [count(windows[0], height)?, count(windows[1], width)?]))
}
