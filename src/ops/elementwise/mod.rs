//! Ops that compute each element from the same element of their operands.

mod arithmetic;
mod function;
mod operators;

pub use operators::IntoOperand;
