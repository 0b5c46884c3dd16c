//! Cross-entropy, which has kernels of its own. The losses composed of other ops are in [`nn::loss`](crate::nn::loss).

#[cfg(feature = "cpu")]
mod cpu;
mod cross_entropy;
mod options;
mod smoothed;

pub use cross_entropy::Reduction;
pub use options::CrossEntropyOptions;
