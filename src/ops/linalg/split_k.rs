//! Split-K: launches a product in partial products along the inner axis, and sums them afterwards.

use super::Product;
use super::square::fetch_of;
use super::tiling::ProductTiling;
use crate::error::Result;
use crate::layout::{Layout, TensorType};
use crate::program::{Kernel, LOOP_BUDGET, Operand, Program};
use crate::wgsl::{Access, Divisor, source};

/// How many parts one invocation adds up in a pass.
const FAN_IN: usize = 128;

/// A kernel for a product, and how k is split into runs. Each run sums into a part of its own, laid out as the result.
pub(crate) struct SplitK {
    tiling: ProductTiling,
    /// How many elements one access to `left`, `right` and `out` moves.
    vectors: [usize; 3],
    run: usize,
    parts: usize,
    result: TensorType,
}

impl SplitK {
    /// Splits k where there are too few tiles to fill the adapter, and where a loop would be too long.
    pub fn new(program: &Program, product: &Product, shape: &[usize]) -> Self {
        let tiling = ProductTiling::choose(product, program.target);
        let (wanted, shortest) = tiling.occupancy_target(program.target.tiles);
        let [.., steps] = tiling.extent();
        let for_speed = (wanted / count(tiling.tiles(product))).min(product.depth / shortest);
        let parts = for_speed.max(product.depth.div_ceil(LOOP_BUDGET / 2 * tiling.innermost_steps()));
        let run = product.depth.div_ceil(parts).next_multiple_of(steps);
        let (vectors, result) = (tiling.vectors(product), TensorType::new(product.dtype, shape));
        Self { tiling, vectors, run, parts: product.depth.div_ceil(run), result }
    }

    /// How the kernel needs `left`, `right` and `out` bound.
    pub fn accesses(&self) -> [Access; 3] {
        let read = |vector| match vector {
            1 => Access::Read,
            4 => Access::ReadQuads,
            _ => Access::ReadOctets,
        };
        let [left, right, out] = self.vectors;
        [read(left), read(right), if out == 1 { Access::Write } else { Access::WriteQuads }]
    }

    /// Whether the kernel reads `right` by strips, and `left` as vectors.
    pub fn reads_strips(&self) -> bool {
        matches!(self.tiling, ProductTiling::Strips { .. })
    }

    /// The type of the memory that the kernel writes: `[parts, elements]`.
    pub fn sums(&self) -> TensorType {
        parts_of(&self.result, self.parts)
    }

    /// The launch for `product`, which is the one that was split or a chunk of it. The caller adds the operands `left`,
    /// `right` and `out`, and the file that `shaders/linalg/tile.wgsl` asks for.
    pub fn kernel(&self, product: &Product) -> Kernel {
        let &Product { batches, rows, columns, depth, .. } = product;
        let tiles @ [_, row_tiles, column_tiles] = self.tiling.tiles(product);
        let [_, right, out] = self.vectors;
        let kernel =
            self.tiling.kernel(count(tiles).saturating_mul(self.parts), &Product { vectors: self.vectors, ..*product });
        let kernel = if matches!(self.tiling, ProductTiling::Direct) { kernel } else { kernel.fusible("out") };
        kernel
            .function("RIGHT", &["right", fetch_of(right)])
            .function("SUMS", &[if out == 1 { "each_sum" } else { "quad_of_sums" }])
            .flag("ADJACENT", right > 1 || (out > 1 && product.right_along_depth))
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
    pub fn finish(&self, program: &mut Program, sums: Operand) -> Result<Operand> {
        add_parts(program, sums, &self.result)
    }
}

/// The type of `parts` partial sums of each element of `result`. Only the last sum is rounded to a narrow dtype.
pub(crate) fn parts_of(result: &TensorType, parts: usize) -> TensorType {
    TensorType::new(if parts == 1 { result.dtype } else { result.dtype.wide() }, [parts, result.count()])
}

/// Adds up `sums`, which are [parts of](parts_of) `result`.
pub(crate) fn add_parts(program: &mut Program, mut sums: Operand, result: &TensorType) -> Result<Operand> {
    while let parts @ 2.. = sums.shape()[0] {
        let out = program.allocate(&parts_of(result, parts.div_ceil(FAN_IN)))?;
        let kernel = |function, threads| Kernel::threads(source!("linalg/parts.wgsl"), function, threads);
        let kernel = match result.count().is_multiple_of(4) && out.dtype.size() < 8 {
            true => kernel("add_quads_of_parts", out.count() / 4).input_quads("parts", &sums).output_quads("out", &out),
            false => kernel("add_parts", out.count()).input("parts", &sums).output("out", &out),
        };
        let kernel = kernel
            .class("T", out.dtype)
            .constant("FAN_IN", FAN_IN)
            .fusible("out")
            .param("part_size", Divisor(result.count()))
            .param("parts", parts);
        program.launch(kernel)?;
        sums = out;
    }
    Ok(sums.with_layout(Layout::dense(&result.shape)))
}

fn count(tiles: [usize; 3]) -> usize {
    tiles.into_iter().fold(1, usize::saturating_mul)
}
