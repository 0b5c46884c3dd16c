//! The square tiles of a GPU's large products, whose factors pass through workgroup memory.

use super::Product;
use crate::program::{CHOICES, Kernel, ProductSize, Target};
use crate::wgsl::source;

/// The lanes along a side of a staged tile, and the quads that each owns that way, for each of the
/// [`Choices`](crate::program::Choices). The first spreads a small product over the most lanes. The others read half as
/// much workgroup memory for each multiply-add, and the last half as much of the factors too.
const STAGED: [[usize; 2]; CHOICES] = [[16, 1], [8, 2], [16, 2]];
/// The blocks along a side of one subgroup's sums. Sixteen blocks of f32 take half of a GPU's registers.
const BLOCKS: usize = 4;
/// Below this size, most of a tile of cooperative matrices would be wasted.
const SMALLEST_COOPERATIVE: usize = 48;

#[derive(Clone, Copy, Debug)]
pub(super) struct Square {
    /// The quads along a side.
    side: usize,
    steps: usize,
    lanes: usize,
    method: Method,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    /// `shaders/linalg/staged.wgsl`.
    Staged { width: usize, stages: usize },
    /// `shaders/linalg/cooperative.wgsl`, whose matrices are `steps` wide.
    Cooperative,
}

impl Square {
    pub fn staged(product: &Product, target: &Target) -> Self {
        let size = product.size();
        // Only the second shape's lanes fetch two quads, which of a 16-bit factor are one load of 16 bytes.
        let is_wide = product.rows.min(product.columns) > 64 && !product.vectors.contains(&8);
        let usual = match size {
            ProductSize::Small => 0,
            ProductSize::Large if is_wide => 2,
            _ => 1,
        };
        let [width, quads] = STAGED[target.choices.of(size).filter(|&choice| choice < 2 || is_wide).unwrap_or(usual)];
        let (side, lanes) = (width * quads, width * width);
        let steps = (lanes / side).max(8);
        let stage_bytes = 2 * 16 * steps * (side + 1);
        Self {
            side,
            steps,
            lanes,
            method: Method::Staged { width, stages: (target.workgroup_bytes / stage_bytes).min(2) },
        }
    }

    /// `None` if cooperative matrices are off, or do not suit `product`.
    pub fn cooperative(product: &Product, target: &Target) -> Option<Self> {
        let (edge, [_, subgroup]) = (target.cooperative?, target.subgroup_sizes?);
        let side = 2 * BLOCKS * edge / 4;
        let square = Self { side, steps: edge, lanes: 4 * subgroup, method: Method::Cooperative };
        // Two stages of two factors in f16, and a block of sums for each subgroup.
        let bytes = 2 * 2 * 2 * 4 * side * (edge + 8) + 4 * 4 * edge * edge;
        let is_large = product.rows.min(product.columns).min(product.depth) >= SMALLEST_COOPERATIVE;
        (product.is_half && is_large && bytes <= target.workgroup_bytes).then_some(square)
    }

    pub fn is_cooperative(self) -> bool {
        matches!(self.method, Method::Cooperative)
    }

    /// The rows and columns of a tile, and how far one iteration goes along k.
    pub fn extent(self) -> [usize; 3] {
        [4 * self.side, 4 * self.side, self.steps]
    }

    /// How many quads of each factor a lane loads in an iteration.
    pub fn fetches(self) -> usize {
        (self.side * self.steps).div_ceil(self.lanes)
    }

    /// A launch of `count` tiles, which moves `product`'s vectors whole.
    pub fn kernel(self, count: usize, product: &Product) -> Kernel {
        let [left, right, _] = product.vectors;
        let along_depth = [left > 1 && product.left_along_depth, right > 1 && product.right_along_depth];
        let kernel = match self.method {
            Method::Staged { width, stages } => {
                Kernel::groups(source!("linalg/staged.wgsl"), "product_staged", count, self.lanes)
                    .constant("WIDTH", width)
                    .constant("STAGES", stages)
                    .unrolled("QUADS", self.side / width)
                    .unrolled("DEPTH_BLOCKS", self.steps / 4)
            }
            Method::Cooperative => {
                let load = |is_row_major| [if is_row_major { "coopLoadT" } else { "coopLoad" }];
                Kernel::groups(source!("linalg/cooperative.wgsl"), "product_cooperative", count, self.lanes)
                    .in_subgroups()
                    .function("BLOCK", &[if self.steps == 16 { "coop_mat16x16" } else { "coop_mat8x8" }])
                    .function("LEFTLOAD", &load(along_depth[0]))
                    .function("RIGHTLOAD", &load(!along_depth[1]))
                    .constant("EDGE", self.steps)
                    .unrolled("BLOCKS", BLOCKS)
            }
        };
        kernel
            .include(source!("linalg/fetch.wgsl"))
            .constant("SIDE", self.side)
            .constant("STEPS", self.steps)
            .unrolled("FETCHES", self.fetches())
            .unrolled("FOUR", 4)
            .function("LEFT", &["left", fetch_of(left)])
            .constant("LEFT_VECTOR", left / 4)
            .constant("RIGHT_VECTOR", right / 4)
            .flag("LEFT_ALONG_DEPTH", along_depth[0])
            .flag("RIGHT_ALONG_DEPTH", along_depth[1])
    }
}

/// The end of the name of the function that loads a quad of a factor, by vectors of this length.
pub(super) fn fetch_of(vector: usize) -> &'static str {
    match vector {
        1 => "elements",
        4 => "quad",
        _ => "octet",
    }
}
