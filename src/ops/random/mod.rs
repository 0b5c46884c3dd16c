//! Random draws.

mod candidates;
#[cfg(feature = "cpu")]
mod cpu;
mod distribution;
mod draw;
mod generator;
mod prior;
mod stream;
mod weighted;

pub use candidates::{CandidateOptions, Candidates};
pub use generator::Generator;
pub(crate) use stream::{shuffle, threefry};
pub use weighted::Replacement;
