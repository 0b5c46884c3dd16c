//! One call of a reference.

use std::cell::Cell;

use super::{Flaw, HostArray};
use crate::error::{Error, ErrorKind};
use crate::layout::TensorType;

/// What a reference is given.
pub(crate) struct HostCall<'a> {
    pub inputs: &'a [HostArray],
    pub outputs: &'a [TensorType],
    /// The first bad index met. As on a device, the op still finishes and the error goes with its results.
    pub bad_index: Cell<Option<BadIndex>>,
}

impl HostCall<'_> {
    pub fn report(&self, bad: BadIndex) {
        self.bad_index.set(self.bad_index.get().or(Some(bad)));
    }

    /// `index` as a position in `0..size`, or `None` and a report.
    pub fn check_index(&self, index: i128, axis: usize, size: usize) -> Option<usize> {
        let position = usize::try_from(index).ok().filter(|&position| position < size);
        if position.is_none() {
            self.report(BadIndex::OutOfRange { index, axis, size });
        }
        position
    }

    /// As [`Self::check_index`], but a negative index counts from the end.
    pub fn wrap_index(&self, index: i128, axis: usize, size: usize) -> Option<usize> {
        let from_end = (-(size as i128)..0).contains(&index);
        self.check_index(if from_end { index + size as i128 } else { index }, axis, size)
    }

    /// Reports `count` results if they do not fit the `size` that the caller stated.
    pub fn check_fit(&self, count: usize, size: usize) {
        if count > size {
            self.report(BadIndex::Overflow { count, size });
        }
    }
}

/// A mistake in a tensor's contents, which only running the op can find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadIndex {
    OutOfRange {
        index: i128,
        axis: usize,
        size: usize,
    },
    /// More results than the size that the caller stated.
    Overflow {
        count: usize,
        size: usize,
    },
    /// A cache would have to hold `count` tokens.
    Full {
        count: usize,
        size: usize,
    },
    /// A rewind to a position that a cache of `size` tokens has not reached.
    Unreached {
        index: i128,
        size: usize,
    },
    /// A rewind that needs tokens before `size`, which a ring buffer has overwritten.
    Overwritten {
        index: i128,
        size: usize,
    },
    /// A value that the op cannot take. This one is an `Argument` error.
    Flawed {
        flaw: Flaw,
        at: usize,
    },
}

impl BadIndex {
    pub fn error(self, op: &str) -> Error {
        let message = match self {
            Self::OutOfRange { index, axis, size } => {
                format!("index {index} is out of range for axis {axis} of size {size}")
            }
            Self::Overflow { count, size } => format!("{count} results do not fit the stated size of {size}"),
            Self::Full { count, size } => {
                format!(
                    "the cache is full: it has room for {size} tokens, and needs {count}; clear, rewind or enlarge it"
                )
            }
            Self::Unreached { index, size } => format!("cannot rewind to position {index} of {size} tokens"),
            Self::Overwritten { index, size } => {
                format!("cannot rewind to position {index}: its window starts before {size}, the oldest token kept")
            }
            Self::Flawed { flaw, at } => return Error::new(ErrorKind::Argument, op, flaw.message(at)),
        };
        Error::new(ErrorKind::Index, op, message)
    }
}
