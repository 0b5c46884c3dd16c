//! Scans, sorting and searching.

#[cfg(feature = "cpu")]
mod cpu;
mod cumulative;
mod radix;
mod running;
mod scan;
mod search;
mod select;
mod sort;

pub(super) use radix::{Sorted, sort_keys};
pub(super) use running::recurrence;
pub use search::SearchSide;
pub use sort::Order;
