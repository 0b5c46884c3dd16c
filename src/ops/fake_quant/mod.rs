//! Quantisation-aware training: rounding as an integer model will, and folding batch norms as it will have them.

mod folding;
mod grid;
mod range;

pub use folding::BatchNormFold;
pub use range::FakeQuantOptions;
