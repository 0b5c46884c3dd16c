//! Bags of embeddings.

use super::count::count_rows;
use super::links::NAME;
use super::locate::locate_ids;
use super::pool_rows::PoolRows;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::Flaw;
use crate::layout::same_dtype;
use crate::ops::SearchSide;
use crate::tensor::{Tensor, apply};

/// What [`Tensor::embedding_bag`] makes of the rows in a bag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BagMode {
    /// Their sum.
    Sum,
    /// Their mean.
    #[default]
    Mean,
    /// The greatest of each column, or NaN if there is one. The first row that has it gets the gradient.
    Max,
}

/// The options of [`Tensor::embedding_bag`]. A [`BagMode`] converts into them.
///
/// ```
/// # use wspore::{BagMode, BagOptions, Device, Tensor};
/// let device = Device::auto()?;
/// let (table, weights) = (Tensor::new([2, 1], [1f32, 10.0], &device)?, Tensor::new([2], [2f32, 3.0], &device)?);
/// let (indices, offsets) = (Tensor::new([2], [0, 1], &device)?, Tensor::new([1], [0], &device)?);
/// let options = BagOptions::from(BagMode::Sum).weights(&weights);
/// assert_eq!(table.embedding_bag(&indices, &offsets, options)?.item::<f32>()?, 32.0);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BagOptions {
    mode: BagMode,
    weights: Option<Tensor>,
    padding: Option<usize>,
}

impl From<BagMode> for BagOptions {
    fn from(mode: BagMode) -> Self {
        Self { mode, ..Self::default() }
    }
}

impl BagOptions {
    /// A factor for each index, in the table's dtype. Only [`BagMode::Sum`] takes them.
    #[doc(alias("per_sample_weights"))]
    pub fn weights(self, weights: &Tensor) -> Self {
        Self { weights: Some(weights.clone()), ..self }
    }

    /// Leaves this row out of every bag, and out of the count of a mean. It gets no gradient.
    pub fn padding_index(self, index: usize) -> Self {
        Self { padding: Some(index), ..self }
    }
}

/// The row id of the bag that each of so many `entries` is in.
fn bag_ids(offsets: &Tensor, entries: usize) -> Result<Tensor> {
    let starts = locate_ids(NAME, &[offsets], entries + 1)?;
    let is_misplaced = Tensor::concat(&[starts.slice(..1)?.ne(0)?, starts.slice(1..)?.lt(starts.slice(..-1))?], 0)?;
    let positions = Tensor::arange(0, entries as i32, 1, offsets.device())?;
    starts.unless(&is_misplaced, Flaw::BadOffset, NAME)?.searchsorted(&positions, SearchSide::Right)? - 1
}

impl Tensor {
    /// Looks up `indices` in this `[rows, width]` table, and pools each bag of them into one row of a `[bags, width]`
    /// result. `offsets` holds where each bag starts, and it ends where the next does. An empty bag gives zeros. The rows
    /// that are looked up are never stored, in the gradient either.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the table is a matrix, the others are vectors, and there is a weight for
    /// each index; [`DType`](crate::ErrorKind::DType) unless table and weights share `f32`, `f16` or `bf16` and the others
    /// are integers; [`Argument`](crate::ErrorKind::Argument) for weights without [`BagMode::Sum`], or a padding index
    /// that is no row. When the result is read, an index or offset out of range is an [`Index`](crate::ErrorKind::Index)
    /// error, and offsets that fall or do not start at 0 an [`Argument`](crate::ErrorKind::Argument) error.
    ///
    /// ```
    /// # use wspore::{BagMode, Device, Tensor};
    /// let device = Device::auto()?;
    /// let table = Tensor::new([3, 1], [1f32, 2.0, 4.0], &device)?;
    /// let (indices, offsets) = (Tensor::new([3], [0, 2, 1], &device)?, Tensor::new([3], [0, 2, 2], &device)?);
    /// assert_eq!(table.embedding_bag(&indices, &offsets, BagMode::Mean)?.to_vec::<f32>()?, [2.5, 0.0, 2.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn embedding_bag(&self, indices: &Tensor, offsets: &Tensor, options: impl Into<BagOptions>) -> Result<Tensor> {
        let options = options.into();
        named(NAME, || self.pool_bags(indices, offsets, &options))
    }

    fn pool_bags(&self, indices: &Tensor, offsets: &Tensor, options: &BagOptions) -> Result<Tensor> {
        let (BagOptions { mode, weights, padding }, shapes) = (options, [self, indices, offsets].map(Tensor::shape));
        let ranks_fit = shapes.map(<[_]>::len) == [2, 1, 1];
        ensure!(ranks_fit, Shape, "takes a matrix, and vectors of indices and offsets, not shapes {shapes:?}");
        let (rows, entries, bags) = (self.shape()[0], indices.len(), offsets.len());
        self.dtype().require(Domain::Floats)?;
        let mut dtype = self.dtype();
        if let Some(weights) = weights {
            ensure!(*mode == BagMode::Sum, Argument, "only a sum takes weights, not {mode:?}");
            ensure!(weights.shape() == [entries], Shape, "weights {:?} do not fit {entries} indices", weights.shape());
            dtype = same_dtype(&Vec::from_iter(Tensor::promoted(&[self, weights])?.iter().map(|x| x.ty().clone())))?;
        }
        let (sources, mut ids) = (locate_ids(NAME, &[indices], rows)?, bag_ids(offsets, entries)?);
        if let Some(padding) = *padding {
            ensure!(padding < rows, Argument, "the padding index {padding} is not one of {rows} rows");
            ids = sources.eq(padding)?.select(-1, ids)?;
        }
        let pool = PoolRows { rows: bags, dtype, is_max: *mode == BagMode::Max, is_grouped: padding.is_none() };
        let inputs = Vec::from_iter([&ids, &sources, self].into_iter().chain(weights));
        if *mode != BagMode::Mean {
            return apply(pool, &inputs);
        }
        let sizes = count_rows(NAME, &ids, bags)?.maximum(1)?.cast(DType::F32)?.unsqueeze(1)?;
        (apply(PoolRows { dtype: DType::F32, ..pool }, &inputs)? / sizes)?.cast(dtype)
    }
}
