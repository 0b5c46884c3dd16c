//! Blocks of a batch of matrices, as lowering sees them.

use std::ops::Range;

use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Span, TensorType};
use crate::ops::linalg::multiply;
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Name, Snippet, source};

/// A view of `f32[batch, rows, columns]`.
#[derive(Clone)]
pub(super) struct Sheets(pub Operand);

pub(super) fn floats(shape: &[usize]) -> TensorType {
    TensorType::new(DType::F32, shape)
}

impl Sheets {
    pub fn allocate(program: &mut Program, shape: [usize; 3]) -> Result<Self> {
        program.allocate(&floats(&shape)).map(Self)
    }

    pub fn zeros(program: &mut Program, shape: [usize; 3]) -> Result<Self> {
        Self(Operand::zeros(&floats(&shape))).copy(program)
    }

    pub fn identity(program: &mut Program, shape: [usize; 3]) -> Result<Self> {
        let all = Self::zeros(program, shape)?;
        program.write(&all.diagonal(0).0, &Operand::constant(1, DType::F32))?;
        Ok(all)
    }

    /// A dense copy, which may be written.
    pub fn copy(&self, program: &mut Program) -> Result<Self> {
        program.copy(&self.0).map(Self)
    }

    /// A function of `shaders/factor/scale.wgsl` on each element, with its matrix's one of `peaks`.
    pub fn scaled(&self, program: &mut Program, function: &'static str, peaks: &Operand) -> Result<Self> {
        let snippet = Snippet { function: Name::from_slice(&[function]), source: Some(source!("factor/scale.wgsl")) };
        let peaks = program.reshape(peaks, &[self.shape()[0], 1, 1])?;
        program.map(snippet, &[self.0.clone(), peaks], &self.0.ty()).map(Self)
    }

    pub fn times(&self, program: &mut Program, other: &Self) -> Result<Self> {
        let [batch, rows, _] = self.shape();
        multiply(program, &self.0, &other.0, &floats(&[batch, rows, other.shape()[2]])).map(Self)
    }

    pub fn shape(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.0.shape()[axis])
    }

    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        self.rows(rows).columns(columns)
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        self.along(1, Span::run(rows.start, rows.len()))
    }

    pub fn columns(&self, columns: Range<usize>) -> Self {
        self.along(2, Span::run(columns.start, columns.len()))
    }

    pub fn along(&self, axis: usize, span: Span) -> Self {
        Self(self.0.slice(axis, span))
    }

    pub fn reversed(&self, axis: usize) -> Self {
        let count = self.shape()[axis];
        self.along(axis, Span { start: count.saturating_sub(1), count, step: -1 })
    }

    pub fn transposed(&self) -> Self {
        Self(self.0.with_layout(self.0.layout.permute(&[0, 2, 1])))
    }

    /// The diagonal that starts in column `offset`, as one row.
    pub fn diagonal(&self, offset: usize) -> Self {
        let [_, rows, columns] = self.shape();
        let mut layout: Layout = self.block(0..1, offset..columns.min(offset + rows)).0.layout;
        layout.strides[2] += self.0.layout.strides[1];
        Self(self.0.with_layout(layout))
    }

    /// For `cell` in the shaders.
    pub fn strides(&self) -> [u32; 4] {
        let strides = &self.0.layout.strides;
        [strides[0], strides[1], strides[2], 0].map(|stride| stride as u32)
    }

    /// Binds these matrices as `a`, which every kernel of this family updates in place.
    pub fn updated_by(&self, kernel: Kernel) -> Kernel {
        kernel.param("a_strides", self.strides()).output("a", &self.0)
    }
}
