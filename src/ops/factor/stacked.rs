//! From users' tensors to the `f32[batch, rows, columns]` that the ops take, and back.

use super::team::LONGEST_SIDE;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::host::Flaw;
use crate::layout::Shape;
use crate::tensor::{Autocast, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sides {
    Any,
    Equal,
}

/// The batch axes of `a`, and the sides of its matrices.
pub(super) fn split_sides(a: &Tensor, sides: Sides) -> Result<(&[usize], [usize; 2])> {
    let shape = a.shape();
    let (batch, &[rows, columns]) =
        shape.split_last_chunk().ok_or_else(|| error!(Shape, "needs matrices, not shape {shape:?}"))?;
    ensure!(sides == Sides::Any || rows == columns, Shape, "needs square matrices, not shape {shape:?}");
    a.dtype().require(Domain::Floats)?;
    ensure!(rows.max(columns) <= LONGEST_SIDE, Limit, "a side of {shape:?} is past the limit of {LONGEST_SIDE}");
    Ok((batch, [rows, columns]))
}

/// Runs `body` on the matrices of `a`, and gives its results their batch axes, and their floats the dtype of `a`. That is
/// `f32` under `autocast`, which is off inside.
pub(super) fn on_stack<const N: usize>(
    name: &'static str,
    a: &Tensor,
    sides: Sides,
    body: fn(&Tensor) -> Result<[Tensor; N]>,
) -> Result<[Tensor; N]> {
    named(name, || {
        let (batch, [rows, columns]) = split_sides(a, sides)?;
        let a = a.autocast_to(DType::F32)?;
        Autocast::during(None, || {
            let mut results = body(&a.cast(DType::F32)?.reshape([batch.iter().product(), rows, columns])?)?;
            for x in &mut results {
                let dtype = if x.dtype().is_float() { a.dtype() } else { x.dtype() };
                *x = x.reshape(batch.iter().chain(&x.shape()[1..]).copied().collect::<Shape>())?.cast(dtype)?;
            }
            Ok(results)
        })
    })
}

/// The results of an op, of which there are `N`.
pub(super) fn several<const N: usize>(results: Vec<Tensor>) -> [Tensor; N] {
    std::array::from_fn(|at| results[at].clone())
}

impl Tensor {
    /// Each matrix transposed.
    pub(super) fn mt(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// The symmetric matrices that have this lower triangle.
    pub(super) fn mirrored(&self) -> Result<Self> {
        self.tril(0)? + self.tril(-1)?.mt()?
    }

    /// These matrices, with a late error if one is not finite, and the greatest magnitude in each.
    pub(super) fn with_peaks(&self, name: &'static str) -> Result<[Self; 2]> {
        let peaks = match self.is_empty() {
            true => Self::zeros([self.shape()[0]], DType::F32, self.device())?,
            false => self.stop_gradient()?.abs()?.max([1, 2])?,
        };
        Ok([self.unless(&peaks.lt(f32::INFINITY)?.logical_not()?, Flaw::NotFinite, name)?, peaks])
    }

    /// `numerators[i, j] / (self[j] - self[i])`, with zeros on the diagonal.
    pub(super) fn over_gaps(&self, numerators: &Self) -> Result<Self> {
        let side = self.shape()[1];
        let is_diagonal = Self::eye(side, side, DType::Bool, self.device())?;
        let gaps = is_diagonal.select(1.0, (self.unsqueeze(1)? - self.unsqueeze(2)?)?)?;
        is_diagonal.select(0.0, (numerators / gaps)?)
    }
}
