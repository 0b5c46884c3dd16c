//! A batch of matrix products, wherever their elements lie. Matmul and convolution both describe themselves so.

use crate::dtype::DType;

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
    /// Whether both factors are whole, aligned quads that way.
    pub has_quads: bool,
    /// The length of a strip of `right`, if both factors are floats that lie along k in whole, aligned strips.
    pub strip: Option<usize>,
}

impl Product {
    /// Whether k is long enough for several lanes to share a sum.
    pub(super) fn is_long(&self) -> bool {
        self.depth >= 128
    }
}
