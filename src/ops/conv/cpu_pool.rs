//! Pooling and resizing on the CPU device.

use std::iter::StepBy;
use std::ops::Range;

use super::filter::AxisMap;
use super::image::{Extent, each_axis, extent, pixel_at, pixels_in};
use crate::cpu::{Computed, Contiguous, Cpu, CpuArray, CpuCall, Scratch, computed, vectorized};
use crate::error::Result;
use crate::host::try_collect;

/// The images of a max pool, and the inputs of each of its windows along each axis.
pub(super) struct Maxima {
    x: Contiguous<f32>,
    windows: [Vec<StepBy<Range<usize>>>; 3],
}

impl Maxima {
    pub fn new(
        cpu: &Cpu,
        x: &CpuArray,
        size: Extent,
        along: impl Fn(usize, usize) -> StepBy<Range<usize>>,
    ) -> Result<Self> {
        let [slices, rows, columns] = each_axis(|axis| try_collect((0..size[axis]).map(|at| along(axis, at))));
        Ok(Self { x: cpu.floats(x)?, windows: [slices?, rows?, columns?] })
    }

    /// The position of each window's winner, or `usize::MAX` if it has none.
    fn winners(&self, cpu: &Cpu) -> Result<Scratch<usize>> {
        let (x, [slices, rows, columns], [depth, height, width]) = (&*self.x, &self.windows, extent(self.x.0.shape()));
        let count = x.len() / (depth * height * width) * slices.len() * rows.len();
        cpu.each_row([count, columns.len()], 4 * (x.len() / count + columns.len()), &|row, winners| {
            let [plane, z, y, _] = pixel_at(row, [slices.len(), rows.len(), 1]);
            let lines = slices[z].clone().flat_map(|z| rows[y].clone().map(move |y| (plane * depth + z) * height + y));
            winners.fill(usize::MAX);
            for line in lines {
                for (winner, columns) in winners.iter_mut().zip(columns) {
                    let mut best = x.get(*winner).copied().unwrap_or(f32::NEG_INFINITY);
                    for at in columns.clone().map(|column| line * width + column) {
                        // Which element wins is a coin toss, so a branch would be mispredicted.
                        let wins = (x[at] > best) | x[at].is_nan() | (*winner == usize::MAX);
                        (*winner, best) = std::hint::select_unpredictable(wins, (at, x[at]), (*winner, best));
                    }
                }
            }
        })
    }

    pub fn forward(&self, CpuCall { cpu, outputs, .. }: CpuCall) -> Computed {
        let (x, winners, ty) = (&*self.x, self.winners(cpu)?, outputs[0].with_dtype(self.x.0.dtype));
        computed([cpu.fill(&ty, 1, |first, y| {
            y.iter_mut()
                .zip(&winners[first..])
                .for_each(|(y, &at)| *y = x.get(at).copied().unwrap_or(f32::NEG_INFINITY));
        })?])
    }

    pub fn backward(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        let (grad, winners, plane) =
            (cpu.floats(&inputs[1])?, self.winners(cpu)?, pixels_in(extent(inputs[0].shape())));
        let windows = grad.len() / (self.x.len() / plane);
        computed([cpu.fill::<f32>(&self.x.0.ty(), plane, |first, sums| {
            let own = first / plane * windows..(first + sums.len()) / plane * windows;
            sums.fill(0.0);
            for (&at, grad) in winners[own.clone()].iter().zip(&grad[own]).filter(|(at, _)| **at != usize::MAX) {
                sums[at - first] += grad;
            }
        })?])
    }
}

/// A separable map, or its transpose, an axis at a time. The axes that shrink most go first.
pub(super) fn resample(axes: [AxisMap; 3], backward: bool, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (mut sizes, wanted) = (extent(inputs[0].shape()), extent(&outputs[0].shape));
    let mut order = Vec::from_iter((0..3).filter(|&axis| axes[axis] != axes[axis].identity(sizes[axis])));
    order.sort_by(|&a, &b| (wanted[a] as u64 * sizes[b] as u64).cmp(&(wanted[b] as u64 * sizes[a] as u64)));
    // Long windows that overlap have more terms than are worth listing.
    let most = 4096 + inputs[0].count() + outputs[0].count();
    let mut x = cpu.floats(&inputs[0])?;
    for axis in order {
        let all = (0..axes[axis].output).flat_map(|output| axes[axis].taps(output).map(move |tap| (output, tap)));
        let directed = all
            .map(|(output, (input, weight))| if backward { (input, output, weight) } else { (output, input, weight) });
        let mut terms = try_collect(directed.take(most + 1))?;
        if terms.len() > most {
            return Ok(None);
        }
        terms.sort_by_key(|term| term.0);
        let y = weigh_rows(cpu, &x, &terms, [sizes[axis], wanted[axis]], sizes[axis + 1..].iter().product())?;
        let count = y.len();
        (x, sizes[axis]) = (cpu.floats(&CpuArray::of_floats(y, &[count]))?, wanted[axis]);
    }
    computed([cpu.reshape(&x.0, &outputs[0].shape)?])
}

/// From matrices of `[from, width]` to those of `[to, width]`, by sorted terms of `(new row, old row, weight)`.
fn weigh_rows(
    cpu: &Cpu,
    x: &[f32],
    terms: &[(usize, usize, f64)],
    [from, to]: [usize; 2],
    width: usize,
) -> Result<Scratch<f32>> {
    const LANES: usize = 16;
    let starts = try_collect((0..=to).map(|row| terms.partition_point(|term| term.0 < row)))?;
    cpu.each_row([x.len() / from / width, to * width], terms.len() * width, &|matrix, y| {
        let x = &x[matrix * from * width..];
        vectorized!(for (y, own) in y.chunks_mut(width).zip(starts.windows(2)) {
            // Minus zero changes nothing that is added to it, so a copy keeps its sign.
            let (terms, zero) = (&terms[own[0]..own[1]], if own[0] == own[1] { 0.0 } else { -0.0 });
            let (chunks, rest) = y.as_chunks_mut::<LANES>();
            for (y, left) in chunks.iter_mut().zip((0..).step_by(LANES)) {
                let mut sums = [zero; LANES];
                for &(_, row, weight) in terms {
                    let x = &x[row * width + left..][..LANES];
                    (0..LANES).for_each(|lane| sums[lane] += weight * f64::from(x[lane]));
                }
                (0..LANES).for_each(|lane| y[lane] = sums[lane] as f32);
            }
            for (y, column) in rest.iter_mut().zip(width - width % LANES..) {
                *y = terms.iter().fold(zero, |sum, &(_, row, weight)| sum + weight * f64::from(x[row * width + column]))
                    as f32;
            }
        });
    })
}
