//! The launches of attention for a few queries, as in decoding. `shaders/attention/decode.wgsl` has the method.

use super::lower::{FLASH, Lowering, ROW_KERNELS, bind_results};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::ops::reduce::STATISTICS;
use crate::program::{Kernel, LOOP_BUDGET, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

const DECODE: Source = source!("attention/decode.wgsl");
/// A workgroup's size, and so the keys of a tile.
const LANES: usize = 64;
/// Fewer keys than this are not worth a part of their own.
const LEAST_PART: usize = 2 * LANES;
/// One thread joins a query's parts in turn, so more are made only where the loop budget needs them.
const MOST_PARTS: usize = 32;

impl Lowering {
    pub fn decode(&self, program: &mut Program, outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (sizes, keys) = (self.sizes, self.most_keys(1));
        let (rows, quads) = (sizes.rows(), sizes.value_width.div_ceil(4));
        let across = quads.next_power_of_two().clamp(16, LANES);
        let slices = quads.div_ceil(across);
        // A tile takes an iteration for each quad of a key, two for each of a team's keys, and some for the mask.
        let most_tiles = (LOOP_BUDGET / (sizes.width.div_ceil(4) + 2 * across + 16)).max(1);
        let wanted = (program.target.tiles.tuning().busy_groups / (rows * slices)).min(keys / LEAST_PART);
        let parts = wanted.clamp(1, MOST_PARTS).max(keys.div_ceil(most_tiles * LANES));

        let common = |kernel: Kernel, slices| {
            self.bind_window(self.bind_offset(kernel.include(FLASH).include(ROW_KERNELS).include(STATISTICS)))
                .constant("LEAST_PART", LEAST_PART)
                .constant("TILE_KEYS", LANES)
                .param("y_width", sizes.value_width)
                .param("queries", Divisor(sizes.queries))
                .param("heads", Divisor(sizes.heads))
                .param("parts", Divisor(parts))
                .param("slices", Divisor(slices))
        };
        let kernel = common(Kernel::groups(DECODE, "attend_few", rows * slices * parts, LANES), slices)
            .constant("ACROSS", across)
            .work((rows * slices) as u64 * keys as u64 * 4 * (sizes.width + 4 * across) as u64)
            .param("scale", self.op.scale)
            .param("width", sizes.width)
            .param("sharing", Divisor(sizes.sharing()));
        let kernel = self.k.bind(self.q.bind(kernel, "q", "q_strides"), "k", "k_strides");
        let kernel = self.bind_mask(self.v.bind(kernel, "v", "v_strides"), false);

        let (y, softmax) = (program.allocate(&outputs[0])?, program.allocate(&outputs[1])?);
        let mut last = kernel;
        if parts > 1 {
            let mut allocate = |width| program.allocate(&TensorType::new(DType::F32, [rows, parts, width]));
            let (sums, part_softmax) = (allocate(sizes.value_width)?, allocate(2)?);
            program.launch(bind_results(last, &[("y", &sums)]).output("softmax", &part_softmax))?;
            let join = common(Kernel::threads(DECODE, "join_few", rows * quads), quads);
            let is_whole = sizes.value_width.is_multiple_of(4);
            let join = if is_whole { join.input_quads("parts", &sums) } else { join.input("parts", &sums) };
            last = join.input("part_softmax", &part_softmax);
        }
        program.launch(bind_results(last, &[("y", &y)]).output("softmax", &softmax))?;
        Ok(vec![y, softmax])
    }
}
