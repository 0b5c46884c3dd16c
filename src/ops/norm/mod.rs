//! Softmax, the norms, cross-entropy and attention.

mod loss;
mod softmax;

pub use loss::{CrossEntropyOptions, Reduction};
