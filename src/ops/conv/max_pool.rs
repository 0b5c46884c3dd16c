//! Max pooling, in sliding or adaptive windows.

use std::iter::StepBy;
use std::ops::Range;

use super::band::Band;
#[cfg(feature = "cpu")]
use super::cpu_pool::Maxima;
use super::image::{Extent, Names, each_axis, extent, pixel_at, pixels_in, resized};
use super::pixels::{Bands, ONE_PASS, Reading, extent_words};
use super::window::{Window, adaptive_window};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{Layout, TensorType};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Source, source};

const SHADER: Source = source!("conv/max_pool.wgsl");
/// How many parts of a window one invocation compares in a pass.
const FAN_IN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct MaxPool {
    pub names: Names,
    /// `None` for an adaptive pool.
    pub windows: Option<[Window; 3]>,
    /// The extent of the result.
    pub size: Extent,
}

impl MaxPool {
    /// The `i32` position of each window's winner among all of the elements of `x`, or -1 if it has none.
    pub fn winners(self, x: &Tensor) -> Result<Tensor> {
        apply(MaxPoolWinners(self), &[x])
    }

    /// The pixels of `input` that each window spans.
    fn bands(&self, input: Extent) -> Bands {
        let adaptive = || each_axis(|axis| Band::adaptive(input[axis], self.size[axis]));
        let axes = self.windows.map_or_else(adaptive, |windows| windows.map(Window::band));
        Bands { axes, own: self.size, other: input }
    }

    /// Launches `function`, which stores something of the winner of one window of `x` for each element of `ty`.
    fn search(&self, program: &mut Program, function: &'static str, x: &Operand, ty: &TensorType) -> Result<Operand> {
        let input = extent(x.shape());
        // To the shader, each coordinate of an adaptive window is a tap.
        let windows = self.windows.unwrap_or([Window { stride: 0, ..Window::IDENTITY }; 3]);
        let kernel = self.windows.map(|windows| windows.map(|window| window.size));
        let padded = kernel.filter(|&kernel| pixels_in(kernel) <= ONE_PASS);
        let bands = self.bands(input);
        let clipped = || each_axis(|axis| bands.block()[axis].div_ceil(windows[axis].dilation));
        let reading = Reading::new(ty, padded.unwrap_or_else(clipped));
        // Until the last pass, parts pass on the positions of their winners.
        let pass = |parts: usize| match parts {
            1 => (function, ty.with_shape([1, ty.count()])),
            _ => ("max_pool_winners", TensorType::new(DType::U32, [parts, ty.count()])),
        };

        let (first, winners) = pass(reading.parts());
        let mut out = program.allocate(&winners)?;
        let kernel = reading
            .kernel(SHADER, first, x, input)
            .function("AMONG", &["window"])
            .function("TAPS", &[if padded.is_some() { "padded" } else { "clipped" }])
            .param("window_z", windows[0].words())
            .param("window_y", windows[1].words())
            .param("window_x", windows[2].words())
            .output("out", &out);
        program.launch(if padded.is_some() { kernel } else { bands.describe(kernel)? })?;
        while let parts @ 2.. = out.shape()[0] {
            let (next, winners) = pass(parts.div_ceil(FAN_IN));
            let merged = program.allocate(&winners)?;
            let kernel = Kernel::threads(SHADER, next, merged.count())
                .function("AMONG", &["parts"])
                .constant("FAN_IN", FAN_IN)
                .param("elements", Divisor(ty.count()))
                .param("parts", parts);
            program.launch(kernel.input("source", x).input("winners", &out).output("out", &merged))?;
            out = merged;
        }
        Ok(out.with_layout(Layout::dense(&ty.shape)))
    }

    /// The pixels of `input` that window `at` reads along `axis`.
    fn inputs(&self, axis: usize, at: usize, input: Extent) -> StepBy<Range<usize>> {
        match self.windows {
            Some(windows) => windows[axis].inputs(at, input[axis]),
            None => adaptive_window(at, input[axis], self.size[axis]).step_by(1),
        }
    }

    #[cfg(feature = "cpu")]
    fn on_cpu(&self, CpuCall { cpu, inputs, .. }: &CpuCall) -> Result<Maxima> {
        Maxima::new(cpu, &inputs[0], self.size, |axis, at| self.inputs(axis, at, extent(inputs[0].shape())))
    }

    /// The position in `x` of the winner of window `index`. Dilation can leave a window with padding alone.
    fn winner(&self, x: &HostArray, index: usize) -> Option<usize> {
        let ([plane, at @ ..], input @ [depth, height, width]) = (pixel_at(index, self.size), extent(x.shape()));
        let along = |axis: usize| self.inputs(axis, at[axis], input);
        let rows = along(0).flat_map(|z| along(1).map(move |y| ((plane * depth + z) * height + y) * width));
        let value = |at| x.get(at).float();
        rows.flat_map(|start| along(2).map(move |x| start + x))
            .reduce(|best, at| if value(at) > value(best) || value(at).is_nan() { at } else { best })
    }
}

impl Op for MaxPool {
    fn name(&self) -> &str {
        self.names[0]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Floats)?;
        Ok(vec![resized(&inputs[0], self.size)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![self.search(program, "max_pool", &inputs[0], &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let value = |index| self.winner(x, index).map_or(f64::NEG_INFINITY, |at| x.get(at).float());
        Ok(vec![HostArray::from_fn(&call.outputs[0], value)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        self.on_cpu(&call)?.forward(call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(MaxPoolBackward(*self), &[&call.inputs[0], call.grad()?]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

/// Takes the pool's input and the gradient of its result.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MaxPoolBackward(MaxPool);

impl Op for MaxPoolBackward {
    fn name(&self) -> &str {
        self.0.names[1]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (Self(pool), x, grad) = (self, &inputs[0], &inputs[1]);
        let winners = pool.search(program, "max_pool_winners", x, &grad.ty().with_dtype(DType::U32))?;
        let by_place = pool.bands(extent(x.shape())).reversed();
        let windows = pool.windows.unwrap_or([Window::IDENTITY; 3]);
        let exchanged = each_axis(|axis| windows[axis].exchanged(pool.size[axis]));
        let kernel = windows.map(|window| window.size);
        // A step by taps costs a division, so it has to save many.
        let counts_taps = pool.windows.is_some() && pixels_in(kernel) < pixels_in(by_place.block()) / 4;
        let by_tap = Bands { axes: exchanged.map(|window| window.band().reversed()), other: kernel, ..by_place };
        let bands = if counts_taps { by_tap } else { by_place };
        let reading = Reading::new(&outputs[0], bands.block());
        let kernel = reading
            .kernel(SHADER, "max_pool_backward", grad, pool.size)
            .function("STEP", &[if counts_taps { "tap" } else { "place" }])
            .param("padding", extent_words(windows.map(|window| window.padding[0])))
            .param("steps_z", exchanged[0].steps())
            .param("steps_y", exchanged[1].steps())
            .param("steps_x", exchanged[2].steps())
            .input("winners", &winners);
        Ok(vec![reading.sum(program, bands.describe(kernel)?)?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, grad) = (&call.inputs[0], &call.inputs[1]);
        let mut sums = sums_for(&x.ty)?;
        for index in 0..grad.count() {
            if let Some(at) = self.0.winner(x, index) {
                sums[at] += grad.get(index).float();
            }
        }
        Ok(vec![HostArray::from_fn(&x.ty, |index| sums[index])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        self.0.on_cpu(&call)?.backward(call)
    }

    /// Winners are constant between ties, so only the gradient has a gradient.
    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        // Position -1 is a zero behind the rest.
        let at_winners = || call.grad()?.flatten(0)?.pad([[0, 1]], 0)?.gather(&self.0.winners(&call.inputs[0])?, 0);
        call.each(|input| (input == 1).then(at_winners).transpose())
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        value == Saved::Input(0) && wanted[1]
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct MaxPoolWinners(MaxPool);

impl Op for MaxPoolWinners {
    fn name(&self) -> &str {
        self.0.names[1]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![resized(&inputs[0], self.0.size).with_dtype(DType::I32)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let winners = self.0.search(program, "max_pool_winners", &inputs[0], &outputs[0].with_dtype(DType::U32))?;
        Ok(vec![Operand { dtype: DType::I32, ..winners }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let position = |index| self.0.winner(&call.inputs[0], index).map_or(-1, |at| at as i32);
        Ok(vec![HostArray::from_fn(&call.outputs[0], position)?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let winners = call.again(|input| call.merged(input))?.remove(0);
        Ok(vec![counted_within(&winners, call.shape(0).iter().product())?])
    }
}

/// Positions of winners, counted from the start of the run of `elements` that each is in.
pub(super) fn counted_within(winners: &Tensor, elements: usize) -> Result<Tensor> {
    winners.lt(0)?.select(-1, winners % elements.max(1))
}
