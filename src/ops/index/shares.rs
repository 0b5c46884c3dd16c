//! What each update of a product, or of a segment's extreme, gets of the gradient. Both are made of ops, and so have
//! derivatives of their own.

use super::table::{Picks, Repeats, Table};
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Order;
use crate::ops::order::recurrence;
use crate::tensor::Tensor;

impl Picks {
    /// For each of the `f32` `updates`, the product of the others that name its row. Segmented scans from both ends
    /// need no division, so every derivative is right at a zero too.
    pub fn products_of_others(&self, updates: &Tensor) -> Result<Tensor> {
        if updates.is_empty() {
            return Ok(updates.clone());
        }
        let (Table { outer, inner, lists, .. }, entries) = (self.table, self.table.entries(self.row_ids.len()));
        let (keys, order) = self.row_ids.reshape([lists, 1, entries, 1])?.sort(2, Order::Ascending)?;
        let by_row = Table { rows: entries, repeats: Repeats::Never, ..self.table }.at(&order.flatten(0)?);
        let shape = [lists, outer / lists, entries, inner];
        let sorted = by_row.gather(updates, &shape)?;
        let is_first = keys.ne(keys.narrow(..entries - 1, 2)?.pad([[0, 0], [0, 0], [1, 0], [0, 0]], i32::MIN))?;
        let running = |starts: &Tensor, factors: &Tensor, is_reversed| {
            let ones = starts.cast(DType::F32)?.broadcast_to(shape)?;
            recurrence(&ones, &is_first.select(0.0, factors)?, 2, is_reversed)
        };
        let (before, after) =
            (running(&is_first, &sorted.roll(1, 2)?, false)?, running(&is_first.roll(-1, 2)?, &sorted, true)?);
        by_row.spread(&before.weigh_either(&after)?, updates.shape())
    }

    /// The gradient of `updates` from that of their `extremes`, which those that tie share evenly.
    pub fn share_among_ties(&self, updates: &Tensor, extremes: &Tensor, grad: &Tensor) -> Result<Tensor> {
        let is_tied = (updates.eq(self.gather(extremes, updates.shape()))? | updates.is_nan())?;
        let ties = self.spread(&is_tied.cast(DType::I32)?, grad.shape())?.maximum(1)?;
        let shares = (grad.cast(DType::F32)? / ties.cast(DType::F32))?.cast(grad.dtype())?;
        is_tied.select(self.gather(&shares, updates.shape()), 0.0)
    }
}
