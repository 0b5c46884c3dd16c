//! Late errors for values that an op cannot take, which only the device can see.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::error::Result;
use crate::host::{BadIndex, Flaw, HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::source;

/// Passes its first input on, with a fault if any element of its second is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct CheckFlaws {
    name: &'static str,
    flaw: Flaw,
}

impl Op for CheckFlaws {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[..1].to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let kernel = Kernel::threads(source!("index/check.wgsl"), "check_flaws", inputs[1].count());
        program.launch(kernel.param("flaw", self.flaw as u32).input("is_flawed", &inputs[1]).checks_indices())?;
        Ok(inputs[..1].to_vec())
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let is_flawed = &call.inputs[1];
        if let Some(at) = (0..is_flawed.count()).find(|&at| is_flawed.bits(at) != 0) {
            call.report(BadIndex::Flawed { flaw: self.flaw, at });
        }
        Ok(vec![call.inputs[0].rounded(call.outputs[0].dtype)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        if cpu.dense::<u8>(&inputs[1])?.iter().any(|&flag| flag != 0) {
            Ok(None)
        } else {
            computed([inputs[0].clone()])
        }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(*self, &[call.grad()?, &call.inputs[1]]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(1)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(*self)
    }
}

impl Tensor {
    /// The same elements. If any of `is_flawed`, a `bool` tensor of any shape, is true, reading them, or a result or
    /// gradient that depends on them, is an `Argument` error of the op `name`.
    pub(crate) fn unless(&self, is_flawed: &Tensor, flaw: Flaw, name: &'static str) -> Result<Tensor> {
        apply(CheckFlaws { name, flaw }, &[self, is_flawed])
    }
}
