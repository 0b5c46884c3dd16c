//! Tensors seen as tables of rows, and lists of places in them.

use crate::dtype::DType;
use crate::error::Result;
use crate::host::HostArray;
use crate::kernel::{Source, source};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::tensor::Tensor;

/// A dense tensor as `[outer, rows, inner]`. The rows that a list of places picks from it are `[outer, entries, inner]`.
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
    /// An `i32` row number for each entry, or [`NO_PLACE`].
    pub places: Tensor,
}

/// The place of a bad index, or of padding. It reads zeros and writes nothing. Shaders know it as `NO_INDEX`.
const NO_PLACE: i32 = -1;

impl Table {
    pub fn new(name: &'static str, rows: usize, inner: usize, repeats: Repeats) -> Self {
        Self { name, outer: 1, rows, inner, repeats }
    }

    pub fn at(self, places: &Tensor) -> Picks {
        Picks { table: self, places: places.clone() }
    }

    /// How many low bits of a place tell every row from the others and from [`NO_PLACE`].
    pub fn place_bits(rows: usize) -> u32 {
        usize::BITS - rows.leading_zeros()
    }

    /// The pieces of a row, of which an invocation that moves rows owns one.
    pub fn pieces(self, tiles: Tiles) -> Pieces {
        // With a cache line each, a software adapter's lanes wait for their random rows at the same time. A GPU's
        // neighbouring lanes should touch neighbouring quads instead.
        let widths = if tiles == Tiles::Software { &[16, 4][..] } else { &[4] };
        let width = widths.iter().copied().find(|&width| self.inner.is_multiple_of(width)).unwrap_or(1);
        Pieces { width, per_row: self.inner / width }
    }
}

/// Runs of quads where rows are whole quads, and otherwise elements.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    pub width: usize,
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
                .output_quads(name, output);
            inputs.iter().fold(kernel, |kernel, (name, input)| kernel.input_quads(name, input))
        } else {
            let kernel = kernel.include(source!("index/singles.wgsl")).output(name, output);
            inputs.iter().fold(kernel, |kernel, (name, input)| kernel.input(name, input))
        }
    }
}

pub(super) fn places_type(count: usize) -> TensorType {
    TensorType::new(DType::I32, [count])
}

/// New memory of `ty`, full of `value`.
pub(super) fn filled(program: &mut Program, value: i32, ty: &TensorType) -> Result<Operand> {
    program.copy(&Operand::constant(value, ty.dtype).broadcast_to(&ty.shape))
}

pub(super) fn read_places(places: &HostArray) -> Vec<Option<usize>> {
    (0..places.count()).map(|entry| usize::try_from(places.get(entry).int()).ok()).collect()
}

pub(super) fn write_places(count: usize, mut place: impl FnMut(usize) -> Option<usize>) -> Result<HostArray> {
    HostArray::from_fn(&places_type(count), |entry| place(entry).map_or(NO_PLACE, |place| place as i32))
}

/// A list with one item for each axis, as a parameter whose length does not depend on the rank.
pub(super) fn per_axis(items: impl IntoIterator<Item = [u32; 4]>) -> [[u32; 4]; 8] {
    let mut list = [[0; 4]; 8];
    list.iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
    list
}
