//! Recursive elimination on an adapter, in place: triangular solves, LU (after Toledo) and Cholesky.

use std::ops::Range;

use super::team::{TEAM, Teams, VISIT_WORK};
use super::views::Sheets;
use crate::error::Result;
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("factor/eliminate.wgsl");

/// The most columns that a leaf of the recursion takes.
const LEAF: usize = 16;

/// Cuts at a multiple of `leaf`, so that the products read whole quads.
pub(super) fn halves(range: Range<usize>, leaf: usize) -> [Range<usize>; 2] {
    let middle = range.start + (range.len() / 2).next_multiple_of(leaf);
    [range.start..middle, middle..range.end]
}

/// A launch with a thread for each element of `a`.
fn by_elements(function: &'static str, a: &Sheets) -> Kernel {
    let [_, height, width] = a.shape();
    let kernel = Kernel::threads(SOURCE, function, a.0.count()).include(TEAM);
    a.updated_by(kernel.param("height", Divisor(height)).param("width", Divisor(width)))
}

/// `a -= left right`.
pub(super) fn subtract_product(program: &mut Program, a: &Sheets, left: &Sheets, right: &Sheets) -> Result<()> {
    let product = left.times(program, right)?;
    program.launch(by_elements("subtract_block", a).input("x", &product.0))
}

/// `x[rows]`, or the matrices of which that is `x`.
pub(super) fn permute_rows(program: &mut Program, x: &Sheets, rows: &Operand, is_inverse: bool) -> Result<Sheets> {
    let (a, x) = (Sheets::allocate(program, x.shape())?, Sheets(program.stored(&x.0)?));
    let kernel = by_elements("permute_rows", &a).param("is_inverse", u32::from(is_inverse));
    program.launch(kernel.param("x_strides", x.strides()).view("x", &x.0).input("rows", rows))?;
    Ok(a)
}

/// One triangle of stored, square matrices.
pub(super) struct Triangular {
    pub matrices: Sheets,
    pub is_upper: bool,
    pub is_unit: bool,
}

impl Triangular {
    /// Replaces `a`, which must be in another buffer, with the solution.
    pub fn solve(&self, program: &mut Program, a: &Sheets) -> Result<()> {
        self.solve_rows(program, a, 0..a.shape()[1])
    }

    fn solve_rows(&self, program: &mut Program, a: &Sheets, rows: Range<usize>) -> Result<()> {
        if rows.len() <= LEAF {
            return program.launch(self.substitution(a, rows));
        }
        let [top, bottom] = halves(rows, LEAF);
        let (first, second) = if self.is_upper { (bottom, top) } else { (top, bottom) };
        self.solve_rows(program, a, first.clone())?;
        let between = self.matrices.block(second.clone(), first.clone());
        subtract_product(program, &a.rows(second.clone()), &between, &a.rows(first))?;
        self.solve_rows(program, a, second)
    }

    fn substitution(&self, a: &Sheets, rows: Range<usize>) -> Kernel {
        let (t, a) = (self.matrices.block(rows.clone(), rows.clone()), a.rows(rows));
        // An upper triangle, read backwards, is a lower one.
        let (t, a) = if self.is_upper { (t.reversed(1).reversed(2), a.reversed(1)) } else { (t, a) };
        let [batch, height, width] = a.shape();
        a.updated_by(Kernel::threads(SOURCE, "substitute", batch * width).include(TEAM))
            .param("height", height)
            .param("width", Divisor(width))
            .param("is_unit", u32::from(self.is_unit))
            .param("t_strides", t.strides())
            .view("t", &t.0)
            .work(a.0.count() as u64 * (height * VISIT_WORK / 2) as u64)
    }
}

/// The factorisation of `a`, a panel of columns at a time.
pub(super) struct Elimination<'a> {
    a: &'a Sheets,
    /// For LU, the order of the rows and the sign of that permutation. Cholesky has none.
    pivots: Option<[&'a Operand; 2]>,
    teams: Teams,
    panel: usize,
}

/// How often a panel of `width` columns passes over a line.
fn passes(width: usize) -> usize {
    width * (width / 2 + 4)
}

impl<'a> Elimination<'a> {
    pub fn run(program: &mut Program, a: &'a Sheets, pivots: Option<[&'a Operand; 2]>) -> Result<()> {
        let [batch, height, width] = a.shape();
        let steps = height.min(width);
        let teams = Teams::new(program.target, [batch, 1, height.max(width)], passes(LEAF.min(steps)), false);
        let panel = [LEAF, 8, 4, 2].into_iter().find(|&panel| passes(panel) <= teams.most_passes()).unwrap_or(1);
        let elimination = Self { a, pivots, teams, panel };
        elimination.factor(program, 0..steps)?;
        if width > steps { elimination.solve_beside(program, 0..steps, steps..width) } else { Ok(()) }
    }

    fn factor(&self, program: &mut Program, columns: Range<usize>) -> Result<()> {
        if columns.len() <= self.panel {
            return program.launch(self.panel_kernel(columns));
        }
        let (a, [left, right]) = (self.a, halves(columns, self.panel));
        self.factor(program, left.clone())?;
        let above = match self.pivots {
            Some(_) => {
                self.solve_beside(program, left.clone(), right.clone())?;
                a.block(left.clone(), right.clone())
            }
            None => a.block(right.clone(), left.clone()).transposed(),
        };
        let below = a.rows(right.start..a.shape()[1]);
        subtract_product(program, &below.columns(right.clone()), &below.columns(left), &above)?;
        self.factor(program, right)
    }

    /// The part of U in `columns`, beside the factored diagonal block of `rows`.
    fn solve_beside(&self, program: &mut Program, rows: Range<usize>, columns: Range<usize>) -> Result<()> {
        // A dispatch cannot bind one buffer both to read and to write.
        let matrices = self.a.block(rows.clone(), rows.clone()).copy(program)?;
        Triangular { matrices, is_upper: false, is_unit: true }.solve(program, &self.a.block(rows, columns))
    }

    fn panel_kernel(&self, columns: Range<usize>) -> Kernel {
        let [_, height, width] = self.a.shape();
        let kernel = |function| self.a.updated_by(self.teams.kernel(SOURCE, function, passes(columns.len())));
        let kernel = match self.pivots {
            Some([rows, parity]) => {
                kernel("lu_panel").param("width", width).output("rows", rows).output("parity", parity)
            }
            None => kernel("cholesky_panel"),
        };
        kernel.param("height", height).param("first", columns.start).param("end", columns.end)
    }
}
