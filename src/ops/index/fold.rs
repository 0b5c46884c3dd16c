//! The launches that combine sorted updates into rows. `shaders/index/scatter_reduce.wgsl` has the method.

use super::table::Table;
use crate::error::Result;
use crate::layout::TensorType;
use crate::ops::order::Sorted;
use crate::program::{BYTE_WORK, Operand, Program};
use crate::wgsl::{Divisor, source};

/// A block combines 64 of the level below.
const BLOCK_BITS: usize = 6;
/// The most blocks at the top level, all of which one invocation may have to combine. Four levels reach 2^34 entries.
const TOP_BLOCKS: usize = 1024;

/// A segmented reduction into the rows of `table`.
pub(super) struct RowFold<'a> {
    pub table: Table,
    /// The WGSL function of two elements.
    pub combine: &'static str,
    /// The lists of row ids. Equal ones need only be adjacent.
    pub sorted: Sorted,
    pub updates: &'a Operand,
    /// For each entry, the row of `updates` that it takes in place of its own, and that row's weight.
    pub sources: Option<[&'a Operand; 2]>,
    /// Whether what a row holds is combined with its updates, or replaced by them.
    pub reads_base: bool,
}

impl RowFold<'_> {
    pub fn launch(&self, program: &mut Program, y: &Operand) -> Result<()> {
        let (Table { outer, inner, .. }, Sorted { keys, order }) = (self.table, &self.sorted);
        let (entries, pieces) = (self.table.entries(keys.count()), self.table.pieces(program.target.tiles));
        let blocks = |level: usize| entries >> (BLOCK_BITS * level);
        let (mut levels, mut level_starts, mut all_blocks) = (0, [0; 4], 0);
        while blocks(levels) > TOP_BLOCKS {
            level_starts[levels] = all_blocks as u32;
            levels += 1;
            all_blocks += blocks(levels);
        }
        let partials = program.allocate(&TensorType::new(y.dtype.wide(), [outer, all_blocks, inner]))?;
        let kernel = |function, blocks: usize, level: usize, inputs: &[_], output| {
            let (source, threads) = (source!("index/scatter_reduce.wgsl"), outer * blocks * pieces.per_row);
            let kernel = self
                .table
                .describe(pieces.kernel((source, function), threads, inputs, output), keys.count())
                .function("COMBINE", &[self.combine])
                .constant("BLOCK_BITS", BLOCK_BITS)
                .param("pieces", Divisor(pieces.per_row))
                .param("blocks", Divisor(blocks))
                .param("level_starts", level_starts)
                .param("level", level)
                .param("all_blocks", all_blocks)
                .param("inner", inner)
                .input("keys", keys)
                .input("order", order);
            let Some([sources, weights]) = self.sources else { return kernel.function("UPDATE", &["own_update"]) };
            let kernel =
                kernel.function("UPDATE", &["weighted_source"]).work(4 * BYTE_WORK * entries as u64 * inner as u64);
            kernel.input("sources", sources).input("weights", weights)
        };
        let read = [("updates", self.updates), ("partials", &partials)];
        for level in 1..=levels {
            program.launch(kernel("fold_blocks", blocks(level), level, &read[..1], read[1]))?;
        }
        let kernel = kernel("fold_rows", entries, levels, &read, ("y", y));
        program.launch(kernel.param("reads_base", u32::from(self.reads_base)))
    }
}
