//! Softmax and the norms.

mod normalize;
mod norms;
mod softmax;
