//! Attention's backward from ordinary ops, through which it has derivatives of its own. This form stores the scores.

use super::arguments::{Attention, Inputs, Sizes, with_last};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::KeepAxes;
use crate::tensor::Tensor;

/// The gradient of the scores, with what it is made from. Each is `f32`, and has a matrix for each key head, with the
/// queries of all the heads that share it.
pub(super) struct ScoreGradient {
    queries: Tensor,
    keys: Tensor,
    grad: Tensor,
    weights: Tensor,
    of_scores: Tensor,
}

impl ScoreGradient {
    /// From the inputs of a backward op. The saved statistics depend on the queries and keys, so they are not used.
    pub fn new(op: Attention, inputs: &[Tensor]) -> Result<Self> {
        let named @ Inputs { q, k, v, .. } = op.name_inputs(inputs);
        let sizes = Sizes::new(q.shape(), v.shape());
        let by_key_head = |x: &Tensor, rows| {
            x.cast(DType::F32)?.reshape([sizes.batches * sizes.key_heads, rows, x.shape()[x.rank() - 1]])
        };
        let rows = sizes.sharing() * sizes.queries;
        let (queries, grad) = (by_key_head(q, rows)?, by_key_head(&inputs[inputs.len() - 1], rows)?);
        let (keys, values) = (by_key_head(k, sizes.keys)?, by_key_head(v, sizes.keys)?);

        let scores = (queries.matmul(&keys.transpose(1, 2)?)? * op.scale)?.reshape(with_last(q.shape(), sizes.keys))?;
        let weights = by_key_head(&weights(op, &named, sizes, scores)?, rows)?;
        let weighted = (grad.matmul(&values.transpose(1, 2)?)? * &weights)?;
        let of_scores = (&weighted - &weights * weighted.sum(KeepAxes(2)))?;
        Ok(Self { queries, keys, grad, weights, of_scores })
    }

    /// The gradients of the first three `inputs`.
    pub fn of_rows(self, op: Attention, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self { queries, keys, grad, weights, of_scores } = self;
        let scaled = (of_scores * op.scale)?;
        let grads =
            [scaled.matmul(&keys), scaled.transpose(1, 2)?.matmul(&queries), weights.transpose(1, 2)?.matmul(&grad)];
        grads.into_iter().zip(inputs).map(|(grad, x)| grad?.reshape(x.shape())?.cast(x.dtype())).collect()
    }

    pub fn of_mask(self, q: &Tensor, mask: &Tensor) -> Result<Tensor> {
        self.of_scores.reshape(with_last(q.shape(), self.keys.shape()[1]))?.sum_to(mask.shape())?.cast(mask.dtype())
    }
}

/// The softmax of each query's scores over the keys that it sees, or zeros if it sees none.
fn weights(op: Attention, inputs: &Inputs<Tensor>, sizes: Sizes, mut scores: Tensor) -> Result<Tensor> {
    let device = &scores.device().clone();
    let positions = |count: usize| Tensor::arange(0, count as i64, 1, device);
    let offset = inputs.offset.map_or_else(|| Tensor::full([], op.offset, device), |offset| Ok(offset.clone()))?;
    let age = ((positions(sizes.queries)?.unsqueeze(1)? + offset.cast(DType::I64))? - positions(sizes.keys))?;
    let mut is_seen = (age.ge(0)? & age.lt(op.window))?;
    if let Some(mask) = inputs.mask {
        if mask.dtype().is_float() {
            scores = (scores + mask.cast(DType::F32))?;
            is_seen = (is_seen & mask.ne(f32::NEG_INFINITY))?;
        } else {
            is_seen = (is_seen & mask)?;
        }
    }
    let hidden = is_seen.any(KeepAxes(-1))?.select(f32::NEG_INFINITY, 0.0)?;
    is_seen.select(is_seen.select(scores, hidden)?.softmax(-1), 0.0)
}
