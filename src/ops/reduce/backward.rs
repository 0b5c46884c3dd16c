//! The gradients of the reductions that are not linear.

use super::fold::{Fold, Reduce};
use super::{Exponentials, Lines, Sweep};
use crate::dtype::{DType, Number};
use crate::error::{Result, error};
use crate::host::{HostArray, HostCall};
use crate::kernel::source;
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{Call, Gradient, Op};

/// The pullback of a hand-written backward op.
pub(crate) fn no_second_derivative() -> Result<Vec<Gradient>> {
    Err(error!(Gradient, "this op has no second derivative; write it with elementwise ops and sums to get one"))
}

/// From `x` and the gradient of the result to the gradient of `x`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ReduceBackward(pub Reduce);

impl ReduceBackward {
    /// The derivative of a line's result by each of its elements.
    fn slopes(&self, line: &[f64]) -> Vec<f64> {
        let (fold, values) = (self.0.fold, line.iter().copied());
        match fold {
            Fold::Max | Fold::Min => {
                let best = fold.extreme(values.clone().map(Number::Float)).1.float();
                let is_best = |x: f64| x == best || x.is_nan();
                let share = 1.0 / values.clone().filter(|&x| is_best(x)).count() as f64;
                values.map(|x| if is_best(x) { share } else { 0.0 }).collect()
            }
            Fold::Prod => {
                let running = |product: &mut f64, x: f64| Some(std::mem::replace(product, *product * x));
                let after: Vec<_> = values.clone().rev().scan(1.0, running).collect();
                values.scan(1.0, running).zip(after.iter().rev()).map(|(before, after)| before * after).collect()
            }
            Fold::LogSumExp => {
                let exponentials = Exponentials::of(values.clone());
                values.map(|x| exponentials.probability(x)).collect()
            }
            _ => {
                let (center, result) = fold.deviation(values.clone(), line.len());
                let slope = match fold.is_root() {
                    false => 2.0,
                    true if result == 0.0 => 0.0,
                    true => 1.0 / result,
                };
                values.map(|x| (x - center) * (slope / fold.divisor(line.len()))).collect()
            }
        }
    }
}

impl Op for ReduceBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, grad, fold) = (&inputs[0], &inputs[1], self.0.fold);
        let y = program.allocate(&outputs[0])?;
        let spreading = |fold, op| Sweep::spreading(source!("reduce/fold.wgsl"), fold, op, &y);
        let sweep = match fold {
            Fold::Max | Fold::Min => {
                Sweep::spreading(source!("reduce/extreme.wgsl"), "ties", "ties", &y).state(DType::U32)
            }
            Fold::Prod => spreading("factors", "prod_backward"),
            Fold::LogSumExp => spreading("exponentials", "logsumexp_backward"),
            _ => spreading(fold.moments(), "deviation_backward"),
        };

        sweep.launch(program, x, &self.0.axes, |kernel| {
            fold.describe(kernel, self.0.length(x.shape())).input("grad", grad)
        })?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, grad) = (&call.inputs[0], &call.inputs[1]);
        let lines = Lines::new(x.shape(), &self.0.axes);
        let gradient = lines.spread(&x.ty, |line| {
            let grad = grad.get(line).float();
            self.slopes(&lines.floats(x, line).collect::<Vec<_>>()).into_iter().map(move |slope| slope * grad)
        });
        Ok(vec![gradient?])
    }

    fn pullback(&self, _: &Call) -> Result<Vec<Gradient>> {
        no_second_derivative()
    }
}
