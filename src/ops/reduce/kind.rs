//! The kinds of reduction, and what their forward and backward ops both know of each.

use std::cmp::Ordering;

use super::mean_and_squares;
use crate::dtype::{DType, Number};
use crate::layout::Shape;
use crate::program::Kernel;

/// What a line is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ReduceKind {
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

impl ReduceKind {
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

    /// The WGSL function that combines two elements of `dtype`, and the value that it ignores, for a reduction that has
    /// one.
    /// It must combine the elements as they are, since a line of one element is then returned unchanged.
    pub fn monoid(self, dtype: DType) -> Option<(&'static str, Number)> {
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

    pub fn seeks_least(self) -> bool {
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

    /// The index and value of the first NaN, or else of the first greatest or least value.
    pub fn extreme(self, values: impl Iterator<Item = Number>) -> (usize, Number) {
        let better = if self.seeks_least() { Ordering::Less } else { Ordering::Greater };
        let wins = |new: Number, old: Number| new.partial_cmp(&old).map_or(!old.float().is_nan(), |is| is == better);
        let best = values.enumerate().reduce(|old, new| if wins(new.1, old.1) { new } else { old });
        best.unwrap_or((0, 0.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reduce {
    pub kind: ReduceKind,
    /// Ascending.
    pub axes: Shape,
    pub keep: bool,
}

impl Reduce {
    /// The same reduction behind a new first axis.
    pub fn shifted(&self) -> Self {
        Self { axes: self.axes.iter().map(|axis| axis + 1).collect(), ..*self }
    }

    pub fn length(&self, shape: &[usize]) -> usize {
        self.axes.iter().map(|&axis| shape[axis]).product()
    }
}
