//! Cutting signals into overlapping frames, and its adjoint, which adds frames where they overlap.

use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{Shape, TensorType};
use crate::program::{Kernel, LOOP_BUDGET, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// Frame `f` starts at sample `f * hop`. There is at least one, and all lie within the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Framing {
    pub name: &'static str,
    pub samples: usize,
    pub frames: usize,
    pub width: usize,
    pub hop: usize,
}

impl Framing {
    /// The position among the samples of the frames' element `index`.
    fn sample_of(self, index: usize) -> usize {
        let frame = index / self.width;
        frame / self.frames * self.samples + frame % self.frames * self.hop + index % self.width
    }
}

/// From `[.., samples]` to `[.., frames, width]`, as a view.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CutFrames(pub Framing);

impl Op for CutFrames {
    fn name(&self) -> &str {
        self.0.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        Ok(vec![x.with_shape([&x.shape[..x.rank() - 1], &[self.0.frames, self.0.width]].concat())])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (mut layout, last) = (inputs[0].layout.clone(), outputs[0].rank() - 2);
        layout.shape.clone_from(&outputs[0].shape);
        layout.strides.insert(last, layout.strides[last] * self.0.hop as isize);
        Ok(vec![inputs[0].with_layout(layout)])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![HostArray::from_bits(&call.outputs[0], |index| call.inputs[0].bits(self.0.sample_of(index)))?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(OverlapAdd(self.0), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0))
    }
}

/// From `[.., frames, width]` to `[.., samples]`, in `f32`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct OverlapAdd(pub Framing);

impl Op for OverlapAdd {
    fn name(&self) -> &str {
        self.0.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        Ok(vec![x.with_shape(x.shape[..x.rank() - 2].iter().copied().chain([self.0.samples]).collect::<Shape>())])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (Framing { samples, frames, width, hop, .. }, y) = (self.0, program.allocate(&outputs[0])?);
        for done in (0..frames.min(width.div_ceil(hop))).step_by(LOOP_BUDGET) {
            let kernel = Kernel::threads(source!("fourier/frames.wgsl"), "overlap_add", y.count())
                .param("samples", Divisor(samples))
                .param("hop", Divisor(hop))
                .param("frames", frames)
                .param("width", width)
                .param("done", done)
                .param("run", LOOP_BUDGET);
            program.launch(kernel.input("x", &inputs[0]).output("y", &y))?;
        }
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, mut sums) = (&call.inputs[0], sums_for(&call.outputs[0])?);
        (0..x.count()).for_each(|index| sums[self.0.sample_of(index)] += x.get(index).float());
        Ok(vec![HostArray::from_fn(&call.outputs[0], |index| sums[index])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(CutFrames(self.0), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0))
    }
}
