//! How a scatter of maxima or minima divides its gradient.

use super::table::{Picks, Table, filled};
use crate::dtype::{DType, Domain};
use crate::error::Result;
use crate::host::{HostArray, HostCall, try_collect, try_repeat};
use crate::layout::TensorType;
use crate::ops::order::{Sorted, sort_keys};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/tie_weights.wgsl");

/// Takes the row ids, base, updates and result of a scatter. Gives the weight of the result's gradient for each element
/// of the base and of the updates, as if these were applied one by one with `maximum` or `minimum`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct TieWeights {
    table: Table,
}

impl Op for TieWeights {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[1].dtype.require(Domain::Floats)?;
        Ok(inputs[1..3].to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (row_ids, x, updates, y) = (inputs[0].bits(), &inputs[1], &inputs[2], &inputs[3]);
        let ties = program.allocate(&TensorType::new(DType::U32, [updates.count()]))?;
        let kernel = |function| Kernel::threads(SOURCE, function, ties.count()).input("y", y);
        let find = self.table.describe(kernel("find_ties"), row_ids.count()).param("inner", Divisor(self.table.inner));
        program.launch(find.input("row_ids", &row_ids).input("updates", updates).output("ties", &ties))?;
        let Sorted { keys, order } = sort_keys(program, &ties, None, Table::row_id_bits(y.count()))?;
        let weights = vec![filled(program, 1, &outputs[0])?, program.allocate(&outputs[1])?];
        let weight = kernel("share_ties").input("keys", &keys).input("order", &order).input("x", x);
        program.launch(weight.output("x_weights", &weights[0]).output("update_weights", &weights[1]))?;
        Ok(weights)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, x, updates, y) = (&call.inputs[0], &call.inputs[1], &call.inputs[2], &call.inputs[3]);
        let inner = self.table.inner;
        let is_result = |value: f64, at: usize| value == y.get(at).float() || value.is_nan();
        let tie = |index: usize| {
            let at = self.table.picked_row(row_ids, index / inner)? * inner + index % inner;
            is_result(updates.get(index).float(), at).then_some(at)
        };
        let mut ties = try_collect((0..x.count()).map(|at| u32::from(is_result(x.get(at).float(), at))))?;
        (0..updates.count()).filter_map(tie).for_each(|at| ties[at] += 1);

        // Going back, each tie takes half of what is left, and the earliest takes it all.
        let (mut left, mut taken) = (try_repeat(1f64, x.count() as u64)?, HostArray::zeros(&updates.ty)?);
        for (index, at) in (0..updates.count()).rev().filter_map(|index| Some((index, tie(index)?))) {
            ties[at] -= 1;
            let share = if ties[at] == 0 { left[at] } else { left[at] / 2.0 };
            taken.set(index, share)?;
            left[at] -= share;
        }
        Ok(vec![HostArray::from_fn(&x.ty, |at| left[at])?, taken])
    }

    // The weights are constant between ties.
    fn stops_gradient(&self) -> bool {
        true
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        self.table.batched(call)?.tie_weights(&call.whole(1)?, &call.whole(2)?, &call.whole(3)?)
    }
}

impl Picks {
    /// The weights of `base` and of `updates` in the gradient of `result`.
    pub fn tie_weights(&self, base: &Tensor, updates: &Tensor, result: &Tensor) -> Result<Vec<Tensor>> {
        apply_all(TieWeights { table: self.table }, &[&self.row_ids, base, updates, result])
    }
}
