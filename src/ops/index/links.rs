//! Entries that each link a row of a matrix `a` with a row of a matrix `b`. An op on them takes the row ids in `a`, and
//! then those in `b`.

use super::table::{filled, row_id, row_ids_type, write_row_ids};
use crate::error::Result;
use crate::host::{HostArray, HostCall, try_repeat};
use crate::layout::TensorType;
use crate::program::{BYTE_WORK, Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, source};

pub(super) const NAME: &str = "embedding_bag";

/// The columns that one invocation compares.
const COMPARED: usize = 32;

/// The rows of `a` and of `b` that an entry links, if it has both.
pub(super) fn linked_rows(inputs: &[HostArray], entry: usize) -> Option<(usize, usize)> {
    row_id(&inputs[0], entry).zip(row_id(&inputs[1], entry))
}

/// A launch of `shaders/index/links.wgsl` on row ids and both matrices, for so many `columns`.
pub(super) fn link_kernel(function: &'static str, threads: usize, inputs: &[Operand], columns: usize) -> Kernel {
    Kernel::threads(source!("index/links.wgsl"), function, threads)
        .work(8 * BYTE_WORK * inputs[0].count() as u64 * columns as u64)
        .param("width", inputs[2].shape()[1])
        .input("a_ids", &inputs[0].bits())
        .input("b_ids", &inputs[1].bits())
        .input("a", &inputs[2])
        .input("b", &inputs[3])
}

/// Under `vmap`, one list of row ids for matrices of so many `rows` that lie end to end.
pub(super) fn merged_ids(call: &BatchCall, input: usize, rows: usize) -> Result<Tensor> {
    let ids = call.whole(input)?;
    let starts = (Tensor::arange(0, call.size as i32, 1, ids.device())?.unsqueeze(1)? * rows)?;
    ids.lt(0)?.select(&ids, &ids + starts)?.flatten(0)
}

/// The same with the matrices. One that all samples share is not copied.
pub(super) fn merged_side(call: &BatchCall, ids: usize, matrix: usize) -> Result<[Tensor; 2]> {
    if !call.is_batched[matrix] {
        return Ok([call.merged(ids)?, call.inputs[matrix].clone()]);
    }
    Ok([merged_ids(call, ids, call.shape(matrix)[0])?, call.merged(matrix)?])
}

/// Takes row ids, the maxima `a` of linked rows, and `b`. Gives the position in `b` of each maximum, by the first entry
/// that has it, as a row id.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Winners;

impl Op for Winners {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![row_ids_type(inputs[2].count())])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (width, y) = (inputs[2].shape()[1], program.allocate(&outputs[0])?);
        let (winners, sharers) = (filled(program, -1, &outputs[0])?.bits(), width.div_ceil(COMPARED));
        let find = link_kernel("find_winners", inputs[0].count().saturating_mul(sharers), inputs, width);
        program.launch(find.param("sharers", Divisor(sharers)).atomics("winners", &winners))?;
        let locate = Kernel::threads(source!("index/links.wgsl"), "locate_winners", y.count());
        let locate = locate.param("columns", Divisor(width)).input("winners", &winners);
        program.launch(locate.input("b_ids", &inputs[1].bits()).output("y", &y.bits()))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (a, b, width) = (&call.inputs[2], &call.inputs[3], call.inputs[2].shape()[1]);
        let mut positions = try_repeat(None, a.count() as u64)?;
        for (to, from) in (0..call.inputs[0].count()).filter_map(|entry| linked_rows(call.inputs, entry)) {
            for (to, from) in (0..width).map(|column| (to * width + column, from * width + column)) {
                if b.get(from) == a.get(to) || b.get(from).float().is_nan() {
                    positions[to].get_or_insert(from);
                }
            }
        }
        Ok(vec![write_row_ids(a.count(), |at| positions[at])?])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let ([b_ids, b], a_ids) = (merged_side(call, 1, 3)?, merged_ids(call, 0, call.shape(2)[0])?);
        let positions = apply(Self, &[&a_ids, &b_ids, &call.merged(2)?, &b])?;
        let in_sample = positions.rem(call.shape(3).iter().product::<usize>());
        Ok(vec![positions.lt(0)?.select(&positions, in_sample)?])
    }
}
