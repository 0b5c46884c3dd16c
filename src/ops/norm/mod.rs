//! Softmax, the norms, cross-entropy and attention.

mod attention;
mod loss;
mod normalize;
mod norms;
mod softmax;

pub use attention::{AttentionOptions, CausalOffset};
pub use loss::{CrossEntropyOptions, Reduction};
