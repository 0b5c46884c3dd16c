//! Scaled dot-product attention, and rotary positions.

mod arguments;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cpu")]
mod cpu_scoring;
mod decode;
mod decomposed;
mod lower;
mod mask;
mod op;
mod reference;
mod rotary;
mod tiling;

use arguments::Attention;
pub(crate) use arguments::CacheLayout;
pub use rotary::RotaryOptions;

use crate::error::Result;
use crate::tensor::{Tensor, apply};

/// How far past its own position a query sees under a causal mask. It converts from an integer, or from an `i32`
/// tensor of rank 0.
///
/// A tensor is read on the device, so a compiled decoding step over a cache of fixed size replays as it changes.
///
/// ```
/// # use wspore::{AttentionOptions, Device, Tensor};
/// let device = Device::auto()?;
/// let (q, cache) = (Tensor::full([1, 1], 0f32, &device)?, Tensor::new([3, 1], [2f32, 4.0, 99.0], &device)?);
/// let position = Tensor::full([], 1, &device)?;
/// assert_eq!(q.attention(&cache, &cache, AttentionOptions::default().offset(&position))?.item::<f32>()?, 3.0);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CausalOffset(Offset);

#[derive(Clone, Debug)]
enum Offset {
    Number(i32),
    Tensor(Tensor),
}

impl From<i32> for CausalOffset {
    fn from(offset: i32) -> Self {
        Self(Offset::Number(offset))
    }
}

impl From<usize> for CausalOffset {
    fn from(offset: usize) -> Self {
        // No tensor has more keys than this.
        i32::try_from(offset).unwrap_or(i32::MAX).into()
    }
}

impl From<Tensor> for CausalOffset {
    fn from(offset: Tensor) -> Self {
        Self(Offset::Tensor(offset))
    }
}

impl From<&Tensor> for CausalOffset {
    fn from(offset: &Tensor) -> Self {
        offset.clone().into()
    }
}

/// The options of [`Tensor::attention`]. By default every query sees every key.
///
/// ```
/// # use wspore::{AttentionOptions, Device, Tensor};
/// let device = Device::auto()?;
/// let x = Tensor::new([2, 1], [1f32, 7.0], &device)?;
/// let options = AttentionOptions::default().mask(&Tensor::new([2], [false, true], &device)?);
/// assert_eq!(x.attention(&x, &x, options)?.to_vec::<f32>()?, [7.0, 7.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AttentionOptions {
    mask: Option<Tensor>,
    causal: Option<CausalOffset>,
    scale: Option<f32>,
    window: Option<usize>,
    cache: CacheLayout,
}

impl AttentionOptions {
    /// A mask that broadcasts to `[.., heads, queries, keys]`. A `bool` one keeps what is `true`. One of the queries'
    /// dtype is added to the scores, and may be learned: its gradient is summed without storing the scores.
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Whether query `i` sees only keys `0..=i`, or `0..=i + offset` with an [offset](Self::offset).
    pub fn causal(self, causal: bool) -> Self {
        Self { causal: causal.then(|| self.causal.unwrap_or(0.into())), ..self }
    }

    /// Makes it causal, with query `i` seeing keys `0..=i + offset`. When decoding, that is the number of keys cached
    /// before these queries. Keys past the last query's limit are never read.
    pub fn offset(self, offset: impl Into<CausalOffset>) -> Self {
        Self { causal: Some(offset.into()), ..self }
    }

    /// Makes it causal, with each query seeing only the last `keys` keys up to its limit: a sliding window. Keys before
    /// the first query's window are never read.
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self.causal(true) }
    }

    pub(crate) fn over_cache(self, cache: CacheLayout) -> Self {
        Self { cache, ..self }
    }

    /// What the scores are multiplied by, instead of `1 / sqrt(width)`.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

impl Tensor {
    /// `softmax(q · kᵀ / sqrt(width) + mask) · v`, in memory that is linear in the sequences' lengths both ways.
    ///
    /// These queries are `[.., heads, queries, width]`, `k` is `[.., key_heads, keys, width]` and `v` is
    /// `[.., key_heads, keys, value_width]`. The result is `[.., heads, queries, value_width]`. Each key head serves
    /// `heads / key_heads` adjacent query heads, and rank 2 is one head. A query that sees no key gives zeros.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes do not fit that, [`DType`](crate::ErrorKind::DType) unless
    /// the three share `f32`, `f16` or `bf16`, [`Argument`](crate::ErrorKind::Argument) for a scale that is not
    /// finite or a window of 0, and [`Limit`](crate::ErrorKind::Limit) for a width past 16,384.
    ///
    /// ```
    /// # use wspore::{AttentionOptions, Device, Tensor};
    /// let device = Device::auto()?;
    /// let (q, v) = (Tensor::full([1, 2, 4], 0f32, &device)?, Tensor::new([1, 2, 1], [2f32, 4.0], &device)?);
    /// let y = q.attention(&q, &v, AttentionOptions::default().causal(true))?;
    /// assert_eq!(y.to_vec::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn attention(&self, k: &Tensor, v: &Tensor, options: AttentionOptions) -> Result<Tensor> {
        let (offset, offset_input) = match &options.causal {
            None => (i32::MAX, None),
            Some(CausalOffset(Offset::Number(offset))) => (*offset, None),
            Some(CausalOffset(Offset::Tensor(offset))) => (i32::MAX, Some(offset)),
        };
        let width = self.shape().last().map_or(1, |&width| width.max(1));
        let scale = options.scale.unwrap_or((width as f64).sqrt().recip() as f32);
        let inputs: Vec<_> = [self, k, v].into_iter().chain(&options.mask).chain(offset_input).collect();
        // No query is further from a key than this.
        let window = options.window.filter(|_| options.causal.is_some()).unwrap_or(usize::MAX).min(u32::MAX as usize);
        let (has_mask, has_offset) = (options.mask.is_some(), offset_input.is_some());
        apply(Attention { scale, offset, window, cache: options.cache, has_mask, has_offset }, &inputs)
    }
}
