//! Ops that index tensors steer.
//!
//! Each sees its data as a table of rows. It first converts its indices to *row ids*, the numbers of the rows that they
//! name, which is where they are checked. Three primitives then move rows, and are each other's gradients: `gather`
//! reads them, `put` writes distinct ones, and `scatter_reduce` combines repeated ones.

mod bag;
mod cache;
mod compact;
mod count;
#[cfg(feature = "cpu")]
mod cpu;
mod distinct;
mod fold;
mod gather;
mod links;
mod locate;
mod partition;
mod pool_rows;
mod put;
mod reverse;
mod scatter;
mod scatter_reduce;
mod shares;
mod stitch;
mod table;
mod tie_weights;
mod unique;

pub use bag::{BagMode, BagOptions};
pub(crate) use cache::CacheRows;
pub(crate) use compact::RunningCount;
pub(crate) use distinct::DistinctRows;
pub use scatter::Combine;
pub use unique::Unique;
