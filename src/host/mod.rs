//! Arrays in host memory, what references are written with, and atomic saves to the host's files.

mod array;
mod atomic;
mod call;
mod flaw;
mod memory;

pub(crate) use array::{HostArray, sums_for};
pub(crate) use atomic::{failed, prepare_folder, write_atomically};
pub(crate) use call::{BadIndex, HostCall};
pub(crate) use flaw::Flaw;
pub(crate) use memory::{try_collect, try_repeat, try_to_vec, try_with_capacity};
