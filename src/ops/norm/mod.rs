//! Softmax and the norms.

mod backward;
#[cfg(feature = "cpu")]
mod cpu;
mod forward;
mod normalize;
mod norms;
mod response;
mod softmax;
