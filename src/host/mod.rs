//! Arrays in host memory, and what references are written with.

mod array;
mod call;

pub(crate) use array::HostArray;
pub(crate) use call::{BadIndex, HostCall};
