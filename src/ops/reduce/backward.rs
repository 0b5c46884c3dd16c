//! The gradients of the reductions that are not linear.

use super::kind::{Reduce, ReduceKind};
use super::{Exponentials, LineKernel, Lines};
use crate::dtype::{DType, Number};
use crate::error::{Error, Result, error};
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{Call, Gradient, Op};
use crate::wgsl::source;

/// The pullback of a hand-written backward op.
pub(crate) fn no_second_derivative() -> Result<Vec<Gradient>> {
    Err(error!(Gradient, "this op has no second derivative; write it with elementwise ops and sums to get one"))
}

/// From `x` and the gradient of the result to the gradient of `x`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ReduceBackward(pub Reduce);

impl ReduceBackward {
    /// The derivative of a line's result by each of its elements.
    fn slopes(&self, values: impl DoubleEndedIterator<Item = f64> + Clone, length: usize) -> Result<Vec<f64>> {
        let kind = self.0.kind;
        match kind {
            ReduceKind::Max | ReduceKind::Min => {
                let best = kind.extreme(values.clone().map(Number::Float)).1.float();
                let is_best = |x: f64| x == best || x.is_nan();
                let weight = 1.0 / values.clone().filter(|&x| is_best(x)).count() as f64;
                try_collect(values.map(|x| if is_best(x) { weight } else { 0.0 }))
            }
            ReduceKind::Prod => {
                let running = |product: &mut f64, x: f64| Some(std::mem::replace(product, *product * x));
                let after = try_collect(values.clone().rev().scan(1.0, running))?;
                try_collect(values.scan(1.0, running).zip(after.iter().rev()).map(|(before, after)| before * after))
            }
            ReduceKind::LogSumExp => {
                let exponentials = Exponentials::of(values.clone());
                try_collect(values.map(|x| exponentials.probability(x)))
            }
            ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => {
                let (center, result) = kind.deviation(values.clone(), length);
                let slope = match kind.is_root() {
                    false => 2.0,
                    true if result == 0.0 => 0.0,
                    true => 1.0 / result,
                };
                try_collect(values.map(|x| (x - center) * (slope / kind.divisor(length))))
            }
            ReduceKind::Sum
            | ReduceKind::Mean
            | ReduceKind::Any
            | ReduceKind::All
            | ReduceKind::ArgMax
            | ReduceKind::ArgMin => Err(no_rule()),
        }
    }
}

/// Sums and means need no kernel, and the other kinds give no floats.
fn no_rule() -> Error {
    error!(Gradient, "this reduction has no backward kernel")
}

impl Op for ReduceBackward {
    fn name(&self) -> &str {
        self.0.kind.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, grad, kind) = (&inputs[0], &inputs[1], self.0.kind);
        let y = program.allocate(&outputs[0])?;
        let reduce_then_map = |fold, op| LineKernel::reduce_then_map(source!("reduce/reductions.wgsl"), fold, op, &y);
        let line_kernel = match kind {
            ReduceKind::Max | ReduceKind::Min => {
                LineKernel::reduce_then_map(source!("reduce/extreme.wgsl"), "ties", "ties", &y).state(DType::U32)
            }
            ReduceKind::Prod => reduce_then_map("factors", "prod_backward"),
            ReduceKind::LogSumExp => reduce_then_map("exponentials", "logsumexp_backward"),
            ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => {
                reduce_then_map(kind.moments(), "deviation_backward")
            }
            ReduceKind::Sum
            | ReduceKind::Mean
            | ReduceKind::Any
            | ReduceKind::All
            | ReduceKind::ArgMax
            | ReduceKind::ArgMin => return Err(no_rule()),
        };

        line_kernel.launch(program, x, &self.0.axes, |kernel| {
            kind.describe(kernel, self.0.length(x.shape())).input("grad", grad)
        })?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, grad) = (&call.inputs[0], &call.inputs[1]);
        let lines = Lines::new(x.shape(), &self.0.axes);
        let gradient = lines.try_spread(&x.ty, |line| {
            let grad = grad.get(line).float();
            Ok(self.slopes(lines.floats(x, line), lines.length())?.into_iter().map(move |slope| slope * grad))
        });
        Ok(vec![gradient?])
    }

    fn pullback(&self, _: &Call) -> Result<Vec<Gradient>> {
        no_second_derivative()
    }
}
