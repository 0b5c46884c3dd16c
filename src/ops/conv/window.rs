//! A kernel sliding along one axis: the sizes that convolution and pooling give.

use std::iter::StepBy;
use std::ops::Range;

use super::band::Band;
use super::image::{Extent, checked_extent, each_axis};
use super::{Conv3dOptions, Pool3dOptions};
use crate::error::{Result, ensure};
use crate::wgsl::Divisor;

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

    /// The windows of a convolution.
    pub fn of_kernel(kernel: Extent, options: Conv3dOptions) -> [Self; 3] {
        let Conv3dOptions { stride, padding, dilation, .. } = options;
        each_axis(|at| Self { size: kernel[at], stride: stride[at], dilation: dilation[at], padding: padding[at] })
    }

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

    /// The inputs that those taps read.
    pub fn inputs(self, output: usize, input: usize) -> StepBy<Range<usize>> {
        let taps = self.taps(output, input);
        let ends =
            if taps.is_empty() { 0..0 } else { self.input(output, taps.start)..self.input(output, taps.end - 1) + 1 };
        ends.step_by(self.dilation)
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

    /// The window whose outputs are these taps, and whose taps are these `outputs`. It reads the same inputs.
    pub fn exchanged(self, outputs: usize) -> Self {
        Self { size: outputs, stride: self.dilation, dilation: self.stride, ..self }
    }

    /// As shaders take it.
    pub fn words(self) -> [u32; 4] {
        [self.stride, self.size, self.padding[0], self.dilation].map(|n| n as u32)
    }

    /// What `other_index` of `shaders/conv/pixels.wgsl` takes to find the tap from an output.
    pub fn steps(self) -> [u32; 4] {
        Divisor(self.dilation).with_stride(self.stride as isize)
    }
}

/// The windows of a pool over a `shape` that must have this `rank`, and the extent of its result.
pub(super) fn pool_windows(
    shape: &[usize],
    rank: usize,
    kernel: Extent,
    options: Pool3dOptions,
) -> Result<([Window; 3], Extent)> {
    let input = checked_extent(shape, rank)?;
    let windows = each_axis(|axis| Window {
        size: kernel[axis],
        stride: options.stride.unwrap_or(kernel)[axis],
        dilation: options.dilation[axis],
        padding: [options.padding[axis]; 2],
    });
    let count = |axis: usize| {
        let window = windows[axis];
        window.check(input[axis])?;
        let (padding, span) = (window.padding[0], window.span());
        ensure!(padding <= span / 2, Argument, "a padding of {padding} is more than half the window of {span}");
        window.count(input[axis], options.ceil_mode)
    };
    Ok((windows, [count(0)?, count(1)?, count(2)?]))
}

/// The inputs of output `at` of an adaptive pool, which covers an axis of `input` with `output` windows.
pub(super) fn adaptive_window(at: usize, input: usize, output: usize) -> Range<usize> {
    let [at, input, output] = [at, input, output].map(|n| n as u64);
    (at * input / output) as usize..((at + 1) * input).div_ceil(output) as usize
}
