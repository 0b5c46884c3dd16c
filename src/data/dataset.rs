//! Samples, before they are batched.

use std::fmt;
use std::sync::Arc;

use super::loader::DataLoader;
use super::selection::Selection;
use crate::error::{Result, ensure, error, named};
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

/// A type of your own that gives samples by index, for [`Dataset::new`].
///
/// ```
/// use wspore::data::{Dataset, Samples};
/// use wspore::prelude::*;
///
/// struct Squares(Device);
///
/// impl Samples for Squares {
///     type Sample = Tensor;
///
///     fn count(&self) -> usize {
///         3
///     }
///
///     fn get(&self, index: usize) -> Result<Tensor> {
///         Tensor::full([], (index * index) as u32, &self.0)
///     }
/// }
///
/// let batch = Dataset::new(Squares(Device::host())).batch(8)?.epoch(0)?.next().unwrap()?;
/// assert_eq!(batch.to_vec::<u32>()?, [0, 1, 4]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub trait Samples: Send + Sync + 'static {
    /// One sample, such as an input and its label. Tensors on one [host](crate::Device::host) device are uploaded a
    /// batch at a time, which is faster than one by one.
    type Sample: Tree + Send + 'static;

    /// How many samples there are.
    fn count(&self) -> usize;

    /// The sample at `index`, which is below the count.
    ///
    /// # Errors
    /// Any, such as an [`Error::new`](crate::Error::new). It reaches whoever asked for the batch.
    fn get(&self, index: usize) -> Result<Self::Sample>;
}

/// Samples that can be mapped, shuffled, split and sharded, and then [batched](Self::batch). Clones share their source.
#[must_use]
pub struct Dataset<T> {
    get: Arc<dyn Fn(usize) -> Result<T> + Send + Sync>,
    gather: Gatherer<T>,
    selection: Selection,
}

/// Gives the batch of these samples.
type Gatherer<T> = Arc<dyn Fn(&[usize]) -> Result<T> + Send + Sync>;

impl<T: Tree + Send + 'static> Dataset<T> {
    /// The samples of a type of your own.
    pub fn new(samples: impl Samples<Sample = T>) -> Self {
        Self::from_fn(samples.count(), move |index| samples.get(index))
    }

    /// `count` samples, which `get` gives by index. A batch stacks them along a new first axis.
    pub fn from_fn(count: usize, get: impl Fn(usize) -> Result<T> + Send + Sync + 'static) -> Self {
        let get = Arc::new(move |index| get(index).map_err(|error| error.or_note(format!("in sample {index}"))));
        let one = get.clone();
        let gather = move |indices: &[usize]| {
            let samples = indices.iter().map(|&index| Ok((index, Leaves::of(&one(index)?))));
            let samples = samples.collect::<Result<Vec<_>>>()?;
            named("batch", || collate(&samples))
        };
        Self { get, gather: Arc::new(gather), selection: Selection::all(count) }
    }

    /// The samples along the first axis of each of `tensors`, which are nested in any way. A batch is gathered on
    /// their device.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless there are tensors, and all have a first axis of one size.
    pub fn from_tensors(tensors: T) -> Result<Self> {
        let Leaves { tensors, structure, .. } = Leaves::of(&tensors);
        let count = named("from_tensors", || {
            let shapes: Vec<_> = tensors.iter().map(Tensor::shape).collect();
            let count = shapes.first().and_then(|shape| shape.first());
            let shared = count.filter(|_| shapes.iter().all(|shape| shape.first() == count));
            shared.copied().ok_or_else(|| error!(Shape, "the first axes must count the same samples, in {shapes:?}"))
        })?;
        let each = Arc::new(move |pick: &dyn Fn(&Tensor) -> Result<Tensor>| {
            structure.fill(tensors.iter().map(pick).collect::<Result<_>>()?)
        });
        let all = each.clone();
        let gather = move |indices: &[usize]| {
            let rows: Vec<_> = indices.iter().map(|&index| index as i32).collect();
            all(&|x| x.gather(&Tensor::new([rows.len()], &rows, x.device())?, 0))
        };
        let get = move |index: usize| each(&|x| x.at(index as isize, 0));
        Ok(Self { get: Arc::new(get), gather: Arc::new(gather), selection: Selection::all(count) })
    }

    /// How many samples it has.
    pub fn len(&self) -> usize {
        self.selection.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One sample, by its position before shuffling.
    ///
    /// # Errors
    /// [`Index`](crate::ErrorKind::Index) if there is no such sample, and those of the source.
    pub fn get(&self, position: usize) -> Result<T> {
        (self.get)(named("get", || self.selection.index(position))?)
    }

    /// Applies `f` to each sample as it is loaded. For tensor ops, [`DataLoader::map`] is faster.
    pub fn map<U: Tree + Send + 'static>(self, f: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Dataset<U> {
        Dataset { selection: self.selection, ..Dataset::from_fn(0, move |index| f((self.get)(index)?)) }
    }

    /// Gives each epoch another order, drawn from `seed`.
    pub fn shuffle(mut self, seed: u64) -> Self {
        self.selection.seed = Some(seed);
        self
    }

    /// Two datasets that share no sample, of which the first has `fraction` of them, to the nearest. After
    /// [`shuffle`](Self::shuffle) they are drawn by its seed, and otherwise the first takes the start.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `fraction` is from 0 to 1.
    pub fn split(self, fraction: f64) -> Result<(Self, Self)> {
        let parts = named("split", || self.selection.split(fraction))?;
        Ok(parts.map(|selection| Self { selection, ..self.clone() }).into())
    }

    /// The share of one of `ranks` processes, which all use the same seed: every `ranks`th sample of each epoch's
    /// order. None is dropped or repeated, so shares differ by up to one. A [`Model`](crate::train::Model) on several
    /// machines shards by itself.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `rank` is below `ranks`.
    pub fn shard(self, rank: usize, ranks: usize) -> Result<Self> {
        Ok(Self { selection: named("shard", || self.selection.shard(rank, ranks))?, ..self })
    }

    /// Batches of `size` samples. The last of an epoch has those that are left.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if `size` is zero.
    pub fn batch(self, size: usize) -> Result<DataLoader<T>> {
        named("batch", || {
            ensure!(size > 0, Argument, "a batch needs at least one sample");
            Ok(DataLoader::new(self.selection, size, Arc::new(move |indices, _| (self.gather)(indices))))
        })
    }
}

/// Stacks samples, each with its index, of which there is at least one.
fn collate<T: Tree>(samples: &[(usize, Leaves)]) -> Result<T> {
    let (first, model) = &samples[0];
    for (index, sample) in samples {
        let is_alike = sample.structure == model.structure && sample.tensors.len() == model.tensors.len();
        ensure!(is_alike, Shape, "samples {first} and {index} are not nested alike");
        for (x, other) in model.tensors.iter().zip(&sample.tensors) {
            let misfit = || format!("sample {first} has {} where sample {index} has {}", x.ty(), other.ty());
            ensure!(x.shape() == other.shape(), Shape, "{}; pad or crop them to one shape", misfit());
            ensure!(x.dtype() == other.dtype(), DType, "{}", misfit());
        }
    }
    let stack = |(leaf, first): (usize, &Tensor)| {
        let parts = samples.iter().map(|(_, sample)| sample.tensors[leaf].to_device(first.device()));
        Tensor::stack(&parts.collect::<Result<Vec<_>>>()?, 0)
    };
    model.structure.fill(model.tensors.iter().enumerate().map(stack).collect::<Result<_>>()?)
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Self { get: self.get.clone(), gather: self.gather.clone(), selection: self.selection.clone() }
    }
}

impl<T> fmt::Debug for Dataset<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({} samples)", self.selection.len())
    }
}
