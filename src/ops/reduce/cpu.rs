//! Reductions on the CPU device, with each line made a row.

use std::ops::{Add, Mul};

use super::kind::{Reduce, ReduceKind};
use crate::cpu::math::{exponentials, fold, peak, scale, softmax, squares_about, sum};
use crate::cpu::{Computed, Cpu, CpuArray, CpuCall, Lane, Reader, Scratch, computed, each, vectorized};
use crate::dtype::DType;
use crate::error::Result;

/// Fewer columns cannot fill a vector, so they are made rows.
const LEAST_COLUMNS: usize = 8;

impl ReduceKind {
    /// What turns the extreme that it seeks into the greatest.
    fn sign(self) -> f32 {
        if self.seeks_least() || self == Self::All { -1.0 } else { 1.0 }
    }

    fn of_squares(self, squares: f64, length: usize) -> f64 {
        let square = squares / self.divisor(length);
        if self.is_root() { square.sqrt() } else { square }
    }
}

pub(super) fn forward(reduce: &Reduce, call: CpuCall) -> Computed {
    let (cpu, x, shape) = (call.cpu, &call.inputs[0], &call.outputs[0].shape);
    let (Reduce { kind, axes, .. }, length) = (reduce, reduce.length(x.shape()));
    if x.dtype.is_integer() {
        return of_integers(reduce, call);
    }
    if let (ReduceKind::Sum | ReduceKind::Mean, Some(last)) = (kind, axes.last())
        && let width @ LEAST_COLUMNS.. = x.shape()[last + 1..].iter().product()
        && last - axes[0] < axes.len()
    {
        let sums = cpu.sum_columns(&cpu.floats(x)?, [length, width], kind.divisor(length).recip())?;
        return computed([CpuArray::of_floats(sums, shape)]);
    }
    let results = of_rows(cpu, *kind, &cpu.rows(x, axes)?, length)?;
    computed([match call.outputs[0].dtype {
        DType::I32 => cpu.fill(&call.outputs[0], 1, |first, y| {
            y.iter_mut().zip(&results[first..]).for_each(|(y, &x)| *y = x as i32)
        }),
        _ => cpu.narrowed(&results, shape),
    }?])
}

fn of_rows(cpu: &Cpu, kind: ReduceKind, x: &[f32], length: usize) -> Result<Scratch<f64>> {
    let sums = |of: &(dyn Fn(usize, &[f32]) -> f64 + Sync)| cpu.fold_rows(x, length, f64::add, of);
    let greatest = |a: f64, b: f64| if b > a || b.is_nan() { b } else { a };
    let peaks = || cpu.fold_rows(x, length, greatest, &|_, part| peak(part, kind.sign()).into());
    let finish = |mut results: Scratch<f64>, last: &dyn Fn(usize, f64) -> f64| {
        results.iter_mut().enumerate().for_each(|(row, result)| *result = last(row, *result));
        Ok(results)
    };
    match kind {
        ReduceKind::Sum | ReduceKind::Mean => finish(sums(&|_, part| sum(part))?, &|_, sum| sum / kind.divisor(length)),
        ReduceKind::Prod => cpu.fold_rows(x, length, f64::mul, &|_, part| part.iter().map(|&x| f64::from(x)).product()),
        ReduceKind::Max | ReduceKind::Min | ReduceKind::Any | ReduceKind::All => {
            finish(peaks()?, &|_, peak| peak * f64::from(kind.sign()))
        }
        ReduceKind::ArgMax | ReduceKind::ArgMin => {
            let peaks = peaks()?;
            cpu.each_row([peaks.len(), 1], length, &|row, index| {
                let best = peaks[row] as f32 * kind.sign();
                index[0] = x[row * length..].iter().take_while(|&&x| x != best && !x.is_nan()).count() as f64;
            })
        }
        ReduceKind::LogSumExp => {
            let peaks = peaks()?;
            let totals = sums(&|row, part| exponentials(part, peaks[row] as f32))?;
            finish(peaks, &|row, peak| if peak.is_finite() { peak + totals[row].ln() } else { peak })
        }
        ReduceKind::Var { .. } | ReduceKind::Std { .. } | ReduceKind::Norm => {
            let centers = sums(&|_, part| if kind == ReduceKind::Norm { 0.0 } else { sum(part) })?;
            let squares = sums(&|row, part| squares_about(part, centers[row] / length as f64))?;
            finish(squares, &|_, squares| kind.of_squares(squares, length))
        }
    }
}

fn of_integers(reduce: &Reduce, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (identity, merge): (_, fn(i128, i128) -> i128) = match reduce.kind {
        ReduceKind::Sum => (0, i128::wrapping_add),
        ReduceKind::Prod => (1, i128::wrapping_mul),
        ReduceKind::Max => (i128::MIN, i128::max),
        ReduceKind::Min => (i128::MAX, i128::min),
        _ => return Ok(None),
    };
    let (x, ty, length) = (inputs[0].with_last(&reduce.axes), &outputs[0], reduce.length(inputs[0].shape()));
    let reader = Reader::new(&x, x.shape());
    let y = cpu.each_row([ty.count(), ty.dtype.size()], 4 * length, &|row, y| {
        let mut room = [0; 32];
        let total = (0..length).step_by(room.len()).fold(identity, |total, first| {
            reader.read(row * length + first, &mut room[..32.min(length - first)]).iter().copied().fold(total, merge)
        });
        Lane::write(&[total], ty.dtype, y);
    })?;
    computed([CpuArray::new(y, ty)])
}

pub(super) fn backward(reduce: &Reduce, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
    let (kind, grad) = (reduce.kind, cpu.floats(&inputs[1])?);
    if kind == ReduceKind::Prod {
        return Ok(None);
    }
    computed([cpu.map_lines(&inputs[0], &reduce.axes, &|line, x, y| match kind {
        ReduceKind::Max | ReduceKind::Min => {
            let best = kind.sign() * peak(x, kind.sign());
            let is_best = |x: f32| (x == best) | x.is_nan();
            let ties = vectorized!(fold([x], 0, |[x]| u32::from(is_best(x)), u32::add));
            let (share, rest) = ((f64::from(grad[line]) / f64::from(ties)) as f32, grad[line] * 0.0);
            each(&[x], y, |[x, ..]| if is_best(x) { share } else { rest });
        }
        ReduceKind::LogSumExp => {
            softmax(x, y);
            scale(y, grad[line]);
        }
        _ => {
            let center = if kind == ReduceKind::Norm { 0.0 } else { sum(x) / x.len() as f64 };
            let slope = match kind.of_squares(squares_about(x, center), x.len()) {
                _ if !kind.is_root() => 2.0,
                0.0 => 0.0,
                root => root.recip(),
            };
            let (slope, grad) = (slope / kind.divisor(x.len()), f64::from(grad[line]));
            each(&[x], y, |[x, ..]| ((f64::from(x) - center) * slope * grad) as f32);
        }
    })?])
}
