//! Llama-family models, GPT-2, ResNet and BERT on wspore, with weights from Hugging Face or from a folder.

pub mod bert;
pub mod chat;
pub mod gpt2;
pub mod llama;
pub mod photo;
pub mod resnet;
mod settings;
pub mod source;

use wspore::{INFER, Result, Tensor};

/// From `[1, tokens, width]` to `[1, heads, tokens, width / heads]`.
fn split_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    x.reshape([1, x.shape()[1], heads, INFER])?.transpose(1, 2)
}

/// The reverse of [`split_heads`].
fn merge_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.flatten(2)
}
