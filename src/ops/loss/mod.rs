//! The losses that have kernels of their own. Those composed of other ops are in [`nn::loss`](crate::nn::loss).

mod cross_entropy;
mod options;
mod smoothed;

pub use cross_entropy::Reduction;
pub use options::CrossEntropyOptions;
