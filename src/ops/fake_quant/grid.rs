//! The op that rounds to a grid, and its straight-through gradient.

use crate::dtype::{DType, Domain};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::ops::{broadcast_result, each_element};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Name, Snippet, source};

/// Takes `x` and the `f32` ends of its range. The backward form takes a gradient before those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FakeQuant {
    /// One less than the number of levels.
    pub steps: u32,
    pub is_symmetric: bool,
    pub is_backward: bool,
}

impl FakeQuant {
    /// The step, and the least and greatest multiple of it. This is `f32` arithmetic, since other rounding could
    /// choose another level.
    fn grid(self, low: f32, high: f32) -> [f32; 3] {
        let (reach, steps) = (low.abs().max(high.abs()), self.steps as f32);
        let (start, end) = if self.is_symmetric { (-reach, reach) } else { (low, high) };
        let scale = (end - start) / steps;
        if !(low.is_finite() && high.is_finite() && scale.is_finite()) {
            return [f32::NAN; 3];
        }
        if !scale.is_normal() {
            return [0.0; 3];
        }
        let zero = if start == -end { steps / 2.0 } else { -start / scale }.round().clamp(0.0, steps);
        [scale, -zero, steps - zero]
    }
}

impl Op for FakeQuant {
    fn name(&self) -> &str {
        "fake_quant"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Floats)?;
        broadcast_result(inputs[0].dtype, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let function = Name::from_slice(&[if self.is_backward { "fake_quant_backward" } else { "fake_quant" }]);
        let settings = [
            Operand::constant(f64::from(self.steps), DType::F32),
            Operand::constant(i32::from(self.is_symmetric), DType::U32),
        ];
        let snippet = Snippet { function, source: Some(source!("fake_quant/grid.wgsl")) };
        Ok(vec![program.map(snippet, &[inputs, &settings].concat(), &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |operands| {
            let [x, low, high] = [0, 1, 2].map(|at| operands[at + usize::from(self.is_backward)].float() as f32);
            let [scale, least, most] = self.grid(low, high);
            if self.is_backward {
                return if (least * scale..=most * scale).contains(&x) { operands[0] } else { 0.0.into() };
            }
            let level = match f64::from(x / scale) {
                _ if x.is_nan() => f64::NAN,
                exact => (exact + 0.5).floor().max(least.into()).min(most.into()),
            };
            f64::from(level as f32 * scale).into()
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let [x, low, high] = [0, 1, 2].map(|at| &call.inputs[at + usize::from(self.is_backward)]);
        let passed = || apply(Self { is_backward: true, ..*self }, &[call.grad()?, x, low, high]);
        call.each(|input| (input == 0).then(|| passed()?.sum_to(call.inputs[0].shape())).transpose())
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        wanted[0] && matches!(value, Saved::Input(input) if input >= usize::from(self.is_backward))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}
