//! Tensors seen as tables of rows, and lists of row ids in them.

use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, try_collect};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::tensor::Tensor;
use crate::wgsl::{Source, source};

/// A dense tensor as `[outer, rows, inner]`. The rows that a list of row ids picks from it are `[outer, entries,
/// inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Table {
    /// The op that the user called.
    pub name: &'static str,
    pub outer: usize,
    pub rows: usize,
    pub inner: usize,
    pub repeats: Repeats,
}

/// Whether a row may be picked twice. If not, writing the rows needs no sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Repeats {
    Allowed,
    /// Only for a table whose `outer` is one.
    Never,
}

/// Rows picked from a table.
pub(super) struct Picks {
    pub table: Table,
    /// An `i32` row number for each entry, or [`NO_ROW`].
    pub row_ids: Tensor,
}

/// The row id of a bad index, or of padding. It reads zeros and writes nothing. Shaders know it as `NO_INDEX`.
const NO_ROW: i32 = -1;

impl Table {
    pub fn new(name: &'static str, rows: usize, inner: usize, repeats: Repeats) -> Self {
        Self { name, outer: 1, rows, inner, repeats }
    }

    pub fn at(self, row_ids: &Tensor) -> Picks {
        Picks { table: self, row_ids: row_ids.clone() }
    }

    /// How many low bits of a row id tell every row from the others and from [`NO_ROW`].
    pub fn row_id_bits(rows: usize) -> u32 {
        usize::BITS - rows.leading_zeros()
    }

    /// The pieces of a row, of which an invocation that moves rows owns one.
    pub fn pieces(self, tiles: Tiles) -> Pieces {
        let mut choices = [(16, tiles.tuning().piece_lanes), (4, 1)].into_iter();
        let (width, lanes) = choices.find(|(width, lanes)| self.inner.is_multiple_of(width * lanes)).unwrap_or((1, 1));
        Pieces { width, lanes, per_row: self.inner / width }
    }
}

/// Runs of quads where rows are whole quads, and otherwise elements.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    pub width: usize,
    /// How many neighbouring pieces interleave their quads.
    lanes: usize,
    pub per_row: usize,
}

impl Pieces {
    /// A thread for each of `count`, which reads `inputs` and writes `output` by pieces.
    pub fn kernel(
        self,
        (source, function): (Source, &'static str),
        count: usize,
        inputs: &[(&'static str, &Operand)],
        (name, output): (&'static str, &Operand),
    ) -> Kernel {
        let kernel = Kernel::threads(source, function, count).class("T", output.dtype);
        if self.width > 1 {
            let kernel = kernel
                .include(source!("index/quads.wgsl"))
                .unrolled("QUADS", self.width / 4)
                .constant("PIECE_LANES", self.lanes)
                .output_quads(name, output);
            inputs.iter().fold(kernel, |kernel, (name, input)| kernel.input_quads(name, input))
        } else {
            let kernel = kernel.include(source!("index/singles.wgsl")).output(name, output);
            inputs.iter().fold(kernel, |kernel, (name, input)| kernel.input(name, input))
        }
    }
}

pub(super) fn row_ids_type(count: usize) -> TensorType {
    TensorType::new(DType::I32, [count])
}

/// New memory of `ty`, full of `value`.
pub(super) fn filled(program: &mut Program, value: i32, ty: &TensorType) -> Result<Operand> {
    program.copy(&Operand::constant(value, ty.dtype).broadcast_to(&ty.shape))
}

/// The row that an entry names, if any.
pub(super) fn row_id(row_ids: &HostArray, entry: usize) -> Option<usize> {
    usize::try_from(row_ids.get(entry).int()).ok()
}

/// The entries that name a row, sorted by it and otherwise in order.
pub(super) fn entries_by_row(row_ids: &HostArray) -> Result<Vec<u32>> {
    let row = |entry: u32| row_id(row_ids, entry as usize);
    let mut entries = try_collect((0..row_ids.count() as u32).filter(|&entry| row(entry).is_some()))?;
    entries.sort_unstable_by_key(|&entry| (row(entry), entry));
    Ok(entries)
}

pub(super) fn write_row_ids(count: usize, mut row_id: impl FnMut(usize) -> Option<usize>) -> Result<HostArray> {
    HostArray::from_fn(&row_ids_type(count), |entry| row_id(entry).map_or(NO_ROW, |row_id| row_id as i32))
}

/// A list with one item for each axis, as a parameter whose length does not depend on the rank.
pub(super) fn per_axis(items: impl IntoIterator<Item = [u32; 4]>) -> [[u32; 4]; 8] {
    let mut list = [[0; 4]; 8];
    list.iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
    list
}
