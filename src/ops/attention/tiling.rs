//! The shapes of attention's kernels, as `shaders/attention/flash.wgsl` names their parts.

use crate::program::{Kernel, LOOP_BUDGET, Target, Tiles};
use crate::wgsl::source;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// A workgroup stages tiles in shared memory.
    Tiles,
    /// A workgroup's lanes hold their own rows in registers, and read the same rows of the other side.
    Registers,
}

#[derive(Clone, Copy)]
pub(super) struct AttentionTiling {
    style: Style,
    down: usize,
    across: usize,
    rows: usize,
    span: usize,
    outs: usize,
    step: usize,
    /// How many units keep the adapter busy.
    enough_units: usize,
}

impl AttentionTiling {
    /// For blocks of rows, of which `columns` are to be summed.
    pub fn blocks(tiles: Tiles, columns: usize) -> Self {
        let quads = columns.div_ceil(4).next_power_of_two();
        let enough_units = tiles.tuning().busy_query_blocks;
        match tiles {
            Tiles::Hardware => {
                let outs = (quads / 8).clamp(1, 4);
                Self { style: Style::Tiles, down: 16, across: 8, rows: 4, span: 4, outs, step: 4, enough_units }
            }
            Tiles::Software => {
                let outs = quads.clamp(4, 16);
                Self { style: Style::Registers, down: 16, across: 1, rows: 2, span: 8, outs, step: 2, enough_units }
            }
        }
    }

    /// The rows that a unit owns.
    pub fn block(self) -> usize {
        self.rows * self.down
    }

    /// How many units it takes to cover `columns`.
    pub fn slices(self, columns: usize) -> usize {
        columns.div_ceil(4 * self.outs * self.across).max(1)
    }

    /// The rows of the other side that a unit takes at a time.
    pub fn tile(self) -> usize {
        self.span * self.across
    }

    /// Into how many parts to cut `others` rows, so that `units` of work become enough.
    pub fn parts(self, units: usize, others: usize) -> usize {
        (self.enough_units / units).min(others / (4 * self.tile())).max(1)
    }

    /// How many times `units` of work are enough.
    pub fn busy_parts(self, units: usize) -> usize {
        self.enough_units.div_ceil(units)
    }

    /// How many tiles fit the loop budget, when both products are taken and both sums.
    pub fn most_tiles(self, width: usize, pair_width: usize) -> usize {
        let quads = width.div_ceil(4) + pair_width.div_ceil(4);
        let (products, sum) = match self.style {
            Style::Tiles => (quads + 2 * quads.div_ceil(self.step), self.tile() / self.step + 2 * self.outs),
            Style::Registers => (quads, self.tile() / self.step + 1),
        };
        // The rest is for starting the loops, and for finding the mask of each head.
        (LOOP_BUDGET / (products + 2 * sum + 16)).max(1)
    }

    /// A launch of `function` for so many units.
    pub fn kernel(self, function: &'static str, units: usize, target: &Target) -> Kernel {
        let kernel = Kernel::groups(source!("attention/flash.wgsl"), function, units, self.down * self.across);
        let kernel = match self.style {
            Style::Tiles => kernel.include(source!("attention/tiles.wgsl")).function("SHAPE", &["tiles"]),
            Style::Registers => kernel.include(source!("attention/registers.wgsl")).function("SHAPE", &["registers"]),
        };
        let kernel = match self.style {
            Style::Tiles if target.subgroup_sizes.is_some() => kernel
                .include(source!("attention/subgroups.wgsl"))
                .function("POOL", &["tiles_pool_in_subgroups"])
                .in_subgroups(),
            Style::Tiles => kernel.function("POOL", &["tiles_pool"]),
            Style::Registers => kernel.function("POOL", &["registers_pool"]),
        };
        kernel
            .constant("DOWN", self.down)
            .unrolled("ACROSS", self.across)
            .unrolled("ROWS", self.rows)
            .unrolled("SPAN", self.span)
            .unrolled("OUTS", self.outs)
            .unrolled("STEP", self.step)
    }
}
