//! The distinct elements of a tensor.

use super::compact::Tally;
use crate::device::{Wait, block_on};
use crate::error::{Result, Within, named};
use crate::ops::Order;
use crate::tensor::Tensor;

const NAME: &str = "unique";

/// A tensor's elements in ascending order, with the first of each stretch of equal ones counted.
struct Stretches<'a> {
    shape: &'a [usize],
    sorted: Tensor,
    order: Tensor,
    firsts: Tally,
}

impl<'a> Stretches<'a> {
    fn new(x: &'a Tensor) -> Result<Self> {
        let (sorted, order) = x.reshape([x.len()])?.sort(0, Order::Ascending)?;
        let first = Tensor::full([x.len().min(1)], true, x.device())?;
        let is_first = Tensor::concat(&[first, sorted.slice([1..])?.ne(sorted.slice([..-1])?)?], 0)?;
        Ok(Self { shape: x.shape(), sorted, order, firsts: Tally::new(NAME, &is_first)? })
    }

    /// The values and counts, padded to `size`, with the inverse between them.
    fn results(&self, size: usize) -> Result<(Tensor, Tensor, Tensor)> {
        let picks = self.firsts.picks(size)?;
        let values = picks.gather(&self.sorted, &[size])?;
        let inverse = picks.table.at(&self.order).spread(&self.firsts.running.sub(1)?, self.shape)?;
        // A stretch ends where the next starts, and padding starts at the end.
        let (length, device) = (self.sorted.len() as i32, self.sorted.device());
        let starts = picks.places.lt(0)?.select(length, &picks.places)?;
        let ends = Tensor::concat(&[starts.slice([1..])?, Tensor::full([size.min(1)], length, device)?], 0)?;
        Ok((values, inverse, ends.sub(starts)?))
    }
}

impl Tensor {
    /// The distinct elements in ascending order, as `[count]`; the position among them of each element, in this
    /// tensor's shape; and how often each occurs, as `[count]`. The last two are `i32`. No NaN equals another.
    ///
    /// This waits for the count, so a compiled function needs [`Tensor::unique_sized`] to replay.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) for `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (values, inverse, counts) = Tensor::new([4], [7, 3, 7, 7], &Device::auto()?)?.unique()?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 7]);
    /// assert_eq!(inverse.to_vec::<i32>()?, [1, 0, 1, 1]);
    /// assert_eq!(counts.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unique(&self) -> Result<(Tensor, Tensor, Tensor)> {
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
    /// let (values, _, _) = Tensor::new([3], [7, 3, 7], &Device::auto()?)?.unique_async().await?;
    /// assert_eq!(values.to_vec::<i32>()?, [3, 7]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn unique_async(&self) -> Result<(Tensor, Tensor, Tensor)> {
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
    /// let (values, _, counts, found) = Tensor::new([3], [7, 3, 7], &Device::auto()?)?.unique_sized(3)?;
    /// assert_eq!((values.to_vec::<i32>()?, counts.to_vec::<i32>()?), (vec![3, 7, 0], vec![1, 2, 0]));
    /// assert_eq!(found.item::<i32>()?, 2);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unique_sized(&self, size: usize) -> Result<(Tensor, Tensor, Tensor, Tensor)> {
        named(NAME, || {
            let stretches = Stretches::new(self)?;
            let (values, inverse, counts) = stretches.results(size)?;
            Ok((values, inverse, counts, stretches.firsts.total()?))
        })
    }

    async fn all_unique(&self, wait: Wait) -> Result<(Tensor, Tensor, Tensor)> {
        let stretches = Stretches::new(self).within(NAME)?;
        stretches.results(stretches.firsts.read_total(wait).await?).within(NAME)
    }
}
