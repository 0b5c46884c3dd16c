//! Python's slice rules, for tensor axes and for sequences.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::error::{Error, ErrorKind, Result, Within, ensure};

/// Python's `start:stop:step`. Negative bounds count from the end, and bounds past an end are clamped.
///
/// A Rust range of `isize`, `usize` or `i32` converts into one: `1..`, `..-1`, `2..=3`, `..`.
///
/// ```
/// use wspore::{Sequence, Slice};
/// let digits = [0, 1, 2, 3, 4, 5];
/// assert_eq!(digits.slice(-2..)?, [4, 5]);
/// assert_eq!(digits.slice(Slice::new(-1, -6, -2))?, [5, 3, 1]);
/// assert_eq!(digits.slice(Slice::new(None, -4, -1))?, [5, 4, 3]);
/// # Ok::<(), wspore::Error>(())
/// ```
///
/// Bounds are plain integers, so the result's shape never depends on a tensor's contents:
///
/// ```compile_fail,E0277
/// # fn bound(start: wspore::Tensor) {
/// wspore::Slice::new(start, None, 1);
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    start: Option<isize>,
    stop: Option<isize>,
    step: isize,
}

/// The positions that a [`Slice`] takes from an axis of known size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: usize,
    pub count: usize,
    pub step: isize,
}

impl Span {
    /// `count` adjacent positions from `start`.
    pub fn run(start: usize, count: usize) -> Self {
        Self { start, count, step: 1 }
    }

    pub fn at(self, index: usize) -> usize {
        self.start.wrapping_add_signed(index as isize * self.step)
    }
}

impl Slice {
    /// `start:stop:step`, with `None` for a bound that is left out.
    pub fn new(start: impl Into<Option<isize>>, stop: impl Into<Option<isize>>, step: isize) -> Self {
        Self { start: start.into(), stop: stop.into(), step }
    }

    pub(crate) fn resolve(self, size: usize) -> Result<Span> {
        ensure!(self.step != 0, Argument, "the step of a slice cannot be zero");
        let (size, step) = (size as i128, self.step as i128);
        // Going backwards, -1 is the position before the first element.
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let clamp = |bound: isize| {
            let bound = bound as i128 + if bound < 0 { size } else { 0 };
            bound.clamp(first.min(last), first.max(last))
        };
        let (start, stop) = (self.start.map_or(first, clamp), self.stop.map_or(last, clamp));
        let count = ((stop - start + step - step.signum()) / step).max(0) as usize;
        // A step that is never taken may be huge, and would overflow a stride.
        let step = if count > 1 { self.step } else { 1 };
        Ok(Span { start: if count > 0 { start as usize } else { 0 }, count, step })
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::new(None, None, 1)
    }
}

/// A bound that `isize` cannot hold is past any axis, so it is clamped already.
macro_rules! ranges {
    ($($int:ty),*) => {$(
        ranges!(@each $int, Range, |range| [Some(range.start as i128), Some(range.end as i128)]);
        ranges!(@each $int, RangeFrom, |range| [Some(range.start as i128), None]);
        ranges!(@each $int, RangeTo, |range| [None, Some(range.end as i128)]);
        ranges!(@each $int, RangeInclusive, |range| [Some(*range.start() as i128), after(*range.end() as i128)]);
        ranges!(@each $int, RangeToInclusive, |range| [None, after(range.end as i128)]);
    )*};
    (@each $int:ty, $Range:ident, |$range:ident| $bounds:expr) => {
        impl From<$Range<$int>> for Slice {
            fn from($range: $Range<$int>) -> Self {
                let clamp = |bound: i128| bound.clamp(isize::MIN as i128, isize::MAX as i128) as isize;
                let [start, stop] = $bounds.map(|bound| bound.map(clamp));
                Self::new(start, stop, 1)
            }
        }
    };
}

// `i32` is what a literal becomes.
ranges!(i32, isize, usize);

/// The stop that takes `last` in. Nothing comes after -1.
fn after(last: i128) -> Option<i128> {
    (last != -1).then_some(last + 1)
}

/// A [`Slice`] for each of a tensor's leading axes. One slice or range converts into it, and so do a tuple of up to
/// eight, an array and a `Vec`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slices(pub(crate) Vec<Slice>);

impl<S: Into<Slice>> From<S> for Slices {
    fn from(slice: S) -> Self {
        [slice].into()
    }
}

impl<S: Into<Slice>> From<Vec<S>> for Slices {
    fn from(slices: Vec<S>) -> Self {
        Self(slices.into_iter().map(Into::into).collect())
    }
}

impl<S: Into<Slice>, const N: usize> From<[S; N]> for Slices {
    fn from(slices: [S; N]) -> Self {
        Self(slices.map(Into::into).into())
    }
}

macro_rules! tuples {
    ($_last:ident $_name:ident) => {};
    ($First:ident $first:ident $($Part:ident $part:ident)+) => {
        impl<$First: Into<Slice>, $($Part: Into<Slice>),+> From<($First, $($Part),+)> for Slices {
            fn from(($first, $($part),+): ($First, $($Part),+)) -> Self {
                Self(vec![$first.into(), $($part.into()),+])
            }
        }

        tuples!($($Part $part)+);
    };
}

tuples!(A a B b C c D d E e F f G g H h);

/// The position among `size` that `index` names, counting from the end if it is negative.
pub(crate) fn resolve_index(index: isize, size: usize) -> Option<usize> {
    let position = if index < 0 { size.checked_add_signed(index)? } else { index as usize };
    (position < size).then_some(position)
}

/// Python's indexing on arrays, slices and `Vec`s, of tensors or anything else.
pub trait Sequence<T> {
    /// `sequence[start:stop:step]`.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) if the step is zero.
    fn slice(&self, slice: impl Into<Slice>) -> Result<Vec<T>>;

    /// `sequence[index]`, where a negative index counts from the end.
    ///
    /// # Errors
    /// [`Index`](ErrorKind::Index) if there is no such element.
    fn at(&self, index: isize) -> Result<&T>;
}

impl<T: Clone> Sequence<T> for [T] {
    fn slice(&self, slice: impl Into<Slice>) -> Result<Vec<T>> {
        let span = slice.into().resolve(self.len()).within("slice")?;
        Ok((0..span.count).map(|index| self[span.at(index)].clone()).collect())
    }

    fn at(&self, index: isize) -> Result<&T> {
        resolve_index(index, self.len()).map(|position| &self[position]).ok_or_else(|| {
            let message = format!("index {index} is out of range for a sequence of {}", self.len());
            Error::new(ErrorKind::Index, "at", message)
        })
    }
}
