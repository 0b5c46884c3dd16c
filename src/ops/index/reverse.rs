//! Reversing padded sequences.

use super::locate::locate_ids;
use super::table::{Repeats, Table};
use crate::error::{Result, ensure, named};
use crate::layout::resolve_axes;
use crate::tensor::Tensor;

const NAME: &str = "reverse_sequence";

impl Tensor {
    /// Reverses the first `lengths[b]` positions of `axis` in each entry `b` of `batch_axis`, and leaves the rest.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if an axis does not exist or is named twice,
    /// [`Shape`](crate::ErrorKind::Shape) unless `lengths` is a vector with one for each entry, and
    /// [`DType`](crate::ErrorKind::DType) unless they are integers. A length that is negative or past the axis is an
    /// [`Index`](crate::ErrorKind::Index) error when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (x, lengths) = (Tensor::new([2, 3], [1, 2, 0, 4, 5, 6], &device)?, Tensor::new([2], [2, 3], &device)?);
    /// assert_eq!(x.reverse_sequence(&lengths, 1, 0)?.to_vec::<i32>()?, [2, 1, 0, 6, 5, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn reverse_sequence(&self, lengths: &Tensor, axis: isize, batch_axis: isize) -> Result<Tensor> {
        named(NAME, || {
            let (shape, given) = (self.shape(), lengths.shape());
            let axes = resolve_axes(&[axis, batch_axis], self.rank())?;
            let (steps, entries) = (shape[axes[0]], shape[axes[1]]);
            ensure!(given == [entries], Shape, "lengths {given:?} do not fit axis {batch_axis} of shape {shape:?}");
            let count = |to: usize| Tensor::arange(0, to as i32, 1, self.device());

            // The rows of the table are all the positions from the first of the two axes to the second.
            let (first, last) = (axes[0].min(axes[1]), axes[0].max(axes[1]));
            let product = |sizes: &[usize]| sizes.iter().product::<usize>();
            let along = |at: usize| if axes[at] == first { [shape[first], 1, 1] } else { [1, 1, shape[last]] };
            let step = count(steps)?.reshape(along(0))?;
            let length = locate_ids(NAME, &[lengths], steps + 1)?.reshape(along(1))?;
            let shift = step.lt(&length)?.select(((length - 1)? - &step)? - &step, 0)?;
            let rows = product(&shape[first..=last]);
            let own = count(rows)?.reshape([shape[first], product(&shape[first + 1..last]), shape[last]])?;
            let row_ids = (own + shift * product(&shape[axes[0] + 1..=last]))?.reshape([rows])?;
            let table = Table::new(NAME, rows, product(&shape[last + 1..]), Repeats::Never);
            Table { outer: product(&shape[..first]), ..table }.at(&row_ids).gather(self, shape)
        })
    }
}
