//! Tuning a Llama-family model on a text, with LoRA.

mod corpus;
mod options;
mod run;

pub use options::Options;
pub use run::run;
