//! The distinct elements of a tensor.

use super::compact::RunningCount;
use crate::device::{Wait, block_on};
use crate::error::{Result, Within, named};
use crate::ops::Order;
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

const NAME: &str = "unique";

/// What [`Tensor::unique`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements, in ascending order.
    pub values: Tensor,
    /// The `i32` position in `values` of each element, in the shape of the tensor.
    pub inverse: Tensor,
    /// How often each of `values` occurs, as `i32`.
    pub counts: Tensor,
}

impl Tree for Unique {
    fn put(&self, leaves: &mut Leaves) {
        [&self.values, &self.inverse, &self.counts].into_iter().for_each(|part| part.put(leaves));
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        Ok(Self { values: Tree::take(leaves)?, inverse: Tree::take(leaves)?, counts: Tree::take(leaves)? })
    }
}

/// A tensor's elements in ascending order, with the first of each stretch of equal ones counted.
struct Stretches<'a> {
    shape: &'a [usize],
    sorted: Tensor,
    order: Tensor,
    firsts: RunningCount,
}

impl<'a> Stretches<'a> {
    fn new(x: &'a Tensor) -> Result<Self> {
        let (sorted, order) = x.reshape([x.len()])?.sort(0, Order::Ascending)?;
        let first = Tensor::full([x.len().min(1)], true, x.device())?;
        let is_first = Tensor::concat(&[first, sorted.slice(1..)?.ne(sorted.slice(..-1)?)?], 0)?;
        Ok(Self { shape: x.shape(), sorted, order, firsts: RunningCount::new(NAME, &is_first)? })
    }

    /// The values and counts are padded to `size`.
    fn results(&self, size: usize) -> Result<Unique> {
        let picks = self.firsts.picks(size)?;
        let values = picks.gather(&self.sorted, &[size])?;
        let inverse = picks.table.at(&self.order).spread(&self.firsts.running.sub(1)?, self.shape)?;
        // A stretch ends where the next starts, and padding starts at the end.
        let (length, device) = (self.sorted.len() as i32, self.sorted.device());
        let starts = picks.row_ids.lt(0)?.select(length, &picks.row_ids)?;
        let ends = Tensor::concat(&[starts.slice(1..)?, Tensor::full([size.min(1)], length, device)?], 0)?;
        Ok(Unique { values, inverse, counts: ends.sub(starts)? })
    }
}

impl Tensor {
    /// The distinct elements, with where and how often each occurs. No NaN equals another.
    ///
    /// This waits for the count, so a compiled function needs [`Tensor::unique_sized`] to replay.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let unique = Tensor::new([4], [7, 3, 7, 7], &Device::auto()?)?.unique()?;
    /// assert_eq!(unique.values.to_vec::<i32>()?, [3, 7]);
    /// assert_eq!(unique.inverse.to_vec::<i32>()?, [1, 0, 1, 1]);
    /// assert_eq!(unique.counts.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unique(&self) -> Result<Unique> {
        block_on(self.all_unique(Wait::Here))
    }

    /// [`Tensor::unique`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::unique`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let unique = Tensor::new([3], [7, 3, 7], &Device::auto()?)?.unique_async().await?;
    /// assert_eq!(unique.values.to_vec::<i32>()?, [3, 7]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn unique_async(&self) -> Result<Unique> {
        self.all_unique(Wait::Elsewhere).await
    }

    /// [`Tensor::unique`] with the values and counts padded with zeros to `[size]`, and then the true number of
    /// values as an `i32` scalar. It does not wait, and replays.
    ///
    /// # Errors
    /// As [`Tensor::unique`]. More values than `size` is an [`Index`](crate::ErrorKind::Index) error when the values
    /// or counts are read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (unique, found) = Tensor::new([3], [7, 3, 7], &Device::auto()?)?.unique_sized(3)?;
    /// assert_eq!((unique.values.to_vec::<i32>()?, unique.counts.to_vec::<i32>()?), (vec![3, 7, 0], vec![1, 2, 0]));
    /// assert_eq!(found.item::<i32>()?, 2);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unique_sized(&self, size: usize) -> Result<(Unique, Tensor)> {
        named(NAME, || {
            let stretches = Stretches::new(self)?;
            Ok((stretches.results(size)?, stretches.firsts.total()?))
        })
    }

    async fn all_unique(&self, wait: Wait) -> Result<Unique> {
        let stretches = Stretches::new(self).within(NAME)?;
        stretches.results(stretches.firsts.read_total(wait).await?).within(NAME)
    }
}
