//! Llama 2 and 3, Mistral, Qwen2 and Qwen3, which are one model with different settings.

mod adapters;
mod config;
mod decoder;
mod linear;
mod model;
mod rope;
mod weights;

pub use adapters::{Adapter, PROJECTIONS};
pub use decoder::Decoder;
pub use model::Llama;
