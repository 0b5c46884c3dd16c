//! Scatters, and reductions by segment.

use super::locate::{locate_ids, row_shape, stacked};
use super::table::{Picks, Repeats, Table};
use crate::dtype::{DType, Number};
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
    /// The product. Integers wrap, and derivatives are right where factors are zero.
    Mul,
}

/// The least finite value of `dtype`, or the greatest.
fn finite_limit(dtype: DType, is_greatest: bool) -> Number {
    let infinity = Number::Float(if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY });
    match dtype {
        DType::Bool => Number::Int(is_greatest.into()),
        _ => Number::from_bits(infinity.to_bits(dtype) - u64::from(dtype.is_float()), dtype),
    }
}

impl Tensor {
    /// A copy of this tensor with `updates` combined into the slices that [`Tensor::gather_nd`] would read.
    /// `updates` has the shape that it would return.
    ///
    /// # Errors
    /// As [`Tensor::gather_nd`]; [`Shape`](crate::ErrorKind::Shape) if `updates` has another shape, and
    /// [`DType`](crate::ErrorKind::DType) if it has another dtype, or for arithmetic on `f64` or a sum or product of `bool`s.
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
        self.by_segment("segment_sum", ids, segments, Combine::Add)
    }

    /// As [`Tensor::segment_sum`], for the greatest of the rows. An empty segment has the dtype's least finite value. NaN
    /// passes through, and tied elements share the gradient evenly.
    ///
    /// # Errors
    /// As [`Tensor::segment_sum`], but it takes `bool`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let ids = Tensor::new([3], [2, 0, 2], &device)?;
    /// assert_eq!(Tensor::new([3], [1, 2, 3], &device)?.segment_max(&ids, 3)?.to_vec::<i32>()?, [2, i32::MIN, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn segment_max(&self, ids: &Tensor, segments: usize) -> Result<Tensor> {
        self.by_segment("segment_max", ids, segments, Combine::Max)
    }

    /// As [`Tensor::segment_max`], for the least of the rows. An empty segment has the dtype's greatest finite value.
    ///
    /// # Errors
    /// As [`Tensor::segment_max`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let ids = Tensor::new([3], [2, 0, 2], &device)?;
    /// assert_eq!(Tensor::new([3], [1, 2, 3], &device)?.segment_min(&ids, 3)?.to_vec::<i32>()?, [2, i32::MAX, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn segment_min(&self, ids: &Tensor, segments: usize) -> Result<Tensor> {
        self.by_segment("segment_min", ids, segments, Combine::Min)
    }

    fn by_segment(&self, name: &'static str, ids: &Tensor, segments: usize, combine: Combine) -> Result<Tensor> {
        named(name, || {
            let row = row_shape(self, ids)?;
            let ty = stacked(self, segments, row)?;
            let table = Table::new(name, segments, row.iter().product(), Repeats::Allowed);
            let picks = table.at(&locate_ids(name, &[ids], segments)?);
            match combine {
                Combine::Add => picks.spread(self, &ty.shape),
                _ => picks.extremes(finite_limit(ty.dtype, combine == Combine::Min), self, &ty.shape, combine),
            }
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
