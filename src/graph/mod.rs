//! Graph mode: record a function once, simplify what it did, and replay that. Nothing here names a concrete op.

mod deferred;
mod dump;
mod jit;
mod lower;
mod passes;
mod plan;
mod recording;

pub(crate) use deferred::{in_place, rows_in_place};
pub use jit::{BoxedJit, Jit, Mode, jit};
pub(crate) use passes::Graph;
