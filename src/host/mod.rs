//! Arrays in host memory, and what references are written with.

mod array;
mod call;
mod flaw;
mod memory;

pub(crate) use array::{HostArray, sums_for};
pub(crate) use call::{BadIndex, HostCall};
pub(crate) use flaw::Flaw;
pub(crate) use memory::{try_collect, try_repeat, try_to_vec, try_with_capacity};
