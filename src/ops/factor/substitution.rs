//! Forward and back substitution, with one triangle or with the two of an LU factorisation.

use super::eliminate::{Triangular, permute_rows};
use super::reference::{Dense, each_matrix};
use super::views::Sheets;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// The part of a matrix that [`Tensor::solve_triangular`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, which is taken as ones.
    UnitLower,
    /// What is above the diagonal, which is taken as ones.
    UnitUpper,
}

impl Triangle {
    fn is_upper(self) -> bool {
        matches!(self, Self::Upper | Self::UnitUpper)
    }

    pub(super) fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }
}

/// From `(b, a)` to the `x` of `a x = b`. With no triangle, the packed LU of `a` and its order of rows follow, and `a` itself
/// is there for its gradient, so that derivatives of every order share one factorisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Solve {
    triangle: Option<Triangle>,
    /// Whether the system is `aᵀ x = b`.
    is_transposed: bool,
}

impl Solve {
    /// The input that holds the triangles, and those to substitute with in turn, before any transposition.
    fn stages(self) -> (usize, Vec<Triangle>) {
        match (self.triangle, self.is_transposed) {
            (Some(triangle), _) => (1, vec![triangle]),
            (None, false) => (2, vec![Triangle::UnitLower, Triangle::Upper]),
            (None, true) => (2, vec![Triangle::Upper, Triangle::UnitLower]),
        }
    }
}

impl Op for Solve {
    fn name(&self) -> &str {
        "solve"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[..1].to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (b, rows, (holder, stages)) = (Sheets(inputs[0].clone()), inputs.get(3), self.stages());
        if b.0.count() == 0 {
            return Ok(vec![b.0]);
        }
        let held = Sheets(program.stored(&inputs[holder])?);
        let held = if self.is_transposed { held.transposed() } else { held };
        let x = match rows.filter(|_| !self.is_transposed) {
            Some(rows) => permute_rows(program, &b, rows, false)?,
            None => b.copy(program)?,
        };
        for stage in stages {
            let is_upper = stage.is_upper() != self.is_transposed;
            Triangular { matrices: held.clone(), is_upper, is_unit: stage.is_unit() }.solve(program, &x)?;
        }
        Ok(vec![match rows.filter(|_| self.is_transposed) {
            Some(rows) => permute_rows(program, &x, rows, true)?.0,
            None => x.0,
        }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (holder, stages) = self.stages();
        each_matrix(call, |inputs| {
            let (b, side) = (&inputs[0], inputs[0].rows);
            let held = |i, j| inputs[holder][if self.is_transposed { [j, i] } else { [i, j] }];
            let moved = |i: usize, now: bool| inputs.get(3).filter(|_| now).map_or(i, |rows| rows[[0, i]] as usize);
            let mut x = Dense::from_fn(side, b.columns, |i, j| b[[moved(i, !self.is_transposed), j]])?;
            for stage in &stages {
                let nth = |step: usize| if stage.is_upper() != self.is_transposed { side - 1 - step } else { step };
                for (step, i) in (0..side).map(nth).enumerate() {
                    (0..step).map(nth).for_each(|k| x.subtract_row(i, held(i, k), k, 0));
                    x.row_mut(i).iter_mut().for_each(|x| *x /= if stage.is_unit() { 1.0 } else { held(i, i) });
                }
            }
            let mut placed = Dense::identity(side, b.columns)?;
            (0..side).for_each(|i| placed.row_mut(moved(i, self.is_transposed)).copy_from_slice(x.row(i)));
            Ok(vec![placed])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let adjoint = Self { is_transposed: !self.is_transposed, ..*self };
        let of_b = apply(adjoint, &Vec::from_iter([call.grad()?].into_iter().chain(&call.inputs[1..])))?;
        call.each(|input| {
            if input != 1 {
                return Ok((input == 0).then(|| of_b.clone()));
            }
            let x = &call.outputs[0];
            let of_a = if self.is_transposed { x.matmul(&of_b.neg()?.mt()?) } else { of_b.neg()?.matmul(&x.mt()?) }?;
            Ok(Some(match self.triangle {
                Some(triangle) if triangle.is_upper() => of_a.triu(isize::from(triangle.is_unit()))?,
                Some(triangle) => of_a.tril(-isize::from(triangle.is_unit()))?,
                None => of_a,
            }))
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        value != Saved::Input(0) && (value != Saved::Output(0) || wanted[1])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        if call.is_batched[1..].contains(&true) {
            return call.again(|input| call.merged(input));
        }
        // Samples that share a system are more columns of it.
        let &[batch, side, columns] = call.shape(0) else { unreachable!("right sides have rank 3") };
        let joined = call.inputs[0].permute([1, 2, 0, 3])?.reshape([batch, side, call.size * columns])?;
        let x = call.again(|input| Ok(if input == 0 { &joined } else { call.inputs[input] }.clone()))?;
        Ok(vec![x[0].reshape([batch, side, call.size, columns])?.permute([2, 0, 1, 3])?])
    }
}

/// A zero on the diagonal is no error here.
pub(super) fn substitute(a: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    apply(Solve { triangle: Some(triangle), is_transposed: false }, &[b, a])
}

/// The same with both triangles of `packed`, which with `rows` is the factorisation of `a`.
pub(super) fn substitute_factored(a: &Tensor, b: &Tensor, packed: &Tensor, rows: &Tensor) -> Result<Tensor> {
    apply(Solve { triangle: None, is_transposed: false }, &[b, a, packed, rows])
}
