//! Ops that make tensors, or move elements by a fixed rule.

mod create;
mod slice;
mod view;

pub use view::INFER;
