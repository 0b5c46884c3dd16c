//! Batches, epoch by epoch.

use std::fmt;
use std::sync::Arc;

use super::prefetch::prefetch;
use super::selection::Selection;
use crate::device::Device;
use crate::error::{Result, named};
use crate::ops::{Generator, threefry};
use crate::tree::{Leaves, Tree};

/// Gives the batch of these samples, of which there is at least one, in this epoch.
type LoadBatch<T> = Arc<dyn Fn(&[usize], usize) -> Result<T> + Send + Sync>;

/// The batches of a [`Dataset`](super::Dataset).
#[must_use]
pub struct DataLoader<T> {
    load: LoadBatch<T>,
    selection: Selection,
    size: usize,
    drops_last: bool,
    ahead: usize,
}

/// One rank's part of a batch, with its number of samples. A small batch leaves some ranks none.
pub(crate) type BatchShare<T> = Option<(T, usize)>;

impl<T: Tree + Send + 'static> DataLoader<T> {
    pub(super) fn new(selection: Selection, size: usize, load: LoadBatch<T>) -> Self {
        Self { load, selection, size, drops_last: false, ahead: 0 }
    }

    /// How many batches an epoch has.
    pub fn len(&self) -> usize {
        if self.drops_last { self.selection.len() / self.size } else { self.selection.len().div_ceil(self.size) }
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Leaves out a last batch that is not full.
    pub fn drop_last(self, drops_last: bool) -> Self {
        Self { drops_last, ..self }
    }

    /// Loads on a thread of its own, up to `batches` ahead of the caller.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { ahead: batches, ..self }
    }

    /// Applies `f` to each batch as it is loaded.
    pub fn map<U>(self, f: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> DataLoader<U> {
        self.then(move |batch, _, _| f(batch))
    }

    /// As [`map`](Self::map), for an `f` that draws random numbers. Its generator is on the batch's device, and
    /// depends only on `seed`, the epoch and the batch, so a resumed run draws the same.
    pub fn augment<U>(
        self,
        seed: u64,
        f: impl Fn(T, &Generator) -> Result<U> + Send + Sync + 'static,
    ) -> DataLoader<U> {
        self.then(move |batch, first, epoch| {
            let device = Leaves::of(&batch).tensors.first().map_or_else(Device::host, |x| x.device().clone());
            f(batch, &Generator::new(threefry(threefry(seed, epoch as u64), first as u64), &device)?)
        })
    }

    /// `f` also takes the index of the batch's first sample, and the epoch.
    fn then<U>(self, f: impl Fn(T, usize, usize) -> Result<U> + Send + Sync + 'static) -> DataLoader<U> {
        let Self { load, selection, size, drops_last, ahead } = self;
        let load = Arc::new(move |indices: &[usize], epoch| f(load(indices, epoch)?, indices[0], epoch));
        DataLoader { load, selection, size, drops_last, ahead }
    }

    /// The batches of the epoch with this number, from 0. One that fails to load is an error in its place, and the
    /// rest follow.
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if there is no room for the order, and
    /// [`Device`](crate::ErrorKind::Device) if no thread can be started to prefetch.
    pub fn epoch(&self, epoch: usize) -> Result<impl Iterator<Item = Result<T>> + Send + use<T>> {
        let shares = self.shares(epoch, 0, (0, 1))?;
        Ok(shares.filter_map(|share| share.map(|share| share.map(|(batch, _)| batch)).transpose()))
    }

    /// One rank's part of each batch of `epoch`, from batch `first` on. Nothing else is loaded.
    pub(crate) fn shares(
        &self,
        epoch: usize,
        first: usize,
        (rank, ranks): (usize, usize),
    ) -> Result<Box<dyn Iterator<Item = Result<BatchShare<T>>> + Send>> {
        named("epoch", || {
            let (order, load, size) = (self.selection.order(epoch)?, self.load.clone(), self.size);
            let shares = (first..self.len()).map(move |batch| {
                let own: Vec<_> = order[batch * size..].iter().take(size).skip(rank).step_by(ranks).copied().collect();
                (!own.is_empty()).then(|| Ok((load(&own, epoch)?, own.len()))).transpose()
            });
            Ok(if self.ahead == 0 {
                Box::new(shares) as Box<dyn Iterator<Item = _> + Send>
            } else {
                Box::new(prefetch(shares, self.ahead.min(self.len()))?)
            })
        })
    }

    /// What decides the batches, so that a run can tell that it resumes on the same ones.
    pub(crate) fn describe(&self) -> String {
        let order = self.selection.seed.map_or("in order".into(), |seed| format!("shuffled by seed {seed}"));
        format!("{} samples in {} batches of {}, {order}", self.selection.len(), self.len(), self.size)
    }
}

impl<T> Clone for DataLoader<T> {
    fn clone(&self) -> Self {
        Self { load: self.load.clone(), selection: self.selection.clone(), ..*self }
    }
}

impl<T> fmt::Debug for DataLoader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataLoader({} samples in batches of {})", self.selection.len(), self.size)
    }
}
