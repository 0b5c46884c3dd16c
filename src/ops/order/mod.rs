//! Running sums and sorting.

mod radix;
mod scan;
mod select;
mod sort;

pub(super) use radix::{Sorted, sort_keys};
pub use sort::Order;
