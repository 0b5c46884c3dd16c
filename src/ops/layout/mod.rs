//! Ops that make tensors, or move elements by a fixed rule.

mod axis;
mod block;
mod create;
mod diagonal;
mod join;
mod mask;
mod pad;
mod ramp;
mod repeat;
mod slice;
mod subscript;
mod view;

pub use block::Block;
pub use pad::PadMode;
pub use repeat::RepeatCounts;
pub use subscript::{Subscript, Subscripts, TensorExt};
pub use view::INFER;
