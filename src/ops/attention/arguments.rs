//! Attention's attributes, and the names and sizes of its inputs.

use crate::layout::Shape;
use crate::tensor::identified_by;

/// From `q`, `k`, `v`, any mask and any offset to the result, and each query's peak score and sum of exponentials.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attention {
    pub scale: f32,
    /// The causal offset, or `i32::MAX` to hide nothing. An input overrides it.
    pub offset: i32,
    /// How many keys a query sees at most, its own included.
    pub window: usize,
    pub cache: CacheLayout,
    pub has_mask: bool,
    pub has_offset: bool,
}

/// How the keys of a cache lie, where that is not in order and alike for all sequences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CacheLayout {
    /// The offset is `[batches, queries]`: the last key that each query sees. It never falls from one to the next.
    pub is_ragged: bool,
    /// Key `i` is in row `i % keys`. There is no mask.
    pub is_ring: bool,
}

identified_by!(Attention, |Attention { scale, offset, window, cache, has_mask, has_offset }| (
    scale.to_bits(),
    offset,
    window,
    cache,
    has_mask,
    has_offset
));

/// The inputs of [`Attention`], by name.
pub(super) struct Inputs<'a, T> {
    pub q: &'a T,
    pub k: &'a T,
    pub v: &'a T,
    pub mask: Option<&'a T>,
    pub offset: Option<&'a T>,
}

/// The sizes of a call, with the axes before the heads as one.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub batches: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
    pub value_width: usize,
}

impl Sizes {
    pub fn new(q: &[usize], v: &[usize]) -> Self {
        let ([batches, heads, queries, width], [_, key_heads, keys, value_width]) = (four_axes(q), four_axes(v));
        Self { batches, heads, key_heads, queries, keys, width, value_width }
    }

    /// How many query heads share a key head.
    pub fn sharing(self) -> usize {
        self.heads / self.key_heads.max(1)
    }

    /// The queries of all heads and batches.
    pub fn rows(self) -> usize {
        self.batches * self.heads * self.queries
    }
}

/// `[batches, heads, rows, width]`.
pub(super) fn four_axes(shape: &[usize]) -> [usize; 4] {
    let (leading, matrix) = shape.split_at(shape.len() - 2);
    let (heads, batches) = leading.split_last().unwrap_or((&1, &[]));
    [batches.iter().product(), *heads, matrix[0], matrix[1]]
}

/// `shape` with another last size.
pub(super) fn with_last(shape: &[usize], last: usize) -> Shape {
    shape[..shape.len() - 1].iter().copied().chain([last]).collect()
}

impl Attention {
    /// Keys are numbered below this.
    pub fn key_limit(self, sizes: Sizes) -> usize {
        if self.cache.is_ring && sizes.keys > 0 { i32::MAX as usize } else { sizes.keys }
    }

    pub fn name_inputs<T>(self, inputs: &[T]) -> Inputs<'_, T> {
        let mask = self.has_mask.then(|| &inputs[3]);
        let offset = self.has_offset.then(|| &inputs[3 + usize::from(self.has_mask)]);
        Inputs { q: &inputs[0], k: &inputs[1], v: &inputs[2], mask, offset }
    }
}
