//! Graph mode: record a function once, simplify what it did, and replay that. Nothing here names a concrete op.

mod dump;
mod jit;
mod passes;
mod plan;
mod recording;

pub use jit::{BoxedJit, Jit, Mode, jit};
