//! Softmax and the norms.

mod backward;
mod forward;
mod normalize;
mod norms;
mod response;
mod softmax;
