//! Ops that index tensors steer.
//!
//! Each sees its data as a table of rows. It first turns its indices into *places*, the numbers of the rows that they
//! name, which is where they are checked. Three primitives then move rows, and are each other's gradients: `gather`
//! reads them, `put` writes distinct ones, and `fold` combines repeated ones.

mod compact;
mod fold;
mod gather;
mod locate;
mod partition;
mod put;
mod scatter;
mod share;
mod stitch;
mod table;
mod unique;

pub use scatter::Combine;
pub use unique::Unique;
