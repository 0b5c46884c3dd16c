//! Convolution, pooling and resizing, on images laid out as `[batch, channels, height, width]`.

mod convolution;
mod geometry;
mod image;
mod max_pool;
mod options;
mod patches;
mod resample;
mod window;

pub use options::{Align, ConvOptions, Margins, Pair, PoolOptions};
