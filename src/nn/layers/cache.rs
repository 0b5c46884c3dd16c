//! The keys and values of a sequence being decoded.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::graph::in_place;
use crate::nn::State;
use crate::ops::{AttentionOptions, Combine};
use crate::tensor::Tensor;

/// The keys and values seen so far, for decoding. Its size is fixed and its length lives on the device, so a compiled
/// decoding step replays.
#[derive(Clone, Debug)]
pub struct KvCache {
    keys: State,
    values: State,
    length: State,
    shape: [usize; 4],
}

crate::module!(KvCache { keys, values, length, shape: _ });

impl KvCache {
    /// An empty cache for keys and values of shape `[batch, heads, capacity, width]`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    pub fn new(shape: [usize; 4], dtype: DType, device: &Device) -> Result<Self> {
        named("KvCache", || {
            // Each has a buffer of its own, or neither could be updated in place.
            let zeros = || State::new(Tensor::zeros(shape, dtype, device)?);
            Ok(Self { shape, keys: zeros()?, values: zeros()?, length: State::new(Tensor::full([], 0, device)?)? })
        })
    }

    /// The positions in the sequence of the next `count` tokens, as `i32`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if `count` is too large.
    pub fn positions(&self, count: usize) -> Result<Tensor> {
        positions(count, self.length.device())? + self.length.value()
    }

    /// Appends `keys` and `values`, `[batch, heads, tokens, width]`, and lets each query attend to every position up to
    /// its own.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if they do not fit the cache. Going past its capacity is an
    /// [`Index`](crate::ErrorKind::Index) error when a result is read.
    pub fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        named("KvCache", || {
            let ([batch, heads, capacity, width], tokens) = (self.shape, keys.shape().get(2).copied().unwrap_or(0));
            let fits = [keys, values].iter().all(|new| new.shape() == [batch, heads, tokens, width])
                && queries.shape().get(2) == Some(&tokens);
            let shapes = [queries, keys, values].map(Tensor::shape);
            ensure!(
                fits,
                Shape,
                "queries, keys and values of shapes {shapes:?} do not fit a cache of {:?}",
                self.shape
            );

            in_place(self.length.device(), || {
                let rows = positions(batch * heads, self.length.device())?.unsqueeze(1)?;
                let indices = [rows, self.positions(tokens)?].map(|axis| axis.broadcast_to([batch * heads, tokens]));
                let indices = Tensor::stack(&indices.into_iter().collect::<Result<Vec<_>>>()?, -1)?;
                let append = |held: &State, new: &Tensor| {
                    let (old, new) = (
                        held.value().reshape([batch * heads, capacity, width])?,
                        new.reshape([batch * heads, tokens, width])?,
                    );
                    old.scatter_nd(&indices, &new, Combine::Replace)?.reshape(held.shape())
                };
                let (keys, values, length) =
                    (append(&self.keys, keys)?, append(&self.values, values)?, self.length.value());
                let attended =
                    queries.attention(&keys, &values, AttentionOptions::default().causal(true).offset(&length))?;
                self.keys.assign(&keys)?;
                self.values.assign(&values)?;
                self.length.assign(&(length + tokens as i64)?)?;
                Ok(attended)
            })
        })
    }

    /// Forgets the sequence.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn clear(&self) -> Result<()> {
        let clear = |part: &State| part.assign(&Tensor::zeros(part.shape(), part.dtype(), part.device())?);
        // One at a time, or the keys and values would be found equal and share a buffer.
        [&self.keys, &self.values, &self.length]
            .into_iter()
            .try_for_each(|part| in_place(part.device(), || clear(part)))
    }
}

/// `0..count` as `i32`.
pub(super) fn positions(count: usize, device: &Device) -> Result<Tensor> {
    let count =
        i32::try_from(count).map_err(|_| error!(Limit, "{count} positions are past the limit of {}", i32::MAX))?;
    Tensor::arange(0, count, 1, device)
}
