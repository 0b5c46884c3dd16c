//! Fourier transforms of any length, and the short-time transform with its windows.

mod frames;
mod lower;
mod methods;
mod op;
mod radices;
mod reference;
mod stft;
mod transform;
mod windows;

pub use stft::StftOptions;
pub use transform::FftNorm;
pub use windows::WindowSpan;
