//! Weights in ggml's formats, which stay packed on the device and are decoded inside the ops that read them.
//!
//! Most blocks do not fill whole words, and padding them would waste a ninth. So each is split on upload, and a matrix
//! is two *planes*: the blocks' codes, which load 16 bytes at a time, and their headers, which hold the scales.

#[cfg(feature = "cpu")]
mod cpu;
mod decode;
mod dequantize;
mod format;
mod matmul;
mod matrix;
mod planes;

pub use format::Quantization;
pub use matrix::Quantized;
