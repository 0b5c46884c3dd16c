//! The weights and slopes of a block of queries on the CPU device, and products with them.

use std::ops::Range;

use super::arguments::{Attention, Inputs, Sizes, with_last};
use crate::cpu::math::{exponentiate, peak, scale, total};
use crate::cpu::{Contiguous, Cpu, CpuArray, Matrix, MatrixStack, Reader, Scratch, Tile, vectorized};
use crate::error::Result;
use crate::ops::reduce::Exponentials;

/// Enough queries to repay packing the keys, and few enough that a causal mask hides little of their scores.
const BLOCK: usize = 96;
/// The weight and the slope of a hidden key, where those are skipped. No other is a negative zero.
const SKIPPED: f32 = -0.0;

/// A call, whose queries are numbered through all heads. Those of one key head are adjacent.
pub(super) struct Scoring<'a> {
    op: Attention,
    pub sizes: Sizes,
    cpu: &'a Cpu,
    pub q: Contiguous<f32>,
    pub k: MatrixStack<'a>,
    pub v: MatrixStack<'a>,
    /// With whether it is added to the scores, rather than `bool`.
    mask: Option<(Reader<'a>, bool)>,
    offset: Option<Reader<'a>>,
    skips_hidden: bool,
}

/// The weights of a block of queries for some `keys`, one row after another.
pub(super) struct Weights {
    pub rows: Scratch<f32>,
    pub keys: Range<usize>,
    /// Each query's peak score and sum of exponentials.
    pub statistics: Vec<[f32; 2]>,
}

impl<'a> Scoring<'a> {
    pub fn new(op: Attention, cpu: &'a Cpu, inputs: &'a [CpuArray], skips_hidden: bool) -> Result<Self> {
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
            skips_hidden,
        })
    }

    /// The queries of one key head.
    pub fn sharers(&self) -> usize {
        self.sizes.sharing() * self.sizes.queries
    }

    /// The queries of a block, which shares those of a key head evenly.
    pub fn block(&self) -> usize {
        self.sharers().div_ceil(self.sharers().div_ceil(BLOCK))
    }

    pub fn cost(&self) -> usize {
        let Sizes { heads, queries, width, value_width, .. } = self.sizes;
        let lasts = (queries - 1..self.sizes.rows()).step_by(heads * queries);
        let seen = lasts.map(|row| self.seen(row).len()).fold(0, usize::saturating_add);
        (heads * queries).saturating_mul(seen).saturating_mul(8 + (width + value_width) / 16)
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

    pub fn weights(&self, queries: Range<usize>) -> Result<Weights> {
        let (Sizes { keys: all, width, .. }, seen) =
            (self.sizes, Vec::from_iter(queries.clone().map(|row| self.seen(row))));
        let span =
            seen.iter().filter(|seen| !seen.is_empty()).cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let keys = span.map_or(0..1, |span| if span.end > all { 0..all } else { span });
        let (mut rows, mut room) = (self.cpu.scratch(queries.len() * keys.len())?, self.cpu.scratch(keys.len())?);
        let (q, k) = (Matrix::rows(&self.q, width).skip(queries.start), self.k.get(queries.start / self.sharers()));
        product(self.cpu, [q, k.skip(keys.start)], width, &mut rows, keys.len(), false)?;
        let mut zeros = self.cpu.scratch(if self.skips_hidden { keys.len() } else { 0 })?;
        let each = rows.chunks_mut(keys.len()).zip(queries).zip(seen).map(|((products, row), seen)| {
            let mut to_scores = |products: &mut [f32]| {
                self.score(products, row * all + keys.start, &mut room);
                hide_unseen(
                    products,
                    if seen.is_empty() { 0..0 } else { seen.start - keys.start..seen.end - keys.start },
                );
            };
            if !self.skips_hidden {
                to_scores(products);
                return softmax(products);
            }
            zeros.fill(0.0);
            to_scores(&mut zeros);
            softmax_of_seen(products, self.op.scale, &zeros)
        });
        Ok(Weights { statistics: each.collect(), rows, keys })
    }

    /// The gradients of the scores that have these `weights`, from query `first` on, times `factor`.
    pub fn slopes(&self, weights: &Weights, first: usize, [y, grad]: [&[f32]; 2], factor: f32) -> Result<Scratch<f32>> {
        let (Weights { rows: weights, keys, .. }, width) = (weights, self.sizes.value_width);
        let (grads, v) = (Matrix::rows(grad, width).skip(first), self.v.get(first / self.sharers()).skip(keys.start));
        let mut slopes = self.cpu.scratch(weights.len())?;
        product(self.cpu, [grads, v], width, &mut slopes, keys.len(), false)?;
        vectorized!(for ((slopes, weights), row) in
            slopes.chunks_mut(keys.len()).zip(weights.chunks(keys.len())).zip(first..)
        {
            let own = row * width..(row + 1) * width;
            let expected = total([&grad[own.clone()], &y[own]], |[grad, y]| f64::from(grad) * f64::from(y)) as f32;
            for (slope, &weight) in slopes.iter_mut().zip(weights) {
                *slope = if is_skipped(weight) { SKIPPED } else { weight * (*slope - expected) * factor + 0.0 };
            }
        });
        Ok(slopes)
    }

    /// As [`product`], whose left factor is weights or slopes.
    pub fn weigh(
        &self,
        [left, right]: [Matrix; 2],
        depth: usize,
        rows: &mut [f32],
        width: usize,
        adds: bool,
    ) -> Result<()> {
        if !self.skips_hidden {
            return product(self.cpu, [left, right], depth, rows, width, adds);
        }
        let (mut column, mut line) = (self.cpu.scratch(rows.len() / width)?, self.cpu.scratch(width)?);
        let mut sums = self.cpu.scratch::<f64>(rows.len())?;
        sums.iter_mut().zip(&*rows).for_each(|(sum, &x)| *sum = if adds { x.into() } else { 0.0 });
        vectorized!(for k in 0..depth {
            let (weights, line) = (left.transposed().row(k, &mut column), right.transposed().row(k, &mut line));
            for (sums, &weight) in sums.chunks_mut(width).zip(weights).filter(|(_, weight)| !is_skipped(**weight)) {
                sums.iter_mut().zip(line).for_each(|(sum, &x)| *sum += f64::from(weight) * f64::from(x));
            }
        });
        rows.iter_mut().zip(&*sums).for_each(|(x, &sum)| *x = sum as f32);
        Ok(())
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

/// As [`softmax`] of `products * scale + added`, in the reference's arithmetic. A key is hidden where minus infinity is added.
fn softmax_of_seen(products: &mut [f32], scale: f32, added: &[f32]) -> [f32; 2] {
    let score = |product: f32, added: f32| {
        (added != f32::NEG_INFINITY).then(|| f64::from(product) * f64::from(scale) + f64::from(added))
    };
    let all = Exponentials::of(products.iter().zip(added).filter_map(|(&product, &added)| score(product, added)));
    for (x, &added) in products.iter_mut().zip(added) {
        *x = score(*x, added).map_or(SKIPPED, |score| all.probability(score) as f32);
    }
    [all.peak.max(f32::MIN.into()) as f32, all.total as f32]
}

#[inline(always)]
fn is_skipped(weight: f32) -> bool {
    weight.to_bits() == SKIPPED.to_bits()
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
