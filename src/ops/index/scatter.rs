//! Scatters and sums by segment.

use super::locate::{locate_ids, row_shape, stacked};
use super::table::{Picks, Repeats, Table};
use crate::error::{Result, ensure, named};
use crate::layout::{Shape, resolve_axis, same_dtype};
use crate::tensor::Tensor;

/// How a scatter joins an update with the element that it lands on. Updates apply in row-major order, and the result
/// has the same bits on every run.
///
/// ```
/// # use wspore::{Combine, Device, Tensor};
/// let device = Device::auto()?;
/// let (x, twice) = (Tensor::new([1], [5], &device)?, Tensor::new([2], [0, 0], &device)?);
/// let updates = Tensor::new([2], [7, 6], &device)?;
/// for (combine, result) in [(Combine::Replace, 6), (Combine::Add, 18), (Combine::Max, 7), (Combine::Min, 5)] {
///     assert_eq!(x.scatter_elements(&twice, &updates, 0, combine)?.item::<i32>()?, result);
/// }
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// The last update wins, and alone gets gradient.
    #[default]
    Replace,
    /// The sum. 16-bit floats are rounded once, and integers wrap.
    Add,
    /// The greatest, or NaN if there is one. An update that ties takes half the gradient from those before it.
    Max,
    /// The least, with NaN and ties as for [`Combine::Max`].
    Min,
}

impl Tensor {
    /// A copy of this tensor with `updates` combined into the slices that [`Tensor::gather_nd`] would read.
    /// `updates` has the shape that it would return.
    ///
    /// # Errors
    /// As [`Tensor::gather_nd`]; [`Shape`](crate::ErrorKind::Shape) if `updates` has another shape, and
    /// [`DType`](crate::ErrorKind::DType) if it has another dtype, or for arithmetic on `f64` or a sum of `bool`s.
    ///
    /// ```
    /// # use wspore::{Combine, Device, Tensor};
    /// let device = Device::auto()?;
    /// let rows = Tensor::new([2, 1], [1, 1], &device)?;
    /// let updates = Tensor::new([2, 2], [1, 2, 10, 20], &device)?;
    /// let y = Tensor::full([2, 2], 0, &device)?.scatter_nd(&rows, &updates, Combine::Add)?;
    /// assert_eq!(y.to_vec::<i32>()?, [0, 0, 11, 22]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn scatter_nd(&self, indices: &Tensor, updates: &Tensor, combine: Combine) -> Result<Tensor> {
        named("scatter_nd", || self.scatter(Picks::tuples("scatter_nd", self.shape(), indices, 0)?, updates, combine))
    }

    /// A copy of this tensor with `updates` combined into the elements that [`Tensor::gather_elements`] would read.
    /// `updates` has the shape of `indices`.
    ///
    /// # Errors
    /// As [`Tensor::gather_elements`], and for `updates` as [`Tensor::scatter_nd`].
    ///
    /// ```
    /// # use wspore::{Combine, Device, Tensor};
    /// let device = Device::auto()?;
    /// let (columns, updates) = (Tensor::new([2, 1], [2, 0], &device)?, Tensor::new([2, 1], [7, 8], &device)?);
    /// let y = Tensor::full([2, 3], 0, &device)?.scatter_elements(&columns, &updates, 1, Combine::Replace)?;
    /// assert_eq!(y.to_vec::<i32>()?, [0, 0, 7, 8, 0, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn scatter_elements(
        &self,
        indices: &Tensor,
        updates: &Tensor,
        axis: isize,
        combine: Combine,
    ) -> Result<Tensor> {
        named("scatter_elements", || {
            let axis = resolve_axis(axis, self.rank())?;
            self.scatter(Picks::elements("scatter_elements", self.shape(), indices, axis)?, updates, combine)
        })
    }

    /// For each of `segments` ids, the sum of the rows that have it. `ids` has the leading axes of this tensor, in any
    /// order of values, and the result has `segments` instead.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if this tensor's shape does not start with that of `ids`, and
    /// [`DType`](crate::ErrorKind::DType) if it is `bool` or `f64`, or `ids` are not integers. An id outside
    /// `0..segments` is an [`Index`](crate::ErrorKind::Index) error when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let ids = Tensor::new([3], [2, 0, 2], &device)?;
    /// assert_eq!(Tensor::new([3], [1, 2, 3], &device)?.segment_sum(&ids, 3)?.to_vec::<i32>()?, [2, 0, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn segment_sum(&self, ids: &Tensor, segments: usize) -> Result<Tensor> {
        named("segment_sum", || {
            let row = row_shape(self, ids)?;
            let ty = stacked(self, segments, row)?;
            let table = Table::new("segment_sum", segments, row.iter().product(), Repeats::Allowed);
            table.at(&locate_ids(table.name, &[ids], segments)?).spread(self, &ty.shape)
        })
    }

    fn scatter(&self, (picks, picked): (Picks, Shape), updates: &Tensor, combine: Combine) -> Result<Tensor> {
        let promoted = Tensor::promoted(&[self, updates])?;
        let (base, updates) = (&promoted[0], &promoted[1]);
        same_dtype(&[base.ty().clone(), updates.ty().clone()])?;
        let (shape, given) = (self.shape(), updates.shape());
        ensure!(
            given == &picked[..],
            Shape,
            "the indices pick {picked:?} of shape {shape:?}, and updates are {given:?}"
        );
        match combine {
            Combine::Replace => picks.replace(base, updates),
            _ => picks.scatter_reduce(base, updates, shape, combine),
        }
    }
}
