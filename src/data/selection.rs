//! Which samples a dataset has, and in what order each epoch takes them.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::host::{try_collect, try_to_vec};
use crate::ops::shuffle;

/// The stream of a seed that a split draws from, which no epoch reaches.
const SPLIT_STREAM: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub(super) struct Selection {
    /// Before sharding.
    count: usize,
    /// The samples' indices in their source, unless those are all of it.
    indices: Option<Arc<Vec<usize>>>,
    pub seed: Option<u64>,
    /// A shard takes every `stride`th position of the order, from `first`.
    first: usize,
    stride: usize,
}

impl Selection {
    pub fn all(count: usize) -> Self {
        Self { count, indices: None, seed: None, first: 0, stride: 1 }
    }

    pub fn len(&self) -> usize {
        self.count.saturating_sub(self.first).div_ceil(self.stride)
    }

    /// The source's index of the sample at `position`, without shuffling.
    pub fn index(&self, position: usize) -> Result<usize> {
        ensure!(position < self.len(), Index, "sample {position} is out of range for {} samples", self.len());
        Ok(self.unsharded(self.first + position * self.stride))
    }

    pub fn shard(&self, rank: usize, ranks: usize) -> Result<Self> {
        ensure!(rank < ranks, Argument, "rank {rank} is not one of {ranks}");
        let first = self.first.saturating_add(rank.saturating_mul(self.stride));
        Ok(Self { first, stride: self.stride.saturating_mul(ranks), ..self.clone() })
    }

    pub fn split(&self, fraction: f64) -> Result<[Self; 2]> {
        ensure!((0.0..=1.0).contains(&fraction), Argument, "the fraction must be from 0 to 1, and is {fraction}");
        let all = self.shuffled(SPLIT_STREAM)?;
        let (head, tail) = all.split_at(((all.len() as f64 * fraction).round() as usize).min(all.len()));
        let part =
            |own: &[usize]| Ok(Self { count: own.len(), indices: Some(try_to_vec(own)?.into()), ..self.clone() });
        Ok([part(head)?, part(tail)?])
    }

    /// The source's indices, in the order of `epoch`.
    pub fn order(&self, epoch: usize) -> Result<Vec<usize>> {
        Ok(self.shuffled(epoch as u64)?.into_iter().skip(self.first).step_by(self.stride).collect())
    }

    fn shuffled(&self, stream: u64) -> Result<Vec<usize>> {
        let mut all = try_collect((0..self.count).map(|position| self.unsharded(position)))?;
        self.seed.inspect(|&seed| shuffle(&mut all, seed, stream));
        Ok(all)
    }

    fn unsharded(&self, position: usize) -> usize {
        self.indices.as_ref().map_or(position, |indices| indices[position])
    }
}
