//! Attention on the host, a query at a time.

use super::arguments::{Attention, Inputs, Sizes, with_last};
use crate::error::Result;
use crate::host::{HostArray, sums_for, try_collect};
use crate::layout::{Shape, TensorType};
use crate::ops::reduce::Exponentials;

pub(super) struct OnHost<'a> {
    inputs: Inputs<'a, HostArray>,
    sizes: Sizes,
    score_shape: Shape,
    op: Attention,
}

fn row_of(matrix: &HostArray, row: usize) -> impl Iterator<Item = f64> {
    let width = matrix.shape()[matrix.shape().len() - 1];
    (row * width..(row + 1) * width).map(|at| matrix.get(at).float())
}

fn dot(a: impl Iterator<Item = f64>, b: impl Iterator<Item = f64>) -> f64 {
    a.zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `weight * values` to a row of `sums`, which are `width` wide.
fn add_to_row(sums: &mut [f64], row: usize, width: usize, weight: f64, values: impl Iterator<Item = f64>) {
    sums[row * width..].iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}

fn arrays(types: &[TensorType], values: &[Vec<f64>]) -> Result<Vec<HostArray>> {
    types.iter().zip(values).map(|(ty, values)| HostArray::from_fn(ty, |at| values[at])).collect()
}

impl<'a> OnHost<'a> {
    pub fn new(op: Attention, inputs: &'a [HostArray]) -> Self {
        let inputs = op.name_inputs(inputs);
        let sizes = Sizes::new(inputs.q.shape(), inputs.v.shape());
        Self { score_shape: with_last(inputs.q.shape(), sizes.keys), inputs, sizes, op }
    }

    /// The rows of a key head that a row of `q` sees.
    fn seen_keys(&self, row: usize) -> impl Iterator<Item = usize> {
        let Sizes { heads, queries, keys, .. } = self.sizes;
        let (batch, query) = (row / queries / heads, row % queries);
        let last = match self.inputs.offset {
            Some(lasts) if self.op.cache.is_ragged => lasts.get(batch * queries + query).int(),
            Some(offset) => query as i128 + offset.get(0).int(),
            None => query as i128 + i128::from(self.op.offset),
        };
        let end = (last + 1).max(0) as usize;
        (end.saturating_sub(self.op.window)..end.min(self.op.key_limit(self.sizes))).map(move |key| key % keys)
    }

    /// The rows of `k` that a row of `q` sees, each with its weight, and the statistics of their scores.
    fn weights(&self, row: usize) -> Result<(impl Iterator<Item = (usize, f64)>, Exponentials)> {
        let (Inputs { q, k, mask, .. }, Sizes { queries, keys, .. }) = (&self.inputs, self.sizes);
        let first_key = row / queries / self.sizes.sharing() * keys;
        let added = |key| match mask.map(|mask| (mask, mask.broadcast_index(row * keys + key, &self.score_shape))) {
            None => 0.0,
            Some((mask, at)) if mask.dtype().is_float() => mask.get(at).float(),
            Some((mask, at)) => mask.get(at).float().ln(),
        };
        let seen =
            self.seen_keys(row).map(|key| (first_key + key, added(key))).filter(|seen| seen.1 != f64::NEG_INFINITY);
        let scores = try_collect(
            seen.map(|(key, added)| (key, dot(row_of(q, row), row_of(k, key)) * f64::from(self.op.scale) + added)),
        )?;
        let all = Exponentials::of(scores.iter().map(|score| score.1));
        Ok((scores.into_iter().map(move |(key, score)| (key, all.probability(score))), all))
    }

    pub fn forward(&self, outputs: &[TensorType]) -> Result<Vec<HostArray>> {
        let (mut y, mut softmax) = (sums_for(&outputs[0])?, sums_for(&outputs[1])?);
        for row in 0..self.sizes.rows().min(y.len()) {
            let (weights, all) = self.weights(row)?;
            for (key, weight) in weights {
                add_to_row(&mut y, row, self.sizes.value_width, weight, row_of(self.inputs.v, key));
            }
            softmax[2 * row..][..2].copy_from_slice(&[all.peak.max(f32::MIN.into()), all.total]);
        }
        arrays(outputs, &[y, softmax])
    }

    /// The rows of `k` that a row of `q` sees, each with its weight and the gradient of its score.
    fn slopes(&self, row: usize, y: &HostArray, grad: &HostArray) -> Result<impl Iterator<Item = (usize, f64, f64)>> {
        let expected = dot(row_of(grad, row), row_of(y, row));
        let slope = move |key| dot(row_of(grad, row), row_of(self.inputs.v, key)) - expected;
        Ok(self.weights(row)?.0.map(move |(key, weight)| (key, weight, weight * slope(key))))
    }

    pub fn mask_backward(&self, y: &HostArray, grad: &HostArray, mask: &HostArray) -> Result<Vec<HostArray>> {
        let (mut sums, keys) = (sums_for(&mask.ty)?, self.sizes.keys);
        for row in 0..self.sizes.rows().min(y.count()) {
            for (key, _, slope) in self.slopes(row, y, grad)? {
                sums[mask.broadcast_index(row * keys + key % keys, &self.score_shape)] += slope;
            }
        }
        arrays(std::slice::from_ref(&mask.ty), &[sums])
    }

    pub fn backward(&self, y: &HostArray, grad: &HostArray, outputs: &[TensorType]) -> Result<Vec<HostArray>> {
        let (Inputs { q, k, v, .. }, Sizes { width, value_width, .. }) = (&self.inputs, self.sizes);
        let (mut of_q, mut of_k, mut of_v) = (sums_for(&q.ty)?, sums_for(&k.ty)?, sums_for(&v.ty)?);
        for row in 0..self.sizes.rows().min(y.count()) {
            for (key, weight, slope) in self.slopes(row, y, grad)? {
                let slope = slope * f64::from(self.op.scale);
                add_to_row(&mut of_q, row, width, slope, row_of(k, key));
                add_to_row(&mut of_k, key, width, slope, row_of(q, row));
                add_to_row(&mut of_v, key, value_width, weight, row_of(grad, row));
            }
        }
        arrays(outputs, &[of_q, of_k, of_v])
    }
}
