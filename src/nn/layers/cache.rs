//! The keys and values of sequences being decoded.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::graph::{in_place, rows_in_place};
use crate::nn::State;
use crate::ops::{AttentionOptions, CacheLayout, CacheRows};
use crate::tensor::Tensor;

/// The keys and values that one attention layer has seen so far, for decoding. Its size is fixed and its length lives on
/// the device, so a compiled decoding step replays. A step costs what the cache holds, whatever its capacity.
///
/// ```
/// # use wspore::nn::KvCache;
/// # use wspore::{DType, Device, Tensor};
/// let device = Device::auto()?;
/// // Two key heads, each shared by three query heads.
/// let cache = KvCache::new([1, 2, 128, 8], DType::F32, &device)?;
/// let (queries, keys) = (Tensor::full([1, 6, 5, 8], 1f32, &device)?, Tensor::full([1, 2, 5, 8], 1f32, &device)?);
/// assert_eq!(cache.attend(&queries, &keys, &keys)?.shape(), [1, 6, 5, 8]);
/// cache.rewind(3)?;
/// assert_eq!(cache.positions(2)?.to_vec::<i32>()?, [3, 4]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KvCache {
    keys: State,
    values: State,
    length: State,
    /// With a window, the greatest length since it was empty, which tells what has been overwritten.
    peak: Option<State>,
    rows: CacheRows,
    scale: Option<f32>,
}

crate::module!(KvCache { keys, values, length, peak, rows: _, scale: _ });

impl KvCache {
    /// An empty cache for keys and values of shape `[batch, key_heads, capacity, width]`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    pub fn new(shape: [usize; 4], dtype: DType, device: &Device) -> Result<Self> {
        named("KvCache", || {
            // Each has a buffer of its own, or neither could be updated in place.
            let zeros = || State::new(Tensor::zeros(shape, dtype, device)?);
            let (keys, values, length) = (zeros()?, zeros()?, State::new(Tensor::full([], 0, device)?)?);
            Ok(Self { keys, values, length, peak: None, rows: CacheRows { shape, window: None }, scale: None })
        })
    }

    /// Lets each query see only the last `tokens` tokens, its own included: a sliding window. The cache becomes a ring
    /// buffer, which never fills if its capacity is at least the window plus the tokens of one call, less one. It then
    /// has no gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for a window of 0, or if it has a window already.
    pub fn window(self, tokens: usize) -> Result<Self> {
        named("KvCache", || {
            ensure!(tokens > 0, Argument, "a window must hold at least one token");
            ensure!(self.peak.is_none(), Argument, "the cache has a window already");
            let rows = CacheRows { window: Some(tokens), ..self.rows };
            Ok(Self { peak: Some(State::new(self.length.value())?), rows, ..self })
        })
    }

    /// Gives each sequence of the batch a length of its own, for [`attend_padded`](Self::attend_padded). It then has no
    /// gradient.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn per_sequence(self) -> Result<Self> {
        named("KvCache", || {
            let each = |state: &State| State::new(state.value().broadcast_to([self.rows.shape[0]])?);
            Ok(Self { length: each(&self.length)?, peak: self.peak.as_ref().map(each).transpose()?, ..self })
        })
    }

    /// What the scores are multiplied by, instead of `1 / sqrt(width)`.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// How many tokens it has been given, as `i32` of rank 0, or of `[batch]` [per sequence](Self::per_sequence).
    pub fn length(&self) -> Tensor {
        self.length.value()
    }

    /// The positions in the sequence of the next `count` tokens, as `i32` of `[count]`, or of `[batch, count]`
    /// [per sequence](Self::per_sequence).
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if `count` is too large.
    pub fn positions(&self, count: usize) -> Result<Tensor> {
        positions(count, self.length.device())? + self.length().unsqueeze(-1)
    }

    /// As [`positions`](Self::positions), for the tokens of [`attend_padded`](Self::attend_padded). Padding takes no
    /// position, and repeats the one before it.
    ///
    /// # Errors
    /// As [`attend_padded`](Self::attend_padded).
    pub fn padded_positions(&self, mask: &Tensor) -> Result<Tensor> {
        named("KvCache", || self.last_seen(&self.count_real(mask)?))
    }

    /// Appends `keys` and `values`, `[batch, key_heads, tokens, width]`, and lets each query attend to every position up
    /// to its own. `queries` is `[batch, heads, tokens, width]`, and adjacent heads share a key head. A prompt gives the
    /// same results whole or in chunks.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if they do not fit the cache. Going past
    /// its capacity is an [`Index`](crate::ErrorKind::Index) error when a result is read, and leaves the sequence as it
    /// was.
    pub fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        self.attend_masked([queries, keys, values], None)
    }

    /// As [`attend`](Self::attend), for sequences of unequal lengths. `mask` is `bool` of `[batch, tokens]`, and `false`
    /// at padding, which may be on either side. Padding is not stored, so a sequence gives the same results in any
    /// batch. The results at padding mean nothing.
    ///
    /// # Errors
    /// As [`attend`](Self::attend), and [`Argument`](crate::ErrorKind::Argument) unless the cache is
    /// [per sequence](Self::per_sequence).
    pub fn attend_padded(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, mask: &Tensor) -> Result<Tensor> {
        self.attend_masked([queries, keys, values], Some(mask))
    }

    pub(super) fn attend_masked(&self, new: [&Tensor; 3], mask: Option<&Tensor>) -> Result<Tensor> {
        // Under `autocast` too, attention runs in the cache's dtype, which spares a cast of all that it holds.
        let [queries, keys, values] = new.map(|x| x.autocast_to(self.keys.dtype()));
        let new = [&queries?, &keys?, &values?];
        named("KvCache", || {
            let ([queries, keys, values], tokens) = (new, self.count_tokens(new, mask)?);
            let layout = CacheLayout { is_ragged: self.is_ragged(), is_ring: self.peak.is_some() };
            rows_in_place(self.length.device(), || {
                let (length, counts) = (self.length(), mask.map(|mask| self.count_real(mask)).transpose()?);
                let offset = match &counts {
                    Some(counts) => self.last_seen(counts)?,
                    None if layout.is_ragged => self.positions(tokens)?,
                    None => length.clone(),
                };
                let mut options = AttentionOptions::default().offset(offset).over_cache(layout);
                options = self.rows.window.into_iter().fold(options, AttentionOptions::window);
                options = self.scale.into_iter().fold(options, AttentionOptions::scale);

                let held = [&self.keys.value(), &self.values.value()];
                let [keys, values, length] = self.rows.append(held, [keys, values], &length, counts.as_ref())?;
                let attended = queries.attention(&keys, &values, options)?;
                self.keys.assign(&keys)?;
                self.values.assign(&values)?;
                self.set_length(&length).map(|()| attended)
            })
        })
    }

    /// Goes back to when it held `position` tokens, in every sequence. It costs nothing but a check.
    ///
    /// # Errors
    /// As [`rewind_each`](Self::rewind_each).
    pub fn rewind(&self, position: usize) -> Result<()> {
        named("KvCache", || {
            let position =
                i32::try_from(position).map_err(|_| error!(Index, "cannot rewind to position {position}"))?;
            self.rewind_each(&Tensor::full([], position, self.length.device())?)
        })
    }

    /// As [`rewind`](Self::rewind), to `i32` positions on the device, of rank 0 or in the shape of the
    /// [length](Self::length).
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) for other positions. One past the length,
    /// or one whose window has been overwritten, is an [`Index`](crate::ErrorKind::Index) error when the next result is
    /// read, and leaves the sequence as it was.
    pub fn rewind_each(&self, positions: &Tensor) -> Result<()> {
        named("KvCache", || {
            ensure!(positions.dtype() == DType::I32, DType, "positions must be i32, not {}", positions.ty());
            let positions = positions.broadcast_to(self.length.shape())?;
            let peak = self.peak.as_ref().unwrap_or(&self.length);
            in_place(self.length.device(), || {
                self.set_length(&self.rows.rewind(&self.length(), &peak.value(), &positions)?)
            })
        })
    }

    /// Forgets every sequence, and any error that has not been read.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn clear(&self) -> Result<()> {
        let clear = |part: &State| part.assign(&Tensor::zeros(part.shape(), part.dtype(), part.device())?);
        // One at a time, or the keys and values would be found equal and share a buffer.
        let mut parts = [&self.keys, &self.values, &self.length].into_iter().chain(&self.peak);
        parts.try_for_each(|part| in_place(part.device(), || clear(part)))
    }

    fn is_ragged(&self) -> bool {
        !self.length.shape().is_empty()
    }

    /// The tokens of a call, once its tensors are known to fit.
    fn count_tokens(&self, new: [&Tensor; 3], mask: Option<&Tensor>) -> Result<usize> {
        let (shape, shapes) = (self.rows.shape, new.map(Tensor::shape));
        let ([batch, heads, _, width], tokens) = (shape, shapes[1].get(2).copied().unwrap_or(0));
        let fits = shapes[1..] == [[batch, heads, tokens, width]; 2] && shapes[0].get(2) == Some(&tokens);
        ensure!(fits, Shape, "queries, keys and values of shapes {shapes:?} do not fit a cache of {shape:?}");
        let (dtype, dtypes) = (self.keys.dtype(), new.map(Tensor::dtype));
        ensure!(dtypes == [dtype; 3], DType, "queries, keys and values of {dtypes:?} do not fit a cache of {dtype}");
        if let Some(mask) = mask.map(Tensor::shape) {
            ensure!(mask == [batch, tokens], Shape, "the mask must be [{batch}, {tokens}], not {mask:?}");
        }
        Ok(tokens)
    }

    /// The running count of each sequence's real tokens.
    fn count_real(&self, mask: &Tensor) -> Result<Tensor> {
        let batch = self.rows.shape[0];
        ensure!(
            self.is_ragged(),
            Argument,
            "padding needs a length for each sequence; make the cache with per_sequence"
        );
        ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}", mask.ty());
        let fits = matches!(mask.shape(), &[rows, _] if rows == batch);
        ensure!(fits, Shape, "the mask must be [{batch}, tokens], not {:?}", mask.shape());
        mask.cast(DType::I32)?.cumsum(1)
    }

    /// The position of the last real token up to each, which is -1 before the first.
    fn last_seen(&self, counts: &Tensor) -> Result<Tensor> {
        (counts + self.length().unsqueeze(-1))? - 1
    }

    fn set_length(&self, length: &Tensor) -> Result<()> {
        if let Some(peak) = &self.peak {
            peak.assign(&length.eq(0)?.select(length, peak.value().maximum(length))?)?;
        }
        self.length.assign(length)
    }
}

/// `0..count` as `i32`.
pub(super) fn positions(count: usize, device: &Device) -> Result<Tensor> {
    let count =
        i32::try_from(count).map_err(|_| error!(Limit, "{count} positions are past the limit of {}", i32::MAX))?;
    Tensor::arange(0, count, 1, device)
}
