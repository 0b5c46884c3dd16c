//! Convolutions. One ties an input, a weight and an output together, and each of the three is linear in the other two,
//! so the convolution, its transpose and their gradients are one op.

use super::geometry::{Geometry, Role};
use super::image::floats;
use super::patches::convolve;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::Domain;
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply, apply_all};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Convolution {
    pub name: &'static str,
    pub geometry: Geometry,
    pub result: Role,
    /// The name of its gradients, and of theirs.
    pub backward: &'static str,
}

impl Op for Convolution {
    fn name(&self) -> &str {
        self.name
    }

    fn precision(&self) -> Precision {
        Precision::Narrow { inputs: 2 }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(inputs)?;
        dtype.require(Domain::Floats)?;
        Ok(vec![TensorType::new(dtype, self.geometry.shape(self.result))])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![convolve(program, &self.geometry, self.result, inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (left, right, ty) = (floats(&call.inputs[0])?, floats(&call.inputs[1])?, &call.outputs[0]);
        let (mut sums, stride) = (sums_for(ty)?, self.geometry.windows[2].stride);
        if !(left.is_empty() || right.is_empty() || sums.is_empty()) {
            self.geometry.for_each_row(|x, w, y, count| match self.result {
                Role::Output => (0..count).for_each(|at| sums[y + at] += left[w] * right[x + at * stride]),
                Role::Input => (0..count).for_each(|at| sums[x + at * stride] += left[w] * right[y + at]),
                Role::Weight => sums[w] += (0..count).map(|at| left[y + at] * right[x + at * stride]).sum::<f64>(),
            });
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu_convolve::convolve(self.geometry, self.result, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (sources, grad) = (self.result.sources(), call.grad()?);
        let tensor = |role| sources.iter().position(|&source| source == role).map_or(grad, |at| &call.inputs[at]);
        call.each(|input| {
            let result = sources[input];
            apply(Convolution { name: self.backward, result, ..*self }, &result.sources().map(tensor))
        })
    }

    /// Each factor is read only for the gradient of the other.
    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        matches!(value, Saved::Input(input) if wanted[1 - input])
    }

    /// Samples that share a weight are more images. Otherwise each is a set of groups of its own.
    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (sources, mut geometry) = (self.result.sources(), self.geometry);
        let grow = |size: &mut usize| *size = size.saturating_mul(call.size);
        if sources[0] == Role::Weight && !call.is_batched[0] {
            [&mut geometry.input[0], &mut geometry.output[0]].into_iter().for_each(grow);
            return apply_all(Self { geometry, ..*self }, &[call.inputs[0], &call.merged(1)?]);
        }
        if call.size == 0 {
            return call.in_a_loop();
        }
        [&mut geometry.input[1], &mut geometry.output[1], &mut geometry.weight[0], &mut geometry.groups]
            .into_iter()
            .for_each(grow);
        let swapped = |role, x: Tensor| if role == Role::Weight { Ok(x) } else { x.transpose(0, 1) };
        let grouped =
            |input: usize| swapped(sources[input], call.whole(input)?)?.reshape(geometry.shape(sources[input]));
        let y = call.with(Self { geometry, ..*self }, grouped)?.remove(0);
        let mut shape = self.geometry.shape(self.result);
        shape.insert(1, call.size);
        let y = if self.result == Role::Weight { y } else { y.reshape(shape)? };
        Ok(vec![swapped(self.result, y)?])
    }
}
