//! Moving between a token's whole width and its attention heads.

use wspore::{INFER, Result, Tensor};

/// From `[batch, tokens, width]` to `[batch, heads, tokens, width / heads]`.
pub fn split_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    x.reshape([x.shape()[0], x.shape()[1], heads, INFER])?.transpose(1, 2)
}

/// The reverse of [`split_heads`].
pub fn merge_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.flatten(2)
}
