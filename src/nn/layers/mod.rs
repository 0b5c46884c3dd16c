//! The standard layers. They start with `f32` parameters, initialised as PyTorch's are, unless `with_dtype` or
//! `uninitialized` says otherwise. Parameters are public fields, so that they can be replaced or tied.

mod activation;
mod attention;
mod cache;
mod conv;
mod dropout;
mod embedding;
mod linear;
mod lora;
mod norm;
mod pool;
mod quantized;
mod recurrent;
mod resize;

pub use activation::Prelu;
pub use attention::{MultiheadAttention, rotary};
pub use cache::KvCache;
pub use conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dropout::Dropout;
pub use embedding::{Embedding, EmbeddingBag};
pub use linear::Linear;
pub use lora::{Lora, LoraAdapter, LoraBase};
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use pool::{
    AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool2d, AdaptiveMaxPool3d, AvgPool2d, AvgPool3d, MaxPool2d,
    MaxPool3d,
};
pub use quantized::QuantizedLinear;
pub use recurrent::{Gru, Lstm, RecurrentOptions};
pub use resize::Upsample;

/// Makes a layer the cell from a tensor to a tensor that `$body` computes, whose errors carry its name and path.
macro_rules! layer {
    ($type:ident, |$layer:ident, $x:ident| $body:expr) => {
        impl $crate::nn::Cell for $type {
            type Output = $crate::Tensor;

            fn construct(&self, $x: &$crate::Tensor) -> $crate::Result<$crate::Tensor> {
                let $layer = self;
                self.path.named(stringify!($type), || $body)
            }
        }
    };
}

use layer;
