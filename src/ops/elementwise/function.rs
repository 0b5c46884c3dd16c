//! The one op behind every row of the elementwise tables.

use std::fmt;

use smallvec::SmallVec;

use super::IntoOperand;
use crate::dtype::Domain;
use crate::error::{Result, Within};
use crate::host::{HostArray, HostCall};
use crate::kernel::Snippet;
use crate::layout::{Shape, TensorType, broadcast_shapes, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{Call, Gradient, Op, Tensor, apply};

/// A scalar function of operands that share a dtype and broadcast together.
pub(super) struct Function {
    /// Also the stem of its WGSL functions: `add` is `add_f32`, `add_i64` and so on.
    pub name: &'static str,
    pub domain: Domain,
    pub float: fn(&[f64]) -> f64,
    /// The result wraps to the dtype afterwards.
    pub int: fn(&[i128]) -> i128,
    /// The gradient of one input, in the shape of the result.
    pub pullback: fn(&Call, usize) -> Result<Tensor>,
}

impl Function {
    pub fn binary(&'static self, a: &Tensor, b: impl IntoOperand) -> Result<Tensor> {
        apply(self, &[a, &b.beside(a, self.name)?])
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Op for &'static Function {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(inputs)?;
        dtype.require(self.domain)?;
        let shape = inputs.iter().try_fold(Shape::new(), |shape, input| broadcast_shapes(&shape, &input.shape))?;
        Ok(vec![TensorType { dtype, shape }])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(Snippet::of(self.name, inputs[0].dtype), inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ty = &call.outputs[0];
        let at = |index| call.inputs.iter().map(move |input| input.get(input.broadcast_index(index, &ty.shape)));
        let result = if call.inputs[0].dtype().is_float() {
            HostArray::from_fn(ty, |index| (self.float)(&at(index).map(|x| x.float()).collect::<SmallVec<[_; 4]>>()))
        } else {
            HostArray::from_fn(ty, |index| (self.int)(&at(index).map(|x| x.int()).collect::<SmallVec<[_; 4]>>()))
        };
        Ok(vec![result?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|input| (self.pullback)(call, input)?.sum_to(call.inputs[input].shape()).within(self.name))
    }
}
