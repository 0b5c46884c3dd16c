//! Loops over the lines of a tensor, once those have been made its rows.

use bytemuck::Pod;

use super::math::add_to;
use super::{Contiguous, Cpu, CpuArray, Scratch, TASK};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Shape, TensorType};

type MapLine<'a> = &'a (dyn Fn(usize, &[f32], &mut [f32]) + Sync);

/// The order of `rank` axes that has `last` at its end.
fn ending_with(last: &[usize], rank: usize) -> Shape {
    (0..rank).filter(|axis| !last.contains(axis)).chain(last.iter().copied()).collect()
}

impl CpuArray {
    pub fn with_last(&self, axes: &[usize]) -> Self {
        self.permute(&ending_with(axes, self.shape().len()))
    }

    /// The inverse of [`Cpu::rows`]: a view of `shape` whose lines along `axes` are these rows.
    pub fn of_lines(rows: Scratch<f32>, shape: &[usize], axes: &[usize]) -> Self {
        Self::of_typed_lines(rows, &TensorType::new(DType::F32, shape), axes)
    }

    pub fn of_typed_lines<T>(rows: Scratch<T>, ty: &TensorType, axes: &[usize]) -> Self {
        let order = ending_with(axes, ty.rank());
        let mut inverse = order.clone();
        order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        Self::new(rows, &ty.with_shape(order.iter().map(|&axis| ty.shape[axis]).collect::<Shape>())).permute(&inverse)
    }
}

impl Cpu {
    /// The lines of `x` along `axes`, one after another.
    pub fn rows(&self, x: &CpuArray, axes: &[usize]) -> Result<Contiguous<f32>> {
        self.floats(&x.with_last(axes))
    }

    /// `count` rows of `width`, each filled by `write(row, elements)` at about this `cost`.
    pub fn each_row<T: Pod + Send>(
        &self,
        [count, width]: [usize; 2],
        cost: usize,
        write: &(dyn Fn(usize, &mut [T]) + Sync),
    ) -> Result<Scratch<T>> {
        let (mut y, rows) = (self.scratch(count.saturating_mul(width))?, TASK.div_ceil(cost.max(1)));
        self.for_each(count.saturating_mul(cost), y.chunks_mut(rows * width).enumerate(), |(task, y)| {
            y.chunks_mut(width).zip(task * rows..).for_each(|(y, row)| write(row, y));
            Ok(())
        })?;
        Ok(y)
    }

    /// An array shaped as `x`, whose lines along `axes` are filled by `write(line, elements of x, elements)`.
    pub fn map_lines(&self, x: &CpuArray, axes: &[usize], write: MapLine) -> Result<CpuArray> {
        let (rows, length) = (self.rows(x, axes)?, axes.iter().map(|&axis| x.shape()[axis]).product::<usize>());
        let y = self.each_row([rows.len() / length, length], 2 * length + 64, &|row, y| {
            write(row, &rows[row * length..][..length], y)
        })?;
        Ok(CpuArray::of_lines(y, x.shape(), axes))
    }

    /// A number for each row of `x`. A long row is cut into parts, each is folded by `fold(row, part)`, and those are merged.
    pub fn fold_rows(
        &self,
        x: &[f32],
        length: usize,
        merge: fn(f64, f64) -> f64,
        fold: &(dyn Fn(usize, &[f32]) -> f64 + Sync),
    ) -> Result<Scratch<f64>> {
        let (rows, parts) = (x.len() / length, length.div_ceil(TASK));
        let partial = self.each_row([rows * parts, 1], length.min(TASK), &|at, y| {
            let (row, start) = (at / parts, at % parts * TASK);
            y[0] = fold(row, &x[row * length..][start..length.min(start + TASK)]);
        })?;
        if parts == 1 {
            return Ok(partial);
        }
        self.each_row([rows, 1], parts, &|row, y| {
            let own = &partial[row * parts..][..parts];
            y[0] = own[1..].iter().copied().fold(own[0], merge);
        })
    }

    /// The sums down the columns of each `[length, width]` matrix of `x`, times `factor`.
    pub fn sum_columns(&self, x: &[f32], [length, width]: [usize; 2], factor: f64) -> Result<Scratch<f32>> {
        /// The sums of so many columns stay in the first-level cache.
        const COLUMNS: usize = 1024;
        let height = (TASK / width).max(64);
        let (matrices, parts) = (x.len() / length / width, length.div_ceil(height));
        if length * width < TASK / 2 && width <= 64 {
            return self.each_row([matrices, width], length * (width + 8), &|matrix, y| {
                let sums = &mut [0.0; 64][..width];
                x[matrix * length * width..].chunks(width).take(length).for_each(|row| add_to(sums, row));
                y.iter_mut().zip(sums).for_each(|(y, sum)| *y = (*sum * factor) as f32);
            });
        }
        let mut partial = self.scratch::<f64>(matrices * parts * width)?;
        let tasks = partial.chunks_mut(width).enumerate().flat_map(|(at, sums)| {
            sums.chunks_mut(COLUMNS).zip((0..).step_by(COLUMNS)).map(move |(sums, left)| (at, left, sums))
        });
        self.for_each(x.len(), tasks, |(at, left, sums)| {
            let (matrix, top) = (&x[at / parts * length * width..][..length * width], at % parts * height);
            sums.fill(0.0);
            matrix[top * width..].chunks(width).take(height).for_each(|row| add_to(sums, &row[left..]));
            Ok(())
        })?;
        self.each_row([matrices, width], parts * width, &|matrix, y| {
            let sums = &partial[matrix * parts * width..][..parts * width];
            for (column, y) in y.iter_mut().enumerate() {
                *y = (sums[column..].iter().step_by(width).sum::<f64>() * factor) as f32;
            }
        })
    }
}
