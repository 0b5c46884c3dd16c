//! Householder reflections on an adapter: QR, and the reductions to two or three diagonals. A vector is a row here.

use std::ops::Range;

use super::eliminate::{Triangular, halves, subtract_product};
use super::team::Teams;
use super::views::Sheets;
use crate::error::Result;
use crate::program::{Kernel, Program};
use crate::wgsl::{Source, source};

const SOURCE: Source = source!("factor/householder.wgsl");

/// Up to this many reflectors are applied one by one, and more as blocks of up to the second number.
const FEW: usize = 16;
const BLOCK: usize = 64;

fn teams(program: &Program, a: &Sheets, passes: usize) -> Teams {
    let [_, between_rows, between_columns, _] = a.strides();
    Teams::new(program.target, a.shape(), passes, a.shape()[1] > 1 && between_rows < between_columns)
}

fn over_rows(teams: Teams, function: &'static str, passes: usize, [a, v]: [&Sheets; 2]) -> Kernel {
    a.updated_by(teams.kernel(SOURCE, function, passes)).param("length", a.shape()[2]).param("v_strides", v.strides())
}

/// Negates each row of `a` whose element of greatest magnitude is negative, and the same row of `partners`.
pub(super) fn orient(program: &mut Program, a: &Sheets, partners: Option<&Sheets>) -> Result<()> {
    let (v, length) = match partners {
        Some(partners) => (partners.clone(), partners.shape()[2]),
        None => (Sheets::allocate(program, [1; 3])?, 0),
    };
    let [batch, rows, columns] = a.shape();
    let kernel =
        over_rows(Teams::new(program.target, [batch, rows, columns.max(length)], 3, false), "orient_rows", 3, [a, &v]);
    program.launch(kernel.param("partners", length).output("v", &v.0))
}

/// Reflectors, of which number `j` is row `j`, and is zero before column `j`.
pub(super) struct Reflectors(Sheets);

impl Reflectors {
    fn new(program: &mut Program, shape: [usize; 3]) -> Result<Self> {
        Sheets::zeros(program, shape).map(Self)
    }

    fn tail(&self, first: usize) -> Range<usize> {
        first..self.0.shape()[2]
    }

    /// Makes reflector `j`, which clears row `j` of `a` past column `j`.
    fn make(&self, program: &mut Program, a: &Sheets, j: usize) -> Result<()> {
        let [a, v] = [a, &self.0].map(|x| x.block(j..j + 1, self.tail(j)));
        program.launch(over_rows(teams(program, &a, 3), "make_reflector", 3, [&a, &v]).output("v", &v.0))
    }

    /// Reflects each row of `a` by those of `range`, from the first or else from the last.
    fn apply(&self, program: &mut Program, a: &Sheets, range: Range<usize>, is_reversed: bool) -> Result<()> {
        let (count, tail) = (range.len(), self.tail(range.start));
        if a.0.count() == 0 {
            return Ok(());
        }
        let (v, rows) = (self.0.block(range.clone(), tail.clone()), a.columns(tail));
        let teams = teams(program, &rows, 2 * count.min(FEW));
        if count <= FEW.min(teams.most_passes() / 2).max(1) {
            let v = if is_reversed { v.reversed(1) } else { v };
            let kernel = over_rows(teams, "reflect_rows", 2 * count, [&rows, &v]);
            return program.launch(kernel.param("count", count).view("v", &v.0));
        }
        if count > BLOCK {
            let [first, second] = halves(range, BLOCK);
            let order = if is_reversed { [second, first] } else { [first, second] };
            return order.into_iter().try_for_each(|half| self.apply(program, a, half, is_reversed));
        }
        // The compact WY form, I - Vᵀ T V, in which the inverse of T is the unit triangle of V Vᵀ.
        let (gram, along) = (v.times(program, &v.transposed())?, v.times(program, &rows.transposed())?);
        Triangular { matrices: gram, is_upper: is_reversed, is_unit: true }.solve(program, &along)?;
        subtract_product(program, &rows, &along.transposed(), &v)
    }

    /// Takes each row of `a` from the reflected basis back to the first one.
    pub fn undo(&self, program: &mut Program, a: &Sheets) -> Result<()> {
        self.apply(program, a, 0..self.0.shape()[1], true)
    }

    /// Leaves `a`, whose rows are no more than its columns, lower triangular, with no negative number on the diagonal.
    pub fn triangularize(program: &mut Program, a: &Sheets) -> Result<Self> {
        let reflectors = Self::new(program, a.shape())?;
        reflectors.clear(program, a, 0..a.shape()[1])?;
        Ok(reflectors)
    }

    fn clear(&self, program: &mut Program, a: &Sheets, rows: Range<usize>) -> Result<()> {
        if rows.len() == 1 {
            return self.make(program, a, rows.start);
        }
        let [first, second] = halves(rows.clone(), if rows.len() > FEW { FEW } else { 1 });
        self.clear(program, a, first.clone())?;
        self.apply(program, &a.rows(second.clone()), first, false)?;
        self.clear(program, a, second)
    }

    /// Qᵀ, for the QR factorisation of the transpose of what was triangularized.
    pub fn basis(&self, program: &mut Program) -> Result<Sheets> {
        let basis = Sheets::identity(program, self.0.shape())?;
        self.undo(program, &basis)?;
        Ok(basis)
    }

    /// Leaves the diagonal of square `a` and the one above it as those of a similar tridiagonal matrix if `is_symmetric`,
    /// and otherwise of an equivalent bidiagonal one. The reflectors are those on the right, for the columns after the first.
    pub fn band(program: &mut Program, a: &Sheets, is_symmetric: bool) -> Result<Self> {
        let [batch, side, _] = a.shape();
        let right = Self::new(program, [batch, side - 1, side - 1])?;
        let left = (!is_symmetric).then(|| Self::new(program, a.shape())).transpose()?;
        let (beside, columns) = (a.columns(1..side), a.transposed());
        for j in 0..side - 1 {
            if let Some(left) = &left {
                left.make(program, &columns, j)?;
                left.apply(program, &columns.rows(j + 1..side), j..j + 1, false)?;
            }
            right.make(program, &beside, j)?;
            right.apply(program, &beside.rows(j + 1..side), j..j + 1, false)?;
            if is_symmetric {
                right.apply(program, &columns.block(j + 1..side, 1..side), j..j + 1, false)?;
            }
        }
        Ok(right)
    }
}
