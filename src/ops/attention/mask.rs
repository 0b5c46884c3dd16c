//! The launches of a float mask's gradient. `shaders/attention/mask.wgsl` has the method.

use super::lower::{Lowering, MASK_AXES, Rows};
use super::tiling::AttentionTiling;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, Shape, TensorType};
use crate::ops::reduce::{innermost_first, sum_over};
use crate::program::{Operand, Program};
use crate::wgsl::{Divisor, source};

impl Lowering {
    /// The gradient of a mask of `ty`, which has an element for each key, for scores of `shape`.
    pub fn mask_backward(
        &self,
        program: &mut Program,
        saved: [&Operand; 3],
        shape: &[usize],
        ty: &TensorType,
    ) -> Result<Operand> {
        if saved[0].count() == 0 || ty.count() == 0 {
            return Ok(Operand::zeros(ty));
        }
        let (grad, statistics) = self.gather_statistics(program, saved)?;
        let (sizes, rank) = (self.sizes, shape.len() - 2);
        let mask = [&vec![1; shape.len() - ty.rank()], &ty.shape[..]].concat();
        let (kept, shared): (Vec<_>, Vec<_>) = (0..rank).partition(|&axis| mask[axis] > 1);
        let heads = Layout::dense(&shape[..rank]).permute(&[&kept[..], &shared].concat()).collapsed();
        let matrices: usize = mask[..rank].iter().product();
        let sharers = sizes.batches * sizes.heads / matrices;

        let (tiling, by_keys) = (AttentionTiling::blocks(program.target.tiles, 0), mask[rank] == 1);
        let mut sides: [[&Rows; 2]; 2] = [[&self.q, &grad], [&self.k, &self.v]];
        sides.rotate_left(usize::from(by_keys));
        let [rows, others] = sides.map(|side| side[0].length());
        let (blocks, other_tiles) = (rows.div_ceil(tiling.block()), others.div_ceil(tiling.tile()));
        let tiles = if by_keys { 1 } else { other_tiles };
        // Each part of the sharers has a sum of its own: a row for each head, or as few matrices as keep the adapter busy.
        let part_heads = if by_keys { 1 } else { sharers.div_ceil(tiling.busy_parts(matrices * blocks * tiles)) };
        let (parts, all_steps) = (sharers.div_ceil(part_heads), if by_keys { other_tiles } else { part_heads });
        let steps = tiling.most_tiles(sizes.width, sizes.value_width).min(all_steps);

        let dtype = if parts == 1 && steps == all_steps { ty.dtype } else { DType::F32 };
        let sums = program.allocate(&TensorType::new(dtype, [matrices, parts, ty.count() / matrices]))?;
        let units = matrices * parts * blocks * tiles;
        for first_step in (0..all_steps).step_by(steps) {
            let kernel = (self.kernel(tiling.kernel("mask_backward", units, program.target), by_keys, sides))
                .include(source!("attention/mask.wgsl"))
                .function("OFFSET", &["offset_saved"])
                .function("STORE", &[if by_keys { "store_row_totals" } else { "store_tile" }])
                .work(self.work((units * tiling.block()) as u64 * (steps * tiling.tile()) as u64))
                .param("others", others)
                .param("first_step", first_step)
                .param("steps", steps)
                .param("sharers", sharers)
                .param("part_heads", part_heads)
                .param("head_rank", heads.len())
                .param("head_axes", &innermost_first::<MASK_AXES>(&heads)[..])
                .param("tiles", Divisor(tiles))
                .param("blocks", Divisor(blocks))
                .param("parts", Divisor(parts))
                .param("heads", Divisor(sizes.heads));
            program.launch(kernel.input_quads("statistics", &statistics).output("y", &sums))?;
        }
        let total = sum_over(program, &sums, Shape::from_slice(&[1]))?;
        let total = program.reshape(&total, &ty.shape)?;
        program.narrowed(total, ty.dtype)
    }
}
