//! Launches a batch of matrix products, wherever their elements lie. Matmul and convolution both come here.

use super::tiling::Tiling;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernel::{Divisor, source};
use crate::layout::{Layout, TensorType};
use crate::program::{Kernel, LOOP_BUDGET, Operand, Program};

/// How many parts one invocation adds up in a pass.
const FAN_IN: usize = 128;

/// `out[row, column] = Σ left[row, k] * right[k, column]` for each of `batches`. No size is zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    /// A float or an unsigned integer.
    pub dtype: DType,
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// The strides between rows.
    pub left_row: isize,
    pub out_row: usize,
    /// Whether a factor's neighbours in memory are along k.
    pub left_along_depth: bool,
    pub right_along_depth: bool,
    /// Whether both factors are whole, aligned quads that way.
    pub has_quads: bool,
}

impl Product {
    /// Whether k is long enough for several lanes to share a sum.
    pub(super) fn is_long(&self) -> bool {
        self.depth >= 128
    }

    fn tiles(&self, tiling: Tiling) -> [usize; 3] {
        let [height, width, _] = tiling.extent();
        [self.batches, self.rows.div_ceil(height), self.columns.div_ceil(width)]
    }
}

/// A kernel for a product, and how k is split into runs. Each run sums into a part of its own, laid out as the result.
pub(crate) struct Plan {
    tiling: Tiling,
    run: usize,
    parts: usize,
    result: TensorType,
}

impl Plan {
    /// Splits k where there are too few tiles to fill the adapter, and where a loop would be too long.
    pub fn new(program: &Program, product: &Product, shape: &[usize]) -> Self {
        let tiling = Tiling::choose(product, program.target);
        let (wanted, shortest) = tiling.appetite(program.target.tiles);
        let [.., turn] = tiling.extent();
        let for_speed = (wanted / count(product.tiles(tiling))).min(product.depth / shortest);
        let parts = for_speed.max(product.depth.div_ceil(LOOP_BUDGET / 2 * turn));
        let run = product.depth.div_ceil(parts).next_multiple_of(turn);
        Self { tiling, run, parts: product.depth.div_ceil(run), result: TensorType::new(product.dtype, shape) }
    }

    /// Whether the kernel reads its factors as vectors.
    pub fn reads_quads(&self) -> bool {
        matches!(self.tiling, Tiling::Blocks { .. })
    }

    /// The type of the memory that the kernel writes: `[parts, elements]`.
    pub fn sums(&self) -> TensorType {
        self.holding(self.parts)
    }

    fn holding(&self, parts: usize) -> TensorType {
        let dtype = self.result.dtype;
        TensorType::new(if parts == 1 { dtype } else { dtype.wide() }, [parts, self.result.count()])
    }

    /// The launch for `product`, which is the planned one or a window of it. The caller adds the operands `left`,
    /// `right` and `out`, and the file that `shaders/linalg/tile.wgsl` asks for.
    pub fn kernel(&self, product: &Product) -> Kernel {
        let &Product { batches, rows, columns, depth, .. } = product;
        let tiles @ [_, row_tiles, column_tiles] = product.tiles(self.tiling);
        self.tiling
            .kernel(count(tiles).saturating_mul(self.parts), product)
            .include(source!("linalg/tile.wgsl"))
            .class("T", product.dtype)
            .param("batches", Divisor(batches))
            .param("row_tiles", Divisor(row_tiles))
            .param("column_tiles", Divisor(column_tiles))
            .param("rows", rows)
            .param("columns", columns)
            .param("depth", depth)
            .param("run", self.run)
            .param("part_size", self.result.count())
            .param("left_row", product.left_row)
            .param("out_row", product.out_row)
            .param("left_along_depth", u32::from(product.left_along_depth))
            .param("right_along_depth", u32::from(product.right_along_depth))
            .work(
                [batches, rows, columns, depth]
                    .iter()
                    .fold(self.tiling.cost(), |work, &size| work.saturating_mul(size as u64)),
            )
    }

    /// Adds up the parts that the kernel wrote.
    pub fn finish(&self, program: &mut Program, mut sums: Operand) -> Result<Operand> {
        let mut parts = self.parts;
        while parts > 1 {
            let out = program.allocate(&self.holding(parts.div_ceil(FAN_IN)))?;
            let kernel = Kernel::threads(source!("linalg/parts.wgsl"), "add_parts", out.count())
                .class("T", out.dtype)
                .constant("FAN_IN", FAN_IN)
                .param("part_size", Divisor(self.result.count()))
                .param("parts", parts);
            program.launch(kernel.input("parts", &sums).output("out", &out))?;
            (sums, parts) = (out, parts.div_ceil(FAN_IN));
        }
        Ok(sums.with_layout(Layout::dense(&self.result.shape)))
    }
}

fn count(tiles: [usize; 3]) -> usize {
    tiles.into_iter().fold(1, usize::saturating_mul)
}
