//! The true elements of a mask.

use super::table::{Picks, Repeats, Table, per_axis, row_id, row_ids_type, write_row_ids};
use crate::device::{Wait, block_on};
use crate::dtype::DType;
use crate::error::{Result, Within, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType, broadcast_shapes, coordinates};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Op, Tensor, apply};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/compact.wgsl");

/// From the running count of a mask to the row ids of its true elements, padded to `size`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Compact {
    name: &'static str,
    size: usize,
}

impl Op for Compact {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, _: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![row_ids_type(self.size)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (counts, row_ids) = (inputs[0].bits(), program.allocate(&outputs[0])?);
        let kernel = Kernel::threads(SOURCE, "compact", counts.count().max(self.size));
        let kernel = kernel.param("length", counts.count()).param("size", self.size).checks_indices();
        program.launch(kernel.input("counts", &counts).output("row_ids", &row_ids.bits()))?;
        Ok(vec![row_ids])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let counts = &call.inputs[0];
        let before = |at: usize| at.checked_sub(1).map_or(0, |before| counts.bits(before));
        let mut found = (0..counts.count()).filter(|&at| counts.bits(at) > before(at));
        call.check_fit(before(counts.count()) as usize, self.size);
        Ok(vec![write_row_ids(self.size, |_| found.next())?])
    }
}

/// From row ids among the elements of a tensor of `shape` to their coordinates.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Unravel {
    shape: Shape,
}

impl Op for Unravel {
    fn name(&self) -> &str {
        "nonzero"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape([inputs[0].count(), self.shape.len()])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (row_ids, result) = (inputs[0].bits(), program.allocate(&outputs[0])?);
        let sizes = per_axis(self.shape.iter().map(|&size| Divisor(size).with_stride(0)));
        let kernel = Kernel::threads(SOURCE, "unravel", row_ids.count());
        let kernel = kernel.param("rank", self.shape.len()).param("sizes", &sizes[..]);
        program.launch(kernel.input("row_ids", &row_ids).output("coordinates", &result.bits()))?;
        Ok(vec![result])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, rank) = (&call.inputs[0], self.shape.len());
        let coordinate =
            |index: usize| row_id(row_ids, index / rank).map_or(0, |at| coordinates(at, &self.shape)[index % rank]);
        Ok(vec![HostArray::from_bits(&call.outputs[0], |index| coordinate(index) as u64)?])
    }
}

/// A mask whose true elements have been counted.
pub(crate) struct RunningCount {
    name: &'static str,
    /// For each element in row-major order, how many up to and including it are true.
    pub running: Tensor,
}

impl RunningCount {
    pub fn new(name: &'static str, mask: &Tensor) -> Result<Self> {
        Ok(Self { name, running: mask.cast(DType::I32)?.reshape([mask.len()])?.cumsum(0)? })
    }

    pub fn total(&self) -> Result<Tensor> {
        self.last()?.trimmed()
    }

    fn last(&self) -> Result<Tensor> {
        let last = self.running.slice(-1..)?;
        if last.is_empty() { last.sum(..) } else { last.reshape([]) }
    }

    pub async fn read_total(&self, wait: Wait) -> Result<usize> {
        Ok(self.last().within(self.name)?.read(self.name, wait).await?.bits(0) as usize)
    }

    /// The true elements, padded to `size`.
    pub(super) fn picks(&self, size: usize) -> Result<Picks> {
        let row_ids = apply(Compact { name: self.name, size }, &[&self.running])?;
        Ok(Picks { table: Table::new(self.name, self.running.len(), 1, Repeats::Never), row_ids })
    }

    /// The elements of `x` where the mask is true, padded with zeros to `size`.
    pub fn select(&self, x: &Tensor, size: usize) -> Result<Tensor> {
        self.picks(size)?.gather(x, &[size])
    }
}

impl Tensor {
    /// The `i32` coordinates of the elements that are not zero, in row-major order, as `[count, rank]`.
    ///
    /// This waits for the count, so a compiled function needs [`Tensor::nonzero_sized`] to replay.
    ///
    /// # Errors
    /// [`Index`](crate::ErrorKind::Index) if this tensor was computed from a bad index.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [0, 5, 7, 0], &Device::auto()?)?;
    /// assert_eq!(x.nonzero()?.to_vec::<i32>()?, [0, 1, 1, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn nonzero(&self) -> Result<Tensor> {
        block_on(self.all_nonzero(Wait::Here))
    }

    /// [`Tensor::nonzero`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::nonzero`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::new([3], [true, false, true], &Device::auto()?)?;
    /// assert_eq!(x.nonzero_async().await?.to_vec::<i32>()?, [0, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn nonzero_async(&self) -> Result<Tensor> {
        self.all_nonzero(Wait::Elsewhere).await
    }

    /// [`Tensor::nonzero`] padded with zeros to `[size, rank]`, and the true count as an `i32` scalar. It does not
    /// wait, and replays.
    ///
    /// # Errors
    /// A count past `size` is an [`Index`](crate::ErrorKind::Index) error when the coordinates are read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let (found, count) = Tensor::new([3], [0, 5, 7], &Device::auto()?)?.nonzero_sized(3)?;
    /// assert_eq!((found.to_vec::<i32>()?, count.item::<i32>()?), (vec![1, 2, 0], 2));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn nonzero_sized(&self, size: usize) -> Result<(Tensor, Tensor)> {
        named("nonzero", || {
            let running = self.count_nonzero()?;
            Ok((self.unravel(&running, size)?, running.total()?))
        })
    }

    /// The elements where `mask` is true, in row-major order, as `[count]`. The two broadcast together.
    ///
    /// This waits for the count, so a compiled function needs [`Tensor::masked_select_sized`] to replay.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) if `mask` is not `bool`, and [`Shape`](crate::ErrorKind::Shape) if the
    /// shapes do not broadcast.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4], [3, -1, 4, -5], &Device::auto()?)?;
    /// assert_eq!(x.masked_select(&x.gt(0)?)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn masked_select(&self, mask: &Tensor) -> Result<Tensor> {
        block_on(self.all_selected(mask, Wait::Here))
    }

    /// [`Tensor::masked_select`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::masked_select`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::new([4], [3, -1, 4, -5], &Device::auto()?)?;
    /// assert_eq!(x.masked_select_async(&x.lt(0)?).await?.to_vec::<i32>()?, [-1, -5]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn masked_select_async(&self, mask: &Tensor) -> Result<Tensor> {
        self.all_selected(mask, Wait::Elsewhere).await
    }

    /// [`Tensor::masked_select`] padded with zeros to `[size]`, and the true count as an `i32` scalar. It does not
    /// wait, and replays.
    ///
    /// # Errors
    /// As [`Tensor::masked_select`]. A count past `size` is an [`Index`](crate::ErrorKind::Index) error when the
    /// elements are read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([4], [3, -1, 4, -5], &Device::auto()?)?;
    /// let (kept, count) = x.masked_select_sized(&x.gt(0)?, 3)?;
    /// assert_eq!((kept.to_vec::<i32>()?, count.item::<i32>()?), (vec![3, 4, 0], 2));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn masked_select_sized(&self, mask: &Tensor, size: usize) -> Result<(Tensor, Tensor)> {
        named("masked_select", || {
            let (x, running) = self.count_selected(mask)?;
            Ok((running.select(&x, size)?, running.total()?))
        })
    }

    fn count_nonzero(&self) -> Result<RunningCount> {
        RunningCount::new("nonzero", &self.cast(DType::Bool)?)
    }

    fn unravel(&self, running: &RunningCount, size: usize) -> Result<Tensor> {
        apply(Unravel { shape: self.shape().into() }, &[&running.picks(size)?.row_ids])
    }

    async fn all_nonzero(&self, wait: Wait) -> Result<Tensor> {
        let running = self.count_nonzero().within("nonzero")?;
        self.unravel(&running, running.read_total(wait).await?)
    }

    /// This tensor and the running count of `mask`, broadcast together.
    fn count_selected(&self, mask: &Tensor) -> Result<(Tensor, RunningCount)> {
        ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}; compare or cast first", mask.ty());
        let shape = broadcast_shapes(self.shape(), mask.shape())?;
        Ok((self.broadcast_to(&shape)?, RunningCount::new("masked_select", &mask.broadcast_to(&shape)?)?))
    }

    async fn all_selected(&self, mask: &Tensor, wait: Wait) -> Result<Tensor> {
        let (x, running) = self.count_selected(mask).within("masked_select")?;
        let size = running.read_total(wait).await?;
        running.select(&x, size)
    }
}
