//! Tensors seen as tables of rows, and lists of row ids in them.

use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, try_collect};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::tensor::{BatchCall, Storage, Tensor};
use crate::wgsl::{Divisor, Source, source};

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
    /// How many lists of row ids there are, end to end. Each picks from an equal run of the `outer` tables.
    pub lists: usize,
}

/// Whether a row may be picked twice. If not, writing the rows needs no sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Repeats {
    Allowed,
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
        Self { name, outer: 1, rows, inner, repeats, lists: 1 }
    }

    /// The length of each list, where there are `row_ids` in all.
    pub fn entries(self, row_ids: usize) -> usize {
        row_ids / self.lists.max(1)
    }

    /// Which list picks from the table `outer`.
    pub fn list_of(self, outer: usize) -> usize {
        outer / (self.outer / self.lists)
    }

    /// Among the rows of all tables, the one that is picked `at` this place among all picks.
    pub fn picked_row(self, row_ids: &HostArray, at: usize) -> Option<usize> {
        let entries = self.entries(row_ids.count());
        let outer = at / entries;
        Some(outer * self.rows + row_id(row_ids, self.list_of(outer) * entries + at % entries)?)
    }

    /// Adds what `shaders/index/table.wgsl` reads, for so many row ids in all.
    pub fn describe(self, kernel: Kernel, row_ids: usize) -> Kernel {
        kernel
            .include(source!("index/table.wgsl"))
            .param("entries", Divisor(self.entries(row_ids)))
            .param("tables_per_list", Divisor(self.outer / self.lists.max(1)))
            .param("outer", self.outer)
            .param("rows", self.rows)
    }

    /// The samples of a `vmap` as more tables, for an op whose first input is its row ids.
    pub fn batched(self, call: &BatchCall) -> Result<Picks> {
        let table = Self { outer: self.outer.saturating_mul(call.size), ..self };
        if !call.is_batched[0] && self.lists == 1 {
            return Ok(table.at(call.inputs[0]));
        }
        Ok(Self { lists: self.lists.saturating_mul(call.size), ..table }.at(&call.merged(0)?))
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

/// The base of a scatter under `vmap`. The number that stands for a table of zeros stays one.
pub(super) fn batched_base(call: &BatchCall) -> Result<Tensor> {
    if matches!(call.inputs[1].storage(), Storage::Constant(_)) { Ok(call.inputs[1].clone()) } else { call.whole(1) }
}

/// New memory of `ty`, full of `value`.
pub(super) fn filled(program: &mut Program, value: i32, ty: &TensorType) -> Result<Operand> {
    program.copy(&Operand::constant(value, ty.dtype).broadcast_to(&ty.shape))
}

/// The row that an entry names, if any.
pub(super) fn row_id(row_ids: &HostArray, entry: usize) -> Option<usize> {
    usize::try_from(row_ids.get(entry).int()).ok()
}

/// Those of `count` entries that name a `row`, sorted by it and otherwise in order.
pub(super) fn entries_by_row(count: usize, row: impl Fn(usize) -> Option<usize>) -> Result<Vec<u32>> {
    let row = |entry: u32| row(entry as usize);
    let mut entries = try_collect((0..count as u32).filter(|&entry| row(entry).is_some()))?;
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
