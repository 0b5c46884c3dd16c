//! What a draw makes of its random bits, in a shader and on the host.

use std::ops::Range;

use super::stream::{below, bound_of_mass, central_mass, surplus};
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, ensure};
use crate::program::Operand;
use crate::tensor::identified_by;
use crate::wgsl::{Name, Snippet, source};

/// A float has 24 random bits, as many as `f32` holds.
pub(super) const FLOAT_STEPS: f64 = (1 << 24) as f64;

#[derive(Debug)]
pub(super) enum Distribution {
    Uniform(Range<f32>),
    /// Cut off `bound` deviations from the mean.
    Normal {
        mean: f32,
        std: f32,
        bound: f64,
    },
    Integers(Range<i128>),
    Bernoulli(f32),
}

identified_by!(Distribution, |distribution| (std::mem::discriminant(distribution), distribution.bits()));

impl Distribution {
    fn bits(&self) -> [i128; 3] {
        let floats = |values: [f64; 3]| values.map(|value| value.to_bits().into());
        match *self {
            Self::Uniform(Range { start, end }) => floats([start.into(), end.into(), 0.0]),
            Self::Normal { mean, std, bound } => floats([mean.into(), std.into(), bound]),
            Self::Integers(Range { start, end }) => [start, end, 0],
            Self::Bernoulli(p) => floats([p.into(), 0.0, 0.0]),
        }
    }

    pub fn check(&self, dtype: DType) -> Result<()> {
        match self {
            Self::Uniform(range) => {
                dtype.require(Domain::Floats)?;
                let [least, most] = values_within(range, dtype);
                let is_valid = (range.end - range.start).is_finite() && range.start < range.end && least <= most;
                ensure!(is_valid, Argument, "{range:?} is not a finite range with a value of {dtype} in it");
            }
            Self::Normal { mean, std, .. } => {
                dtype.require(Domain::Floats)?;
                let is_valid = mean.is_finite() && std.is_finite() && *std >= 0.0;
                ensure!(is_valid, Argument, "needs a finite mean and a finite std of 0 or more, not {mean} and {std}");
            }
            Self::Integers(range) => {
                ensure!(dtype.is_integer(), DType, "gives an integer dtype, not {dtype}");
                let holds = |value: i128| Number::Int(value).cast(dtype).int() == value;
                let is_valid = !range.is_empty() && holds(range.start) && holds(range.end - 1);
                ensure!(is_valid, Argument, "{range:?} is empty, or has values that {dtype} does not");
            }
            Self::Bernoulli(p) => ensure!((0.0..=1.0).contains(p), Argument, "{p} is not a probability"),
        }
        Ok(())
    }

    /// The shader function, and its operands after the position, seed and counter.
    pub fn function(&self, dtype: DType) -> (Snippet, Vec<Operand>) {
        let floats = |values: [f64; 4]| values.map(|value| Operand::constant(value, DType::F32)).to_vec();
        match *self {
            Self::Uniform(ref range) => {
                let [least, most] = values_within(range, dtype);
                let width = range.end - range.start;
                (snippet(&["random_uniform"]), floats([range.start.into(), width.into(), least, most]))
            }
            Self::Normal { mean, std, bound } => {
                (snippet(&["random_normal"]), floats([mean.into(), std.into(), central_mass(bound), bound]))
            }
            Self::Integers(Range { start, end }) => {
                let operands = [start, end - start, surplus((end - start) as u128).into()];
                let operands = operands.map(|value| Operand::constant(value, DType::U64)).to_vec();
                (snippet(&["random_integer", dtype.wide().name()]), operands)
            }
            Self::Bernoulli(p) => (snippet(&["random_bernoulli"]), vec![Operand::constant(threshold(p), DType::U32)]),
        }
    }

    /// The same on the host, from an element's 64 random bits.
    pub fn sampler(&self, dtype: DType) -> Box<dyn Fn(u64) -> Number + Sync> {
        let fraction = |bits: u64| (bits >> 40) as f64 / FLOAT_STEPS;
        match *self {
            Self::Uniform(ref range) => {
                let [least, most] = values_within(range, dtype);
                let (low, high) = (f64::from(range.start), f64::from(range.end));
                Box::new(move |bits| (low + fraction(bits) * (high - low)).clamp(least, most).into())
            }
            Self::Normal { mean, std, bound } => {
                let mass = central_mass(bound);
                // The middle of each step, so that the two sides are alike and neither end is reached.
                let signed = move |bits| 2.0 * fraction(bits) + 1.0 / FLOAT_STEPS - 1.0;
                Box::new(move |bits| (f64::from(mean) + f64::from(std) * bound_of_mass(signed(bits) * mass)).into())
            }
            Self::Integers(Range { start, end }) => {
                Box::new(move |bits| (start + i128::from(below(bits, (end - start) as u128))).into())
            }
            Self::Bernoulli(p) => Box::new(move |bits| i32::from(i128::from(bits >> 33) < threshold(p)).into()),
        }
    }
}

/// How many values of 31 bits count as `true`.
pub(super) fn threshold(p: f32) -> i128 {
    (f64::from(p) * f64::from(1u32 << 31)).round() as i128
}

/// The least and greatest values of a float dtype in `range`.
fn values_within(range: &Range<f32>, dtype: DType) -> [f64; 2] {
    let sign = 1 << (8 * dtype.size() - 1);
    // Ranks count the dtype's values in order, outwards from zero.
    let value = |rank: i64| Number::from_bits(rank.unsigned_abs() | if rank < 0 { sign } else { 0 }, dtype).float();
    let first_from = |bound: f32| {
        let rank = Number::Float(bound.abs().into()).to_bits(dtype) as i64 * if bound < 0.0 { -1 } else { 1 };
        rank + i64::from(value(rank) < bound.into())
    };
    [value(first_from(range.start)), value(first_from(range.end) - 1)]
}

pub(super) fn snippet(function: &[&'static str]) -> Snippet {
    Snippet { function: Name::from_slice(function), source: Some(source!("random/draw.wgsl")) }
}
