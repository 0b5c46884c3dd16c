//! The one op behind `fft`, `ifft`, `rfft` and `irfft`. It is linear, and its adjoint is another form of itself.

use super::transform::FourierTransform;
use super::{lower, reference};
use crate::dtype::Domain;
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply};

impl Op for FourierTransform {
    fn name(&self) -> &str {
        self.name
    }

    fn precision(&self) -> Precision {
        Precision::Full
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, &Self { axis, length, .. }, bins) = (&inputs[0], self, self.bins());
        x.dtype.require(Domain::Floats)?;
        ensure!(length > 0, Shape, "the signal has no samples (axis {axis} of shape {:?})", x.shape);
        let fits = !self.is_inverse || x.shape[axis] == bins;
        ensure!(fits, Shape, "a length of {length} takes {bins} bins along axis {axis}, not shape {:?}", x.shape);
        let [takes_complex, gives_complex] = self.are_complex();
        let mut shape = Shape::from_slice(&x.shape[..x.rank() - usize::from(takes_complex)]);
        shape[axis] = if self.is_inverse { length } else { bins };
        shape.extend(gives_complex.then_some(2));
        Ok(vec![x.with_shape(shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![lower::transform(program, *self, &inputs[0], &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![reference::transform(*self, &call.inputs[0], &call.outputs[0])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(self.adjoint(), &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1, ..*self })
    }
}
