//! The table of product kernels: which one, with which tile, suits a product on a kind of adapter.

use super::Product;
use super::square::Square;
use crate::program::{BYTE_WORK, CHOICES, Kernel, Target, Tiles};
use crate::wgsl::source;

/// The workgroup size of the kernels that use workgroup memory.
const LANES: usize = 256;
/// The blocks of a lane on a software adapter, for each of the [`Choices`](crate::program::Choices).
const STACKS: [usize; CHOICES] = [2, 4, 6];
const STRIP_LANES: usize = 128;
const SIMD_LANES: usize = Tiles::Software.tuning().simd_lanes;
const BUSY_GROUPS: usize = Tiles::Hardware.tuning().busy_groups;

/// A kernel of `shaders/linalg/`. A quad is four columns, and `steps` is how far one iteration of its loop goes along
/// k. A `strip` is how far one load goes, and `members` is how many lanes share a sum.
#[derive(Clone, Copy, Debug)]
pub(super) enum ProductTiling {
    Direct,
    Registers { rows: usize, quads: usize, steps: usize, lanes: usize },
    Blocks { stacked: usize, lanes: usize },
    Square(Square),
    Skinny { rows: usize, quads: usize, steps: usize },
    Strips { rows: usize, strip: usize, members: usize, lanes: usize },
}

impl ProductTiling {
    pub fn choose(product: &Product, target: &Target) -> Self {
        match target.tiles {
            _ if product.dtype.size() == 8 => Self::Direct,
            _ if let Some(square) = Square::cooperative(product, target) => Self::Square(square),
            Tiles::Software => Self::for_software(product, target),
            Tiles::Hardware => Self::for_hardware(product, target),
        }
    }

    fn for_software(product: &Product, target: &Target) -> Self {
        let registers = |rows, quads, steps| Self::Registers { rows, quads, steps, lanes: SIMD_LANES };
        let strips = |rows, strip| Self::Strips { rows, strip, members: 1, lanes: SIMD_LANES };
        match (product.rows, product.columns) {
            (_, ..8) | (..=4, ..16) => Self::Direct,
            (..=8, _) if let Some(strip) = product.strip => strips(if product.rows == 1 { 1 } else { 4 }, strip),
            // One row reads each element of `right` once, so it goes the way that uses whole cache lines.
            (1, 128..) if !product.right_along_depth => registers(1, 4, 1),
            (1, _) => registers(1, 1, 4),
            (..=8, _) => registers(4, 1, 2),
            _ if product.is_strided && product.vectors[..2].iter().all(|&vector| vector > 1) => {
                let stacked = STACKS[target.choices.of(product.size()).unwrap_or(1)];
                Self::Blocks { stacked, lanes: SIMD_LANES }
            }
            _ if let Some(strip) = product.strip => strips(16, strip),
            _ => registers(16, 1, 2),
        }
    }

    fn for_hardware(product: &Product, target: &Target) -> Self {
        let &Product { batches, rows, columns, .. } = product;
        // How many quads each lane may keep in workgroup memory. The downlevel limit is just short of four.
        let room = if target.workgroup_bytes >= 4 * 16 * LANES { 4 } else { 2 };
        let few = if rows == 1 { 1 } else { room };
        if let Some(strip) = product.strip.filter(|_| rows <= 16 && product.is_long()) {
            // Eight lanes read a cache line. More share a sum only where the columns alone would leave the GPU idle.
            let suffice = |&(members, longest): &(usize, usize)| {
                batches * columns.div_ceil(4) >= BUSY_GROUPS * STRIP_LANES / members || product.depth <= longest * strip
            };
            let members = [(8, 8), (32, 256)].into_iter().find(suffice).map_or(STRIP_LANES, |(members, _)| members);
            Self::Strips { rows: if rows == 1 { 1 } else { 4 }, strip, members, lanes: STRIP_LANES }
        } else if rows <= 16 && product.is_long() {
            let widest = if product.right_along_depth { 8 } else { 32 };
            Self::Skinny { rows: few, quads: columns.div_ceil(4).min(widest).next_power_of_two(), steps: 2 }
        } else if rows <= 16 && columns >= 128 {
            Self::Registers { rows: few, quads: 1, steps: 1, lanes: 64 }
        } else if rows * columns < 512 && !product.is_long() {
            Self::Direct
        } else {
            Self::Square(Square::staged(product, target))
        }
    }

    /// The rows and columns of a tile, and how far one iteration goes along k.
    pub fn extent(self) -> [usize; 3] {
        match self {
            Self::Direct => [1, 1, 1],
            Self::Registers { rows, quads, steps, lanes } => [rows, 4 * quads * lanes, steps],
            Self::Blocks { stacked, lanes } => [4 * stacked, 4 * lanes, 4],
            Self::Square(square) => square.extent(),
            Self::Skinny { rows, quads, steps } => [rows, 4 * quads, steps * LANES / quads],
            Self::Strips { rows, strip, members, lanes } => [rows, 4 * lanes / members, members * strip],
        }
    }

    /// How many elements one access to `left`, `right` and `out` moves.
    pub fn vectors(self, product: &Product) -> [usize; 3] {
        let [left, right, out] = product.vectors;
        let [left, right] = match self {
            Self::Direct => return [1; 3],
            Self::Registers { .. } | Self::Skinny { .. } => {
                [1, if product.right_along_depth { 1 } else { right.min(4) }]
            }
            Self::Blocks { .. } => [4, 4],
            Self::Square(square) => [left, right].map(|vector| vector.min(4 * square.fetches())),
            Self::Strips { .. } => [4, 1],
        };
        // A lane that stores a vector owns adjacent columns, which would spread its neighbours' loads of single ones.
        let is_free =
            right > 1 || product.right_along_depth || matches!(self, Self::Square(square) if square.is_cooperative());
        [left, right, if is_free { out } else { 1 }]
    }

    /// How far one iteration of the innermost loop may go along k, for a driver's cap on iterations.
    pub fn innermost_steps(self) -> usize {
        if let Self::Strips { members, .. } = self { 4 * members } else { self.extent()[2] }
    }

    /// How many tiles there are along the batch, the rows and the columns.
    pub fn tiles(self, product: &Product) -> [usize; 3] {
        let [height, width, _] = self.extent();
        [product.batches, product.rows.div_ceil(height), product.columns.div_ceil(width)]
    }

    /// How many tiles keep the adapter busy, and the shortest run of k that is worth splitting off to get them.
    pub fn occupancy_target(self, tiles: Tiles) -> (usize, usize) {
        match (tiles, self) {
            // Decoding is bound by dispatches, so a second one is worth it only for a very long k.
            (_, Self::Strips { .. }) => (tiles.tuning().busy_groups, 16_384),
            (Tiles::Software, Self::Direct) => (4096, 1024),
            (Tiles::Software, _) => (tiles.tuning().busy_groups, 1024),
            (Tiles::Hardware, Self::Direct) => (BUSY_GROUPS * LANES, 128),
            (Tiles::Hardware, Self::Skinny { .. }) => (2 * BUSY_GROUPS, 8 * self.extent()[2]),
            (Tiles::Hardware, _) => (BUSY_GROUPS, 256),
        }
    }

    /// The work of one multiply-add, which outside a tile is that of loading its factors.
    pub fn cost(self) -> u64 {
        if matches!(self, Self::Direct) { 8 * BYTE_WORK } else { 1 }
    }

    /// A launch of `count` tiles.
    pub fn kernel(self, count: usize, product: &Product) -> Kernel {
        match self {
            Self::Direct => Kernel::threads(source!("linalg/direct.wgsl"), "product_direct", count),
            Self::Registers { rows, quads, steps, lanes } => {
                Kernel::groups(source!("linalg/registers.wgsl"), "product_in_registers", count, lanes)
                    .unrolled("ROWS", rows)
                    .unrolled("QUADS", quads)
                    .unrolled("STEPS", steps)
            }
            Self::Blocks { stacked, lanes } => {
                Kernel::groups(source!("linalg/blocks.wgsl"), "product_by_blocks", count, lanes)
                    .unrolled("STACKED", stacked)
                    .unrolled("FOUR", 4)
                    .flag("LEFT_ALONG_DEPTH", product.left_along_depth)
                    .flag("RIGHT_ALONG_DEPTH", product.right_along_depth)
            }
            Self::Square(square) => square.kernel(count, product),
            Self::Skinny { rows, quads, steps } => {
                Kernel::groups(source!("linalg/skinny.wgsl"), "product_skinny", count, LANES)
                    .unrolled("ROWS", rows)
                    .unrolled("STEPS", steps)
                    .param("quads", quads)
            }
            Self::Strips { rows, strip, members, lanes } => {
                // A software adapter spills whatever a long loop body loads, and then takes twice the time.
                let define = if members == 1 && rows > 1 { Kernel::constant } else { Kernel::unrolled };
                let kernel = Kernel::groups(source!("linalg/strips.wgsl"), "product_by_strips", count, lanes);
                define(kernel, "STRIP_QUADS", strip / 4)
                    .unrolled("ROWS", rows)
                    .unrolled("FOUR", 4)
                    .constant("MEMBERS", members)
                    .function("FINISH", &[if members == 1 { "store_own_sums" } else { "store_team_sums" }])
            }
        }
    }
}
