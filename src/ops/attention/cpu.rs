//! Attention on the CPU device, a block of queries at a time. Hidden keys are multiplied by a weight of zero, so a result
//! that is not finite may be their fault, and is left to the reference.

use std::ops::Range;

use super::arguments::{Attention, Inputs, Sizes, with_last};
use crate::cpu::math::{exponentiate, peak, scale, sum, total};
use crate::cpu::{
    Computed, Contiguous, Cpu, CpuArray, CpuCall, Matrix, MatrixStack, Reader, Scratch, Tile, computed, vectorized,
};
use crate::error::Result;

/// Enough queries to repay packing the keys, and few enough that a causal mask hides little of their scores.
const BLOCK: usize = 96;

/// A call, whose queries are numbered through all heads. Those of one key head are adjacent.
struct Scoring<'a> {
    op: Attention,
    sizes: Sizes,
    cpu: &'a Cpu,
    q: Contiguous<f32>,
    k: MatrixStack<'a>,
    v: MatrixStack<'a>,
    /// With whether it is added to the scores, rather than `bool`.
    mask: Option<(Reader<'a>, bool)>,
    offset: Option<Reader<'a>>,
}

/// The weights of a block of queries for some `keys`, one row after another.
struct Weights {
    rows: Scratch<f32>,
    keys: Range<usize>,
    /// Each query's peak score and sum of exponentials.
    statistics: Vec<[f32; 2]>,
}

impl<'a> Scoring<'a> {
    fn new(op: Attention, cpu: &'a Cpu, inputs: &'a [CpuArray]) -> Result<Self> {
        let Inputs { q, k, v, mask, offset } = op.name_inputs(inputs);
        let (sizes, heads) = (Sizes::new(q.shape(), v.shape()), &k.shape()[..k.shape().len() - 2]);
        let mask = mask.map(|mask| (Reader::new(mask, &with_last(q.shape(), sizes.keys)), mask.dtype.is_float()));
        let offset = offset.map(|offset| Reader::new(offset, offset.shape()));
        Ok(Self {
            op,
            sizes,
            cpu,
            q: cpu.floats(q)?,
            k: MatrixStack::new(k, heads),
            v: MatrixStack::new(v, heads),
            mask,
            offset,
        })
    }

    /// The queries of one key head.
    fn sharers(&self) -> usize {
        self.sizes.sharing() * self.sizes.queries
    }

    fn cost(&self) -> usize {
        let seen = self.seen(self.sizes.queries - 1).len();
        self.sizes.rows().saturating_mul(seen * (8 + (self.sizes.width + self.sizes.value_width) / 16))
    }

    /// The keys that a query sees. Those of a ring are numbered on past its end.
    fn seen(&self, row: usize) -> Range<usize> {
        let Sizes { heads, queries, .. } = self.sizes;
        let (batch, query) = (row / queries / heads, row % queries);
        let last = match &self.offset {
            Some(lasts) if self.op.cache.is_ragged => lasts.integer(batch * queries + query),
            Some(offset) => query as i128 + offset.integer(0),
            None => query as i128 + i128::from(self.op.offset),
        };
        let end = (last + 1).max(0) as usize;
        end.saturating_sub(self.op.window)..end.min(self.op.key_limit(self.sizes))
    }

    fn weights(&self, queries: Range<usize>) -> Result<Weights> {
        let (Sizes { keys: all, width, .. }, seen) =
            (self.sizes, Vec::from_iter(queries.clone().map(|row| self.seen(row))));
        let span =
            seen.iter().filter(|seen| !seen.is_empty()).cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let keys = span.map_or(0..1, |span| if span.end > all { 0..all } else { span });
        let (mut rows, mut room) = (self.cpu.scratch(queries.len() * keys.len())?, self.cpu.scratch(keys.len())?);
        let (q, k) = (Matrix::rows(&self.q, width).skip(queries.start), self.k.get(queries.start / self.sharers()));
        product(self.cpu, [q, k.skip(keys.start)], width, &mut rows, keys.len(), false)?;
        let each = rows.chunks_mut(keys.len()).zip(queries).zip(seen).map(|((scores, row), seen)| {
            self.score(scores, row * all + keys.start, &mut room);
            hide_unseen(scores, if seen.is_empty() { 0..0 } else { seen.start - keys.start..seen.end - keys.start });
            softmax(scores)
        });
        Ok(Weights { statistics: each.collect(), rows, keys })
    }

    /// From products to scores, whose mask starts at `first`. A product that is not finite becomes NaN unless it is hidden.
    fn score(&self, scores: &mut [f32], first: usize, room: &mut [f32]) {
        let (factor, hidden) = (self.op.scale, f32::NEG_INFINITY);
        let Some((mask, is_added)) = &self.mask else {
            return vectorized!(scores.iter_mut().for_each(|x| *x = *x * factor + *x * factor * 0.0));
        };
        let (mask, is_added) = (mask.read(first, room), *is_added);
        vectorized!(for (x, &mask) in scores.iter_mut().zip(mask) {
            let (is_hidden, added) = if is_added { (mask == hidden, mask) } else { (mask == 0.0, 0.0) };
            *x = if is_hidden { hidden } else { *x * factor + added + *x * factor * 0.0 };
        });
    }
}

/// Hides all but `seen`, which wraps around the end of `scores`.
fn hide_unseen(scores: &mut [f32], seen: Range<usize>) {
    let (start, count) = (seen.start % scores.len(), scores.len());
    let end = start + seen.len().min(count);
    scores[end.saturating_sub(count)..start].fill(f32::NEG_INFINITY);
    scores[end.min(count)..].fill(f32::NEG_INFINITY);
}

/// Gives the peak and the sum of exponentials. A query that sees nothing has weights of zero.
fn softmax(scores: &mut [f32]) -> [f32; 2] {
    let peak = peak(scores, 1.0).clamp(f32::MIN, f32::INFINITY);
    let total = exponentiate(scores, peak) as f32;
    scale(scores, 1.0 / total.clamp(1.0, f32::INFINITY));
    [peak, total]
}

/// Fills rows of `width` with the product of two factors, or adds it to them.
fn product(
    cpu: &Cpu,
    [left, right]: [Matrix; 2],
    depth: usize,
    rows: &mut [f32],
    width: usize,
    adds: bool,
) -> Result<()> {
    Tile { left: &left, right: &right, corner: [0; 2], depth, adds }
        .multiply(cpu, &mut Vec::from_iter(rows.chunks_mut(width)))
}

fn finite_results<const N: usize>(call: &CpuCall, results: [Scratch<f32>; N]) -> Computed {
    for result in &results {
        if !call.cpu.fold_rows(result, result.len(), |a, b| a + b, &|_, part| sum(part))?[0].is_finite() {
            return Ok(None);
        }
    }
    computed(results.into_iter().zip(call.outputs).map(|(result, ty)| CpuArray::of_floats(result, &ty.shape)))
}

pub(super) fn forward(op: Attention, call: CpuCall) -> Computed {
    let (cpu, scoring) = (call.cpu, Scoring::new(op, call.cpu, call.inputs)?);
    let (rows, width, sharers) = (scoring.sizes.rows(), scoring.sizes.value_width, scoring.sharers());
    let block = sharers.div_ceil(sharers.div_ceil(BLOCK));
    let (mut y, mut statistics) = (cpu.scratch::<f32>(rows * width)?, cpu.scratch::<f32>(2 * rows)?);
    let heads = y.chunks_mut(sharers * width).zip(statistics.chunks_mut(2 * sharers)).enumerate();
    let tasks = heads.flat_map(|(head, (y, statistics))| {
        y.chunks_mut(block * width).zip(statistics.chunks_mut(2 * block)).zip((head * sharers..).step_by(block))
    });
    cpu.for_each(scoring.cost(), tasks, |((y, own), first)| {
        let Weights { rows, keys, statistics } = scoring.weights(first..first + y.len() / width)?;
        own.copy_from_slice(statistics.as_flattened());
        let v = scoring.v.get(first / sharers).skip(keys.start).transposed();
        product(cpu, [Matrix::rows(&rows, keys.len()), v], keys.len(), y, width, false)
    })?;
    finite_results(&call, [y, statistics])
}

/// A task owns a key head, and finds the weights again.
pub(super) fn backward(op: Attention, call: CpuCall) -> Computed {
    let (cpu, inputs, scoring) = (call.cpu, &*call.inputs, Scoring::new(op, call.cpu, call.inputs)?);
    let (Sizes { keys, width, value_width, .. }, sharers) = (scoring.sizes, scoring.sharers());
    let (y, grad) = (cpu.floats(&inputs[inputs.len() - 3])?, cpu.floats(&inputs[inputs.len() - 1])?);
    let room = |input: usize| cpu.scratch::<f32>(inputs[input].count());
    let (mut of_q, mut of_k, mut of_v) = (room(0)?, room(1)?, room(2)?);
    let block = sharers.div_ceil(sharers.div_ceil(BLOCK));
    let heads =
        of_q.chunks_mut(sharers * width).zip(of_k.chunks_mut(keys * width)).zip(of_v.chunks_mut(keys * value_width));
    cpu.for_each(scoring.cost().saturating_mul(2), heads.enumerate(), |(head, ((of_q, of_k), of_v))| {
        of_k.fill(0.0);
        of_v.fill(0.0);
        for (of_q, first) in of_q.chunks_mut(block * width).zip((head * sharers..).step_by(block)) {
            let count = of_q.len() / width;
            let Weights { rows: weights, keys, .. } = scoring.weights(first..first + count)?;
            let [k, v] = [&scoring.k, &scoring.v].map(|all| all.get(head).skip(keys.start));
            let (q, grads) =
                (Matrix::rows(&scoring.q, width).skip(first), Matrix::rows(&grad, value_width).skip(first));
            let mut slopes = cpu.scratch(weights.len())?;
            product(cpu, [grads, v], value_width, &mut slopes, keys.len(), false)?;
            vectorized!(for ((slopes, weights), row) in
                slopes.chunks_mut(keys.len()).zip(weights.chunks(keys.len())).zip(first..)
            {
                let own = row * value_width..(row + 1) * value_width;
                let expected = total([&grad[own.clone()], &y[own]], |[grad, y]| f64::from(grad) * f64::from(y)) as f32;
                slopes
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(slope, weight)| *slope = weight * (*slope - expected) * op.scale);
            });
            let [slopes, weights] = [&slopes, &weights].map(|rows| Matrix::rows(rows, keys.len()));
            let (of_k, of_v) = (
                &mut of_k[keys.start * width..keys.end * width],
                &mut of_v[keys.start * value_width..keys.end * value_width],
            );
            product(cpu, [slopes, k.transposed()], keys.len(), of_q, width, false)?;
            product(cpu, [slopes, q].map(Matrix::transposed), count, of_k, width, true)?;
            product(cpu, [weights, grads].map(Matrix::transposed), count, of_v, value_width, true)?;
        }
        Ok(())
    })?;
    finite_results(&call, [of_q, of_k, of_v])
}
