//! Convolution, pooling and resizing, on images laid out as `[batch, channels, height, width]`, and on volumes, which
//! have a depth before the height.

mod band;
mod convolution;
mod convolve;
#[cfg(feature = "cpu")]
mod cpu_convolve;
#[cfg(feature = "cpu")]
mod cpu_pool;
mod filter;
mod geometry;
mod image;
mod max_pool;
mod options;
mod patches;
mod pixels;
mod pool;
mod resample;
mod resize;
mod sizes;
mod unfold;
mod window;

pub use filter::Align;
pub use options::{Conv3dOptions, ConvOptions, Pool3dOptions, PoolOptions};
pub use resize::ResizeOptions;
pub use sizes::{Margins, Margins3d, Pair, Triple};
