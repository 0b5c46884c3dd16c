//! The one op behind every reduction.

use std::cmp::Reverse;

use super::backward::ReduceBackward;
use super::kind::{Reduce, ReduceKind};
use super::{Exponentials, LineKernel, Lines};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply};
use crate::wgsl::source;

impl Reduce {
    fn result_shape(&self, shape: &[usize], keep: bool) -> Shape {
        let size = |(axis, &size)| if self.axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
        shape.iter().enumerate().filter_map(size).collect()
    }

    fn reduce_line(&self, x: &HostArray, lines: &Lines, line: usize) -> Number {
        let (mut numbers, floats) = (lines.positions(line).map(|at| x.get(at)), lines.floats(x, line));
        match self.kind {
            ReduceKind::Sum if x.dtype().is_integer() => numbers.map(Number::int).sum::<i128>().into(),
            ReduceKind::Prod if x.dtype().is_integer() => numbers.map(Number::int).fold(1, i128::wrapping_mul).into(),
            ReduceKind::Sum | ReduceKind::Mean => {
                (floats.fold(0.0, |sum, x| sum + x) / self.kind.divisor(lines.length())).into()
            }
            ReduceKind::Prod => floats.product::<f64>().into(),
            ReduceKind::Max | ReduceKind::Min => self.kind.extreme(numbers).1,
            ReduceKind::ArgMax | ReduceKind::ArgMin => (self.kind.extreme(numbers).0 as i128).into(),
            ReduceKind::Any => i128::from(numbers.any(|x| x.int() != 0)).into(),
            ReduceKind::All => i128::from(numbers.all(|x| x.int() != 0)).into(),
            ReduceKind::LogSumExp => match Exponentials::of(floats.clone()) {
                Exponentials { peak, total } if peak.is_finite() => (peak + total.ln()).into(),
                _ => floats.map(f64::exp).sum::<f64>().ln().into(),
            },
            ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => {
                self.kind.deviation(floats, lines.length()).1.into()
            }
        }
    }
}

/// The sums of `x` over `axes`, within the lowering of another op.
pub(crate) fn sum_over(program: &mut Program, x: &Operand, axes: Shape) -> Result<Operand> {
    let sum = Reduce { kind: ReduceKind::Sum, axes, keep: false };
    Ok(sum.lower(program, std::slice::from_ref(x), &sum.infer(&[x.ty()])?)?.remove(0))
}

impl Op for Reduce {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn precision(&self) -> Precision {
        match self.kind {
            ReduceKind::Max | ReduceKind::Min | ReduceKind::ArgMax | ReduceKind::ArgMin => Precision::Widest,
            _ => Precision::Full,
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        match self.kind {
            ReduceKind::Sum | ReduceKind::Prod => x.dtype.require(Domain::Numbers)?,
            ReduceKind::Any | ReduceKind::All => {
                ensure!(x.dtype == DType::Bool, DType, "takes bool, not {}; cast first", x.dtype)
            }
            ReduceKind::Max | ReduceKind::Min | ReduceKind::ArgMax | ReduceKind::ArgMin => {
                x.dtype.require(Domain::Ordered)?;
                let (axes, shape) = (&self.axes, &x.shape);
                ensure!(self.length(shape) > 0, Shape, "axes {axes:?} of shape {shape:?} have no element to choose");
            }
            _ => x.dtype.require(Domain::Floats)?,
        }
        let dtype = if matches!(self.kind, ReduceKind::ArgMax | ReduceKind::ArgMin) { DType::I32 } else { x.dtype };
        Ok(vec![TensorType { dtype, shape: self.result_shape(&x.shape, self.keep) }])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, kind) = (&inputs[0], self.kind);
        let (length, monoid) = (self.length(x.shape()), kind.monoid(x.dtype));
        if length == 1 && monoid.is_some() {
            return Ok(vec![program.reshape(x, &outputs[0].shape)?]);
        }
        let mut axes = self.axes.clone();
        if !matches!(kind, ReduceKind::ArgMax | ReduceKind::ArgMin) {
            // Only an index depends on the order of the axes, so the others walk memory in its own.
            axes.sort_by_key(|&axis| Reverse(x.layout.strides[axis].unsigned_abs()));
        }
        let reduce = |fold, op| LineKernel::reduce(source!("reduce/reductions.wgsl"), fold, op);
        let line_kernel = match kind {
            ReduceKind::Mean => reduce("plain", "mean"),
            ReduceKind::LogSumExp => reduce("exponentials", "logsumexp"),
            ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => reduce(kind.moments(), "deviation"),
            ReduceKind::ArgMax | ReduceKind::ArgMin => {
                LineKernel::reduce(source!("reduce/extreme.wgsl"), "best", "best").state(DType::U32)
            }
            ReduceKind::Sum
            | ReduceKind::Prod
            | ReduceKind::Max
            | ReduceKind::Min
            | ReduceKind::Any
            | ReduceKind::All => reduce("plain", "plain").state(x.dtype),
        };
        let y = program.allocate(&outputs[0])?;
        line_kernel.launch(program, x, &axes, |kernel| {
            let kernel = kind.describe(kernel, length).output("y", &y);
            let Some((combine, identity)) = monoid else { return kernel };
            let bits = identity.to_bits(x.dtype.wide());
            kernel.function("COMBINE", &[combine]).param("identity", [bits as u32, (bits >> 32) as u32, 0, 0])
        })?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let lines = Lines::new(x.shape(), &self.axes);
        Ok(vec![HostArray::from_fn(&call.outputs[0], |line| self.reduce_line(x, &lines, line))?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::forward(self, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, grad) = (&call.inputs[0], call.grad()?);
        let kept = || grad.reshape(self.result_shape(x.shape(), true));
        call.each(|_| match self.kind {
            ReduceKind::Sum => kept()?.broadcast_to(x.shape()),
            ReduceKind::Mean => kept()?.mul(1.0 / self.length(x.shape()) as f64)?.broadcast_to(x.shape()),
            _ => apply(ReduceBackward(self.clone()), &[x, grad]),
        })
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0) && !matches!(self.kind, ReduceKind::Sum | ReduceKind::Mean)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(self.shifted())
    }
}
