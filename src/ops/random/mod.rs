//! Random draws.

mod draw;
mod generator;
mod stream;

pub use generator::Generator;
pub(crate) use stream::{shuffle, threefry};
