//! The one op behind every reduction.

use std::cmp::{Ordering, Reverse};

use super::backward::ReduceBackward;
use super::{Exponentials, Lines, Sweep, mean_and_squares};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::kernel::source;
use crate::layout::{Shape, TensorType};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Call, Gradient, Op, apply};

/// What a line is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fold {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
    Any,
    All,
    LogSumExp,
    Var { correction: usize },
    Std { correction: usize },
    Norm,
    ArgMax,
    ArgMin,
}

impl Fold {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Prod => "prod",
            Self::Max => "max",
            Self::Min => "min",
            Self::Any => "any",
            Self::All => "all",
            Self::LogSumExp => "logsumexp",
            Self::Var { .. } => "var",
            Self::Std { .. } => "std",
            Self::Norm => "norm",
            Self::ArgMax => "argmax",
            Self::ArgMin => "argmin",
        }
    }

    /// The WGSL function that combines two elements of `dtype`, and the value that it ignores, for a fold that has one.
    fn monoid(self, dtype: DType) -> Option<(&'static str, Number)> {
        let (function, identity) = match self {
            Self::Sum | Self::Mean => ("add", 0.0),
            Self::Prod => ("mul", 1.0),
            Self::Max => ("maximum", f64::NEG_INFINITY),
            Self::Min => ("minimum", f64::INFINITY),
            Self::Any => ("maximum", 0.0),
            Self::All => ("minimum", 1.0),
            _ => return None,
        };
        Some((function, Number::Float(identity).cast(dtype.wide())))
    }

    /// What the sum over a line of `length` is divided by.
    pub fn divisor(self, length: usize) -> f64 {
        match self {
            Self::Mean => length as f64,
            Self::Var { correction } | Self::Std { correction } => length.saturating_sub(correction) as f64,
            _ => 1.0,
        }
    }

    pub fn is_root(self) -> bool {
        matches!(self, Self::Std { .. } | Self::Norm)
    }

    fn seeks_least(self) -> bool {
        matches!(self, Self::Min | Self::ArgMin)
    }

    /// The WGSL fold that gives the moments of `var`, `std` or `norm`.
    pub fn moments(self) -> &'static str {
        if self == Self::Norm { "squares" } else { "moments" }
    }

    /// Adds the parameters that the shaders of reductions and of their gradients read.
    pub fn describe(self, kernel: Kernel, length: usize) -> Kernel {
        kernel
            .param("divisor", self.divisor(length) as f32)
            .param("is_root", u32::from(self.is_root()))
            .param("flip", if self.seeks_least() { u32::MAX } else { 0 })
    }

    /// The centre of a line of `var`, `std` or `norm`, and the result.
    pub fn deviation(self, values: impl Iterator<Item = f64> + Clone, length: usize) -> (f64, f64) {
        let (center, squares) =
            if self == Self::Norm { (0.0, values.fold(0.0, |sum, x| sum + x * x)) } else { mean_and_squares(values) };
        let square = squares / self.divisor(length);
        (center, if self.is_root() { square.sqrt() } else { square })
    }

    /// The place and value of the first NaN, or else of the first greatest or least value.
    pub fn extreme(self, values: impl Iterator<Item = Number>) -> (usize, Number) {
        let better = if self.seeks_least() { Ordering::Less } else { Ordering::Greater };
        let wins = |new: Number, old: Number| new.partial_cmp(&old).map_or(!old.float().is_nan(), |is| is == better);
        let best = values.enumerate().reduce(|old, new| if wins(new.1, old.1) { new } else { old });
        best.unwrap_or((0, 0.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reduce {
    pub fold: Fold,
    /// Ascending.
    pub axes: Shape,
    pub keep: bool,
}

impl Reduce {
    pub fn length(&self, shape: &[usize]) -> usize {
        self.axes.iter().map(|&axis| shape[axis]).product()
    }

    fn result_shape(&self, shape: &[usize], keep: bool) -> Shape {
        let size = |(axis, &size)| if self.axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
        shape.iter().enumerate().filter_map(size).collect()
    }

    fn reduce_line(&self, x: &HostArray, lines: &Lines, line: usize) -> Number {
        let (mut numbers, floats) = (lines.positions(line).map(|at| x.get(at)), lines.floats(x, line));
        match self.fold {
            Fold::Sum if x.dtype().is_integer() => numbers.map(Number::int).sum::<i128>().into(),
            Fold::Prod if x.dtype().is_integer() => numbers.map(Number::int).fold(1, i128::wrapping_mul).into(),
            Fold::Sum | Fold::Mean => (floats.fold(0.0, |sum, x| sum + x) / self.fold.divisor(lines.length())).into(),
            Fold::Prod => floats.product::<f64>().into(),
            Fold::Max | Fold::Min => self.fold.extreme(numbers).1,
            Fold::ArgMax | Fold::ArgMin => (self.fold.extreme(numbers).0 as i128).into(),
            Fold::Any => i128::from(numbers.any(|x| x.int() != 0)).into(),
            Fold::All => i128::from(numbers.all(|x| x.int() != 0)).into(),
            Fold::LogSumExp => match Exponentials::of(floats.clone()) {
                Exponentials { peak, total } if peak.is_finite() => (peak + total.ln()).into(),
                _ => floats.map(f64::exp).sum::<f64>().ln().into(),
            },
            Fold::Var { .. } | Fold::Std { .. } | Fold::Norm => self.fold.deviation(floats, lines.length()).1.into(),
        }
    }
}

impl Op for Reduce {
    fn name(&self) -> &str {
        self.fold.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        match self.fold {
            Fold::Sum | Fold::Prod => x.dtype.require(Domain::Numbers)?,
            Fold::Any | Fold::All => ensure!(x.dtype == DType::Bool, DType, "takes bool, not {}; cast first", x.dtype),
            Fold::Max | Fold::Min | Fold::ArgMax | Fold::ArgMin => {
                x.dtype.require(Domain::Ordered)?;
                let (axes, shape) = (&self.axes, &x.shape);
                ensure!(self.length(shape) > 0, Shape, "axes {axes:?} of shape {shape:?} have no element to choose");
            }
            _ => x.dtype.require(Domain::Floats)?,
        }
        let dtype = if matches!(self.fold, Fold::ArgMax | Fold::ArgMin) { DType::I32 } else { x.dtype };
        Ok(vec![TensorType { dtype, shape: self.result_shape(&x.shape, self.keep) }])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, fold) = (&inputs[0], self.fold);
        let (length, monoid) = (self.length(x.shape()), fold.monoid(x.dtype));
        if length == 1 && monoid.is_some() {
            return Ok(vec![program.reshape(x, &outputs[0].shape)?]);
        }
        let mut axes = self.axes.clone();
        if !matches!(fold, Fold::ArgMax | Fold::ArgMin) {
            // Only a place depends on the order of the axes, so the others walk memory in its own.
            axes.sort_by_key(|&axis| Reverse(x.layout.strides[axis].unsigned_abs()));
        }
        let storing = |fold, op| Sweep::storing(source!("reduce/fold.wgsl"), fold, op);
        let sweep = match fold {
            Fold::Mean => storing("plain", "mean"),
            Fold::LogSumExp => storing("exponentials", "logsumexp"),
            Fold::Var { .. } | Fold::Std { .. } | Fold::Norm => storing(fold.moments(), "deviation"),
            Fold::ArgMax | Fold::ArgMin => {
                Sweep::storing(source!("reduce/extreme.wgsl"), "best", "best").state(DType::U32)
            }
            _ => storing("plain", "plain").state(x.dtype),
        };
        let y = program.allocate(&outputs[0])?;
        sweep.launch(program, x, &axes, |kernel| {
            let kernel = fold.describe(kernel, length).output("y", &y);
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

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, grad) = (&call.inputs[0], call.grad()?);
        let kept = || grad.reshape(self.result_shape(x.shape(), true));
        call.each(|_| match self.fold {
            Fold::Sum => kept()?.broadcast_to(x.shape()),
            Fold::Mean => kept()?.mul(1.0 / self.length(x.shape()) as f64)?.broadcast_to(x.shape()),
            _ => apply(ReduceBackward(self.clone()), &[x, grad]),
        })
    }
}
