//! Linear systems and inverses.

use super::lu::factor;
use super::stacked::{Sides, split_sides};
use super::substitution::{Triangle, substitute, substitute_factored};
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::host::Flaw;
use crate::layout::{Shape, broadcast_shapes, same_dtype};
use crate::tensor::{Autocast, Tensor};

/// Solves stacks of equal length, with a late error where a pivot is zero.
fn solve_stacks(name: &'static str, a: &Tensor, b: &Tensor, triangle: Option<Triangle>) -> Result<Tensor> {
    let (x, pivoted) = match triangle {
        Some(triangle) if triangle.is_unit() => return substitute(a, b, triangle),
        Some(triangle) => (substitute(a, b, triangle)?, a.clone()),
        None => {
            let [packed, rows, _] = factor(&a.stop_gradient()?)?;
            (substitute_factored(a, b, &packed, &rows)?, packed)
        }
    };
    x.unless(&pivoted.diagonal(0, [1, 2])?.eq(0.0)?.any(1)?, Flaw::Singular, name)
}

/// The batch axes along which `a` is broadcast become columns of `b`, so each matrix is factored once and never copied.
fn solve_broadcast(name: &'static str, a: &Tensor, b: &Tensor, triangle: Option<Triangle>) -> Result<Tensor> {
    let ((own, [side, _]), shapes) = (split_sides(a, Sides::Equal)?, [a.shape(), b.shape()]);
    let mismatch = || error!(Shape, "matrices of shape {:?} do not fit a right side of {:?}", shapes[0], shapes[1]);
    let [a, b] = [a, b].map(|x| x.autocast_to(DType::F32));
    let (a, b) = (a?, b?);
    let dtype = same_dtype(&[a.ty().clone(), b.ty().clone()])?;
    let is_vector = b.rank() == 1;
    let b = if is_vector { b.unsqueeze(1)? } else { b };
    let (others, &[rows, columns]) = b.shape().split_last_chunk().ok_or_else(mismatch)?;
    ensure!(rows == side, Shape, "{}", mismatch().message());
    let batch = broadcast_shapes(own, others).map_err(|_| mismatch())?;

    let (rank, full) = (batch.len(), [&batch[..], &[side, columns]].concat());
    let is_own = |&axis: &usize| (axis + own.len()).checked_sub(rank).is_some_and(|at| own[at] != 1);
    let (kept, shared): (Vec<_>, Vec<_>) = (0..rank).partition(is_own);
    let order: Vec<_> = [&kept[..], &[rank], &shared, &[rank + 1]].concat().iter().map(|&axis| axis as isize).collect();
    let mut back = order.clone();
    order.iter().zip(0..).for_each(|(&from, to)| back[from as usize] = to);
    Autocast::during(None, || {
        let b = b.cast(DType::F32)?.broadcast_to(&full)?.permute(&order)?;
        let (count, width) = (own.iter().product(), b.shape()[kept.len() + 1..].iter().product());
        let a = a.cast(DType::F32)?.reshape([count, side, side])?;
        let x = solve_stacks(name, &a, &b.reshape([count, side, width])?, triangle)?;
        let shape = Shape::from_slice(&full[..full.len() - usize::from(is_vector)]);
        x.reshape(b.shape())?.permute(back)?.reshape(shape)?.cast(dtype)
    })
}

impl Tensor {
    /// The `x` of `self x = b`, by LU with partial pivoting. `self` is `[.., n, n]`, and `b` is `[.., n, k]` or a vector
    /// `[n]`. The batch axes broadcast.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the matrices are not square or do not fit `b`, and
    /// [`DType`](crate::ErrorKind::DType) unless both are floats of one dtype. A pivot of exactly zero is an
    /// [`Argument`](crate::ErrorKind::Argument) error when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let device = Device::auto()?;
    /// let a = tensor!([[1f32, 3.0], [2.0, 4.0]], &device)?;
    /// assert_eq!(a.solve(&tensor!([7f32, 10.0], &device)?)?.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
        named("solve", || solve_broadcast("solve", self, b, None))
    }

    /// As [`solve`](Self::solve), for one `triangle` of `self`. The rest is never read.
    ///
    /// # Errors
    /// As [`solve`](Self::solve).
    ///
    /// ```
    /// # use wspore::{Device, Triangle, tensor};
    /// let device = Device::auto()?;
    /// let a = tensor!([[2f32, 99.0], [1.0, 4.0]], &device)?;
    /// let x = a.solve_triangular(&tensor!([2f32, 9.0], &device)?, Triangle::Lower)?;
    /// assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn solve_triangular(&self, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
        named("solve_triangular", || solve_broadcast("solve_triangular", self, b, Some(triangle)))
    }

    /// The inverse of each matrix. [`solve`](Self::solve) is faster and more accurate than multiplying by it.
    ///
    /// # Errors
    /// As [`solve`](Self::solve).
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let a = tensor!([[1f32, 3.0], [2.0, 4.0]], &Device::auto()?)?;
    /// assert_eq!(a.inv()?.to_vec::<f32>()?, [-2.0, 1.5, 1.0, -0.5]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "inverse")]
    pub fn inv(&self) -> Result<Tensor> {
        named("inv", || {
            let (_, [side, _]) = split_sides(self, Sides::Equal)?;
            solve_broadcast("inv", self, &Tensor::eye(side, side, self.dtype(), self.device())?, None)
        })
    }
}
