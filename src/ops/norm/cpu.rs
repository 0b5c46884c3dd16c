//! The norms on the CPU device. The elements that share a mean are made a row, which is a run for each of its channels.

use super::normalize::{Kind, Normalize, StatisticsLayout};
use crate::cpu::math::{squares_about, sum, total};
use crate::cpu::{Computed, Contiguous, Cpu, CpuArray, CpuCall, Scratch, computed, vectorized};
use crate::error::Result;

struct NormRows {
    norm: Normalize,
    grid: StatisticsLayout,
    count: usize,
    length: usize,
    /// The samples that have rows of their own.
    samples: usize,
}

impl NormRows {
    fn new(norm: Normalize, inputs: &[CpuArray]) -> Self {
        let grid = norm.grid(inputs[0].shape(), inputs[1].shape());
        let length = norm.statistic_axes().iter().map(|&axis| grid[axis]).product();
        let count = inputs[0].count() / length;
        Self { norm, grid, count, length, samples: count / grid[0] / grid[2] }
    }

    fn of(&self, cpu: &Cpu, x: &CpuArray) -> Result<Contiguous<f32>> {
        cpu.rows(&cpu.reshape(x, &self.grid)?, self.norm.statistic_axes())
    }

    fn image(&self, cpu: &Cpu, rows: Scratch<f32>, shape: &[usize]) -> Result<CpuArray> {
        cpu.reshape(&CpuArray::of_lines(rows, &self.grid, self.norm.statistic_axes()), shape)
    }

    fn row<'a>(&self, all: &'a [f32], row: usize) -> &'a [f32] {
        &all[row * self.length..][..self.length]
    }

    /// The values that a column has for the channels of `row`.
    fn channels<'a>(&self, column: &'a [f32], row: usize) -> &'a [f32] {
        let [_, _, groups, channels, _] = self.grid;
        &column[(row / groups / self.samples * groups + row % groups) * channels % column.len()..][..channels]
    }

    /// The function that normalizes an element of a row with these statistics, and its slope.
    fn standard(&self, mean: f64, variance: f64) -> (impl Fn(f32) -> f64 + Copy, f64) {
        let slope = self.norm.deviation(variance).recip();
        (move |x| (f64::from(x) - mean) * slope, slope)
    }
}

/// Fills a row from the same elements of two others, and from their channels' values in two columns.
#[inline(always)]
fn map_row(y: &mut [f32], [a, b]: [&[f32]; 2], [c, d]: [&[f32]; 2], map: impl Fn([f32; 4]) -> f32) {
    let run = y.len() / c.len();
    if run == 1 {
        return crate::cpu::each(&[a, b, c, d], y, map);
    }
    for ((y, (a, b)), (&c, &d)) in y.chunks_mut(run).zip(a.chunks(run).zip(b.chunks(run))).zip(c.iter().zip(d)) {
        crate::cpu::each(&[a, b], y, |[a, b, ..]| map([a, b, c, d]));
    }
}

pub(super) fn forward(norm: Normalize, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let rows = NormRows::new(norm, inputs);
    let (x, columns) =
        (rows.of(cpu, &inputs[0])?, inputs[1..].iter().map(|x| cpu.floats(x)).collect::<Result<Vec<_>>>()?);
    let statistics =
        cpu.each_row::<f64>([rows.count, 2], if norm.kind == Kind::Given { 1 } else { rows.length }, &|row, found| {
            let (x, length) = (rows.row(&x, row), rows.length as f64);
            if let [_, _, mean, variance] = &columns[..] {
                return found.copy_from_slice(&[mean, variance].map(|given| given[row % given.len()].into()));
            }
            found[0] = if norm.is_centered() { sum(x) / length } else { 0.0 };
            found[1] = squares_about(x, found[0]) / length;
        })?;
    let y = cpu.each_row([rows.count, rows.length], rows.length, &|row, y| {
        let (x, (z, _)) = (rows.row(&x, row), rows.standard(statistics[2 * row], statistics[2 * row + 1]));
        let (affine, has_bias) =
            ([0, 1.min(columns.len() - 1)].map(|at| rows.channels(&columns[at], row)), columns.len() > 1);
        vectorized!(
            map_row(y, [x, x], affine, |[x, _, scale, bias]| z(x) as f32 * scale + if has_bias { bias } else { 0.0 })
        );
    })?;
    let found = outputs[1..].iter().zip(0..).map(|(ty, k)| {
        cpu.fill(ty, 1, |first, y| y.iter_mut().zip(first..).for_each(|(y, row)| *y = statistics[2 * row + k] as f32))
    });
    [rows.image(cpu, y, &outputs[0].shape)].into_iter().chain(found).collect::<Result<_>>().map(Some)
}

pub(super) fn backward(norm: Normalize, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let rows = NormRows::new(norm, inputs);
    let (x, grad, [_, _, groups, channels, _]) = (rows.of(cpu, &inputs[0])?, rows.of(cpu, &inputs[4])?, rows.grid);
    let (scale, mean, variance) = (cpu.floats(&inputs[1])?, cpu.floats(&inputs[2])?, cpu.floats(&inputs[3])?);
    let standard = |row: usize| rows.standard(mean[row % mean.len()].into(), variance[row % variance.len()].into());
    // What each channel of each row adds to the gradient of the scale, or else of the bias.
    let shares = |of_scale: bool| {
        cpu.each_row([rows.count, channels], rows.length, &|row, y| {
            let (x, grad, z, run) = (rows.row(&x, row), rows.row(&grad, row), standard(row).0, rows.length / channels);
            let term = |x, grad| f64::from(grad) * if of_scale { z(x) } else { 1.0 };
            vectorized!(match run {
                1 => crate::cpu::each(&[x, grad], y, |[x, grad, ..]| term(x, grad) as f32),
                _ =>
                    for (y, (x, grad)) in y.iter_mut().zip(x.chunks(run).zip(grad.chunks(run))) {
                        *y = total([x, grad], |[x, grad]| term(x, grad)) as f32;
                    },
            });
        })
    };
    let (of_scale, of_bias) = (shares(true)?, shares(false)?);
    let of_x = cpu.each_row([rows.count, rows.length], rows.length, &|row, y| {
        let (x, grad, scale, (z, slope)) =
            (rows.row(&x, row), rows.row(&grad, row), rows.channels(&scale, row), standard(row));
        let average = |shares: &[f32]| {
            let own = &shares[row * channels..][..channels];
            vectorized!(total([own, scale], |[share, scale]| f64::from(share) * f64::from(scale))) / rows.length as f64
        };
        let (through_mean, through_variance) =
            (if norm.is_centered() { average(&of_bias) } else { 0.0 }, average(&of_scale));
        let is_given = norm.kind == Kind::Given;
        vectorized!(map_row(y, [x, grad], [scale; 2], |[x, grad, scale, _]| {
            let through_statistics = if is_given { 0.0 } else { through_mean + z(x) * through_variance };
            ((f64::from(grad) * f64::from(scale) - through_statistics) * slope) as f32
        }));
    })?;
    let column = |shares: &[f32]| {
        cpu.sum_columns(shares, [rows.samples, groups * channels], 1.0)
            .map(|sums| CpuArray::of_floats(sums, &outputs[1].shape))
    };
    computed([rows.image(cpu, of_x, &outputs[0].shape)?, column(&of_scale)?, column(&of_bias)?])
}
