//! A batch of matrix products, wherever their elements lie. Matmul and convolution both describe themselves so.

use crate::dtype::DType;
use crate::program::ProductSize;

/// `out[row, column] = Σ left[row, k] * right[k, column]` for each of `batches`. No size is zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    /// A float or an unsigned integer.
    pub dtype: DType,
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// The strides between rows.
    pub left_row: isize,
    pub out_row: usize,
    /// Whether a factor's neighbours in memory are along k.
    pub left_along_depth: bool,
    pub right_along_depth: bool,
    /// The longest vectors that `left` and `right` are whole, aligned ones of that way, and `out` along its columns: 1,
    /// 4, or 8 of a 16-bit dtype.
    pub vectors: [usize; 3],
    /// Whether both factors are strided matrices, rather than patches or packed weights.
    pub is_strided: bool,
    /// Whether both factors are `f16`.
    pub is_half: bool,
    /// The length of a strip of `right`, if both factors are floats that lie along k in whole, aligned strips.
    pub strip: Option<usize>,
}

impl Product {
    /// Its class of size, by the results that it has.
    pub(super) fn size(&self) -> ProductSize {
        ProductSize::of(self.batches.saturating_mul(self.rows.div_ceil(64) * self.columns.div_ceil(64)))
    }

    /// Whether k is long enough for several lanes to share a sum.
    pub(super) fn is_long(&self) -> bool {
        self.depth >= 128
    }
}
