//! Ops that compute each element from the same element of their operands.
//!
//! Most are rows of tables: a [`Function`](function::Function) with its reference and its
//! [`Backward`](backward::Backward), and a line of [`methods!`](methods::methods) with its documentation.

mod activation;
mod add_n;
mod arithmetic;
mod backward;
mod bits;
mod broadcast;
mod cast;
mod choose;
mod compare;
#[cfg(feature = "cpu")]
mod cpu;
mod division;
mod exponential;
mod formula;
mod function;
mod hyperbolic;
mod logarithm;
mod methods;
mod operand;
mod operators;
mod power;
mod rectifier;
mod special;
mod trigonometry;

pub(crate) use broadcast::{broadcast_result, each_element, floats};
pub use operand::IntoOperand;
pub(crate) use special::erfinv;
