//! What the benchmark and its Burn peer share, so that both time the same work on the same numbers in the same way.

pub mod data;
pub mod options;
pub mod suite;
pub mod timing;

/// Any failure of a benchmark run.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
