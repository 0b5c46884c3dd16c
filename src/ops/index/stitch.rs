//! Merging the rows of several tensors.

use super::locate::{locate_ids, row_shape, stacked};
use super::table::{Repeats, Table};
use crate::device::{Wait, block_on};
use crate::error::{Result, Within, ensure, named};
use crate::layout::same_dtype;
use crate::tensor::Tensor;

const NAME: &str = "dynamic_stitch";

/// The arguments of a stitch, which fit each other.
struct StitchArguments<'a> {
    indices: Vec<&'a Tensor>,
    data: Vec<Tensor>,
    row: &'a [usize],
}

impl<'a> StitchArguments<'a> {
    fn new(indices: &'a [impl AsRef<Tensor>], data: &'a [impl AsRef<Tensor>]) -> Result<Self> {
        let indices: Vec<_> = indices.iter().map(AsRef::as_ref).collect();
        let data: Vec<_> = data.iter().map(AsRef::as_ref).collect();
        ensure!(
            indices.len() == data.len(),
            Argument,
            "has {} index tensors for {} of data",
            indices.len(),
            data.len()
        );
        let promoted = Tensor::promoted(&data)?;
        same_dtype(&promoted.iter().map(|part| part.ty().clone()).collect::<Vec<_>>())?;
        let row = row_shape(data[0], indices[0])?;
        for (part, (data, indices)) in data.iter().zip(&indices).enumerate() {
            let own = row_shape(data, indices)?;
            ensure!(own == row, Shape, "part {part} has rows of shape {own:?}, and part 0 of {row:?}");
        }
        Ok(Self { indices, data: promoted, row })
    }

    /// Stitches the parts into `rows` rows, locating their indices unless `row_ids` has them.
    fn stitch(&self, rows: usize, row_ids: Option<Tensor>) -> Result<Tensor> {
        let ty = stacked(&self.data[0], rows, self.row)?;
        let row_ids = row_ids.map_or_else(|| locate_ids(NAME, &self.indices, rows), Ok)?;
        Table::new(NAME, rows, self.row.iter().product(), Repeats::Allowed)
            .at(&row_ids)
            .stitch(&Vec::from_iter(&self.data), &ty.shape)
    }

    async fn measure_and_stitch(&self, wait: Wait) -> Result<Tensor> {
        let row_ids = locate_ids(NAME, &self.indices, i32::MAX as usize).within(NAME)?;
        let mut rows = 0;
        if !row_ids.is_empty() {
            rows = row_ids.max(..).within(NAME)?.read(NAME, wait).await?.get(0).int() as usize + 1;
        }
        self.stitch(rows, Some(row_ids)).within(NAME)
    }
}

impl Tensor {
    /// Merges the rows of `data`: each goes to the row that its element of `indices` names. `data[p]` has the shape of
    /// `indices[p]` followed by that of a row, and the result is `[greatest index + 1, ..row]`. The last of several
    /// rows with one index wins and alone gets gradient, and a row that no index names is zero.
    ///
    /// This waits for the greatest index, so a compiled function needs [`Tensor::dynamic_stitch_sized`] to replay.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the lists are empty or differ in length,
    /// [`Shape`](crate::ErrorKind::Shape) or [`DType`](crate::ErrorKind::DType) if the parts do not fit their indices
    /// or each other, and [`Index`](crate::ErrorKind::Index) for a negative index.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let indices = [Tensor::new([2], [3, 0], &device)?, Tensor::new([1], [1], &device)?];
    /// let data = [Tensor::new([2], [40, 10], &device)?, Tensor::new([1], [20], &device)?];
    /// assert_eq!(Tensor::dynamic_stitch(&indices, &data)?.to_vec::<i32>()?, [10, 20, 0, 40]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn dynamic_stitch(indices: &[impl AsRef<Tensor>], data: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        block_on(StitchArguments::new(indices, data).within(NAME)?.measure_and_stitch(Wait::Here))
    }

    /// [`Tensor::dynamic_stitch`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::dynamic_stitch`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::new([2], [2, 1], &Device::auto()?)?;
    /// assert_eq!(Tensor::dynamic_stitch_async(&[&x], &[&x]).await?.to_vec::<i32>()?, [0, 1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn dynamic_stitch_async(indices: &[impl AsRef<Tensor>], data: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        StitchArguments::new(indices, data).within(NAME)?.measure_and_stitch(Wait::Elsewhere).await
    }

    /// [`Tensor::dynamic_stitch`] into a result of `[rows, ..row]`. It does not wait, and replays.
    ///
    /// # Errors
    /// As [`Tensor::dynamic_stitch`], but an index outside `0..rows` is an [`Index`](crate::ErrorKind::Index) error
    /// when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [2, 1], &Device::auto()?)?;
    /// assert_eq!(Tensor::dynamic_stitch_sized(&[&x], &[&x], 4)?.to_vec::<i32>()?, [0, 1, 2, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn dynamic_stitch_sized(
        indices: &[impl AsRef<Tensor>],
        data: &[impl AsRef<Tensor>],
        rows: usize,
    ) -> Result<Tensor> {
        named(NAME, || StitchArguments::new(indices, data)?.stitch(rows, None))
    }
}
