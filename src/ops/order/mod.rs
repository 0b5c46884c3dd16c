//! Running sums and sorting.

mod radix;
mod scan;
mod search;
mod select;
mod sort;

pub(super) use radix::{Sorted, sort_keys};
pub use search::SearchSide;
pub use sort::Order;
