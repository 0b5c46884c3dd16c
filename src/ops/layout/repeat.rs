//! Repeating each position of an axis.

use crate::error::{Result, ensure, named};
use crate::host::try_collect;
use crate::layout::resolve_axis;
use crate::ops::SearchSide;
use crate::tensor::Tensor;

const NAME: &str = "repeat_interleave";

/// How often [`Tensor::repeat_interleave`] repeats the positions of an axis. It converts from one count for all, or
/// from a list with one for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepeatCounts(Vec<usize>);

impl From<usize> for RepeatCounts {
    fn from(count: usize) -> Self {
        Self(vec![count])
    }
}

impl From<Vec<usize>> for RepeatCounts {
    fn from(counts: Vec<usize>) -> Self {
        Self(counts)
    }
}

impl From<&[usize]> for RepeatCounts {
    fn from(counts: &[usize]) -> Self {
        Self(counts.to_vec())
    }
}

impl<const N: usize> From<[usize; N]> for RepeatCounts {
    fn from(counts: [usize; N]) -> Self {
        Self(counts.to_vec())
    }
}

impl Tensor {
    /// Repeats each position of `axis` in place, as `numpy.repeat` does. [`Tensor::tile`] repeats the whole axis.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, [`Shape`](crate::ErrorKind::Shape) unless
    /// there is one count or one for each position, and [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([3], [1, 2, 3], &Device::auto()?)?;
    /// assert_eq!(x.repeat_interleave(2, 0)?.to_vec::<i32>()?, [1, 1, 2, 2, 3, 3]);
    /// assert_eq!(x.repeat_interleave([1, 0, 2], 0)?.to_vec::<i32>()?, [1, 3, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn repeat_interleave(&self, repeats: impl Into<RepeatCounts>, axis: isize) -> Result<Tensor> {
        let RepeatCounts(counts) = repeats.into();
        named(NAME, || self.repeated(&counts, resolve_axis(axis, self.rank())?))
    }

    fn repeated(&self, counts: &[usize], axis: usize) -> Result<Tensor> {
        let (shape, given, mut ty) = (self.shape(), counts.len(), self.ty().clone());
        ensure!(given == 1 || given == shape[axis], Shape, "{given} counts do not fit axis {axis} of shape {shape:?}");
        let sum = counts.iter().copied().fold(0, usize::saturating_add);
        ty.shape[axis] = if given == 1 { sum.saturating_mul(shape[axis]) } else { sum };
        ty.check_limits()?;
        if ty.count() == 0 {
            return self.flatten(0)?.narrow(..0, 0)?.reshape(ty.shape)?.trimmed();
        }
        if given == 1 {
            let [outer, inner] = [&shape[..=axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product());
            return self.reshape([outer, 1, inner])?.broadcast_to([outer, sum, inner])?.reshape(ty.shape);
        }
        let ends = counts.iter().scan(0, |end, &count| {
            *end += count as i32;
            Some(*end)
        });
        let ends = Tensor::new([given], try_collect(ends)?, self.device())?;
        let sources = ends.searchsorted(&Tensor::arange(0, sum as i32, 1, self.device())?, SearchSide::Right)?;
        self.gather(&sources, axis as isize)
    }
}
