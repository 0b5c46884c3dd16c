//! The same factorisations on the host, one matrix at a time, in `f64` and by the textbook's methods.

use std::ops::{Index, IndexMut};

use crate::error::Result;
use crate::host::{HostArray, HostCall, try_collect, try_repeat};

/// One matrix, by rows.
pub(super) struct Dense {
    pub rows: usize,
    pub columns: usize,
    elements: Vec<f64>,
}

impl Index<[usize; 2]> for Dense {
    type Output = f64;

    fn index(&self, [row, column]: [usize; 2]) -> &f64 {
        &self.elements[row * self.columns + column]
    }
}

impl IndexMut<[usize; 2]> for Dense {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut f64 {
        &mut self.elements[row * self.columns + column]
    }
}

/// A reference that takes each matrix of the batch alone. An operand of lower rank is one row.
pub(super) fn each_matrix(call: &HostCall, rule: impl Fn(Vec<Dense>) -> Result<Vec<Dense>>) -> Result<Vec<HostArray>> {
    let mut outputs = call.outputs.iter().map(HostArray::zeros).collect::<Result<Vec<_>>>()?;
    for matrix in 0..call.inputs[0].shape()[0] {
        let read = |x: &HostArray| {
            let sides = [&[1, 1], &x.shape()[1..]].concat();
            let (rows, columns) = (sides[sides.len() - 2], sides[sides.len() - 1]);
            Dense::from_fn(rows, columns, |i, j| x.get((matrix * rows + i) * columns + j).float())
        };
        for (output, result) in outputs.iter_mut().zip(rule(call.inputs.iter().map(read).collect::<Result<_>>()?)?) {
            let start = matrix * result.elements.len();
            result.elements.iter().zip(start..).try_for_each(|(&x, at)| output.set(at, x))?;
        }
    }
    Ok(outputs)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The position of the first of greatest magnitude.
pub(super) fn peak(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| b.1.abs().total_cmp(&a.1.abs())).map_or(0, |(at, _)| at)
}

impl Dense {
    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let elements = try_collect((0..rows * columns).map(|at| element(at / columns, at % columns)))?;
        Ok(Self { rows, columns, elements })
    }

    pub fn identity(rows: usize, columns: usize) -> Result<Self> {
        Self::from_fn(rows, columns, |i, j| f64::from(i == j))
    }

    pub fn transposed(&self) -> Result<Self> {
        Self::from_fn(self.columns, self.rows, |i, j| self[[j, i]])
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.elements[row * self.columns..][..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.elements[row * self.columns..][..self.columns]
    }

    pub fn two_rows(&mut self, one: usize, other: usize) -> [&mut [f64]; 2] {
        let ranges = [one, other].map(|row| row * self.columns..(row + 1) * self.columns);
        self.elements.get_disjoint_mut(ranges).expect("the rows differ")
    }

    /// Row `target` less `factor` times row `source`, from column `first` on.
    pub fn subtract_row(&mut self, target: usize, factor: f64, source: usize, first: usize) {
        let [target, source] = self.two_rows(target, source);
        target[first..].iter_mut().zip(&source[first..]).for_each(|(x, y)| *x -= factor * y);
    }

    pub fn norm(&self) -> f64 {
        dot(&self.elements, &self.elements).sqrt()
    }

    /// Negates each row whose element of greatest magnitude is negative, and the same row of `partners`.
    pub fn orient(&mut self, mut partners: Option<&mut Self>) {
        for row in 0..self.rows {
            if self[[row, peak(self.row(row).iter().copied())]] < 0.0 {
                let partner = partners.as_mut().map_or(&mut [][..], |partners| partners.row_mut(row));
                self.row_mut(row).iter_mut().chain(partner).for_each(|x| *x = -*x);
            }
        }
    }

    /// Householder's LQ of a matrix that is not tall: leaves L, with no negative diagonal, and returns Q.
    pub fn triangularize(&mut self) -> Result<Self> {
        let mut reflectors = Self::from_fn(self.rows, self.columns, |_, _| 0.0)?;
        let reflect = |x: &mut [f64], v: &[f64]| {
            let along = dot(x, v);
            x.iter_mut().zip(v).for_each(|(x, v)| *x -= along * v);
        };
        for j in 0..self.rows {
            let v = &mut reflectors.row_mut(j)[j..];
            v.copy_from_slice(&self.row(j)[j..]);
            v[0] += dot(v, v).sqrt().copysign(v[0]);
            let factor = if dot(v, v) < 1e-200 { 0.0 } else { (2.0 / dot(v, v)).sqrt() };
            v.iter_mut().for_each(|x| *x *= factor);
            (j..self.rows).for_each(|i| reflect(&mut self.row_mut(i)[j..], v));
            self.row_mut(j)[j + 1..].fill(0.0);
        }
        let mut q = Self::identity(self.rows, self.columns)?;
        for i in 0..self.rows {
            if self[[i, i]] < 0.0 {
                q[[i, i]] = -1.0;
                (i..self.rows).for_each(|row| self[[row, i]] *= -1.0);
            }
            (0..=i).rev().for_each(|j| reflect(&mut q.row_mut(i)[j..], &reflectors.row(j)[j..]));
        }
        Ok(q)
    }

    /// One-sided Jacobi: rotates the rows until they are orthogonal, and sorts them, longest first. Returns their lengths
    /// as a row, and the rotation.
    pub fn orthogonalize(&mut self) -> Result<[Self; 2]> {
        let (mut turns, negligible) = (Self::identity(self.rows, self.rows)?, (1e-14 * self.norm()).powi(2));
        let mut squares = try_repeat(0.0, self.rows as u64)?;
        for _ in 0..64 {
            squares.iter_mut().enumerate().for_each(|(i, square)| *square = dot(self.row(i), self.row(i)));
            let mut has_turned = false;
            for (p, q) in (0..self.rows).flat_map(|q| (0..q).map(move |p| (p, q))) {
                let cross = dot(self.row(p), self.row(q));
                if cross.abs() > (1e-12 * (squares[p] * squares[q]).abs().sqrt()).max(negligible) {
                    let half_gap = (squares[q] - squares[p]) / 2.0;
                    let tangent = cross / (half_gap + half_gap.hypot(cross).copysign(half_gap));
                    let cosine = tangent.hypot(1.0).recip();
                    for [xs, ys] in [self.two_rows(p, q), turns.two_rows(p, q)] {
                        for (x, y) in xs.iter_mut().zip(ys) {
                            (*x, *y) = (cosine * (*x - tangent * *y), cosine * (*y + tangent * *x));
                        }
                    }
                    (squares[p], squares[q]) = (squares[p] - tangent * cross, squares[q] + tangent * cross);
                    has_turned = true;
                }
            }
            if !has_turned {
                break;
            }
        }
        let mut order = try_collect(0..self.rows)?;
        order.sort_unstable_by(|&a, &b| squares[b].total_cmp(&squares[a]).then(a.cmp(&b)));
        let sorted = |x: &Self| Self::from_fn(x.rows, x.columns, |i, j| x[[order[i], j]]);
        *self = sorted(self)?;
        Ok([Self::from_fn(1, self.rows, |_, j| squares[order[j]].sqrt())?, sorted(&turns)?])
    }
}
