//! The gradients of the reductions that are not linear.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::ops::TensorExt;
use smallvec::smallvec;

use super::kind::{Reduce, ReduceKind};
use super::{Exponentials, LineKernel, Lines};
use crate::dtype::{DType, Number};
use crate::error::{Error, Result, error};
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::{KeepAxes, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Tensor, apply};
use crate::wgsl::source;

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

    /// The same from ordinary ops, in `f32` and with a line in each row.
    fn decomposed(&self, x: &Tensor, grad: &Tensor) -> Result<Tensor> {
        let (axes, length) = (&self.0.axes, self.0.length(x.shape()));
        let order: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
        let mut inverse = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&from, to)| inverse[from] = to);
        let lines = x.cast(DType::F32)?.permute(Vec::from_iter(order.iter().map(|&axis| axis as isize)))?;
        let grad = grad.cast(DType::F32)?.reshape([grad.len(), 1])?;
        let slopes = self.slopes_of_rows(&lines.reshape([grad.len(), length])?)?;
        (slopes * grad)?.reshape(lines.shape())?.permute(inverse)?.cast(x.dtype())
    }

    fn slopes_of_rows(&self, x: &Tensor) -> Result<Tensor> {
        let (kind, [rows, length]) = (self.0.kind, x.dims()?);
        let reduce = Reduce { kind, axes: smallvec![1], keep: true };
        match kind {
            ReduceKind::Prod => products_of_others(x),
            ReduceKind::LogSumExp => x.softmax(1),
            ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => {
                let centered = if kind == ReduceKind::Norm { x.clone() } else { (x - x.mean(KeepAxes(1)))? };
                let slopes = (centered * kind.divisor(length).recip())?;
                if !kind.is_root() {
                    return slopes * 2.0;
                }
                let root = apply(reduce, &[x])?;
                let is_flat = root.eq(0.0)?;
                is_flat.select(0.0, slopes / is_flat.select(1.0, root))
            }
            // The slopes of an extreme are constant between ties.
            _ => apply(Self(reduce), &[&x.stop_gradient()?, &Tensor::ones([rows, 1], x.dtype(), x.device())?]),
        }
    }
}

/// For each element, the product of the rest of its row. A tree of pairs needs no division, so every derivative is
/// right at a zero too.
fn products_of_others(x: &Tensor) -> Result<Tensor> {
    let [rows, length] = x.dims()?;
    if length <= 1 {
        return x.ones_like();
    }
    let pairs = x.pad([[0, 0], [0, length % 2]], 1.0)?.reshape([rows, length.div_ceil(2), 2])?;
    let other_pairs = products_of_others(&(pairs.at(0, 2)? * pairs.at(1, 2))?)?;
    (pairs.flip(2)? * other_pairs.unsqueeze(2))?.flatten(1)?.narrow(..length, 1)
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

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::backward(&self.0, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.through(|inputs| Ok(vec![self.decomposed(&inputs[0], &inputs[1])?]))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(self.0.shifted()))
    }
}
