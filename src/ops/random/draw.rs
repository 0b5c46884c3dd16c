//! The one op behind every draw: from a generator's state to some numbers and its next state.

use super::distribution::{Distribution, snippet};
use super::stream::threefry;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Span, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::Op;

/// Its input is the state, `[seed, counter]`. Each element takes one count.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Draw {
    pub name: &'static str,
    pub distribution: Distribution,
    pub ty: TensorType,
}

impl Op for Draw {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        self.distribution.check(self.ty.dtype)?;
        Ok(vec![self.ty.clone(), inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (state, ty) = (&inputs[0], &self.ty);
        let [seed, counter] = [0, 1].map(|at| program.reshape(&state.slice(0, Span::run(at, 1)), &[]));
        let (function, operands) = self.distribution.function(ty.dtype);
        let values = program.map(function, &[vec![Operand::position(), seed?, counter?], operands].concat(), ty)?;
        let advance = [Operand::position(), state.clone(), Operand::constant(ty.count() as i128, DType::U32)];
        Ok(vec![values, program.map(snippet(&["random_advance"]), &advance, &outputs[1])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let [seed, counter] = [0, 1].map(|at| call.inputs[0].bits(at));
        let sample = self.distribution.sampler(self.ty.dtype);
        let values = HostArray::from_fn(&self.ty, |index| sample(threefry(seed, counter.wrapping_add(index as u64))))?;
        let next = [seed, counter.wrapping_add(self.ty.count() as u64)];
        Ok(vec![values, HostArray::from_bits(&call.outputs[1], |at| next[at])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::draw(&self.distribution, call)
    }
}
