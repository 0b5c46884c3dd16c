//! Dealing rows out into parts.

use super::locate::{locate_ids, row_shape};
use super::table::{Repeats, Table, entries_by_row, row_id, row_ids_type, write_row_ids};
use crate::device::{Wait, block_on};
use crate::dtype::DType;
use crate::error::{Result, Within, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::ops::order::{Sorted, sort_keys};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Op, Tensor, apply, apply_all};
use crate::wgsl::{Source, source};

const NAME: &str = "dynamic_partition";
const SOURCE: Source = source!("index/partition.wgsl");

/// Each part is a tensor, which takes memory on the host even when it is empty.
const MAX_PARTS: usize = 1 << 20;

/// From the part of each entry to the entries sorted by part, and the start and count of each part among these.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SortByPart {
    parts: usize,
}

impl Op for SortByPart {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone(), row_ids_type(self.parts), row_ids_type(self.parts)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let Sorted { keys, order } = sort_keys(program, &inputs[0].bits(), None, Table::row_id_bits(self.parts))?;
        let (starts, counts) = (program.allocate(&outputs[1])?, program.allocate(&outputs[2])?);
        let kernel = Kernel::threads(SOURCE, "measure_parts", self.parts).param("entries", keys.count());
        program
            .launch(kernel.input("keys", &keys).output("starts", &starts.bits()).output("counts", &counts.bits()))?;
        Ok(vec![Operand { dtype: DType::I32, ..order }, starts, counts])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let parts = &call.inputs[0];
        let order = entries_by_row(parts.count(), |entry| row_id(parts, entry))?;
        let start = |part: usize| order.partition_point(|&entry| row_id(parts, entry as usize) < Some(part));
        // Entries with a bad id come last.
        let bad = (0..parts.count()).filter(|&entry| row_id(parts, entry).is_none());
        let mut entries = order.iter().map(|&entry| entry as usize).chain(bad);
        Ok(vec![
            write_row_ids(parts.count(), |_| entries.next())?,
            write_row_ids(self.parts, |part| Some(start(part)))?,
            write_row_ids(self.parts, |part| Some(start(part + 1) - start(part)))?,
        ])
    }
}

/// From the results of [`SortByPart`] to the entries of each part, padded to its size.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PadParts {
    sizes: Vec<usize>,
}

impl Op for PadParts {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, _: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![row_ids_type(self.sizes.iter().copied().fold(0, usize::saturating_add))])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let row_ids = program.allocate(&outputs[0])?;
        let mut first = 0;
        for (part, &size) in self.sizes.iter().enumerate() {
            // A part of size zero can overflow too.
            let kernel = Kernel::threads(SOURCE, "pad_part", size.max(1))
                .param("part", part)
                .param("first", first)
                .param("size", size)
                .input("order", &inputs[0].bits())
                .input("starts", &inputs[1].bits())
                .input("counts", &inputs[2].bits());
            program.launch(kernel.output("row_ids", &row_ids.bits()).checks_indices())?;
            first += size;
        }
        Ok(vec![row_ids])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (order, starts, counts) = (&call.inputs[0], &call.inputs[1], &call.inputs[2]);
        self.sizes.iter().enumerate().for_each(|(part, &size)| call.check_fit(counts.bits(part) as usize, size));
        let mut row_ids = self.sizes.iter().enumerate().flat_map(|(part, &size)| {
            let (start, count) = (starts.bits(part) as usize, counts.bits(part) as usize);
            (0..size).map(move |at| (at < count).then(|| order.bits(start + at) as usize))
        });
        Ok(vec![write_row_ids(call.outputs[0].count(), |_| row_ids.next().flatten())?])
    }
}

/// The rows of a tensor, grouped by part.
struct Partition<'a> {
    data: &'a Tensor,
    row: &'a [usize],
    order: Tensor,
    starts: Tensor,
    counts: Tensor,
}

impl<'a> Partition<'a> {
    fn new(data: &'a Tensor, ids: &Tensor, parts: usize) -> Result<Self> {
        ensure!(parts > 0, Argument, "needs at least one part");
        ensure!(parts <= MAX_PARTS, Limit, "{parts} parts are past the limit of {MAX_PARTS}");
        let row = row_shape(data, ids)?;
        let grouped = apply_all(SortByPart { parts }, &[&locate_ids(NAME, &[ids], parts)?])?;
        let [order, starts, counts] = std::array::from_fn(|result| grouped[result].clone());
        Ok(Self { data, row, order, starts, counts })
    }

    /// The rows at `row_ids`, cut into parts of `sizes`.
    fn deal(&self, row_ids: &Tensor, sizes: &[usize]) -> Result<Vec<Tensor>> {
        let table = Table::new(NAME, self.order.len(), self.row.iter().product(), Repeats::Never);
        table.at(row_ids).gather_parts(self.data, self.row, sizes)
    }

    async fn measure_and_deal(&self, wait: Wait) -> Result<Vec<Tensor>> {
        let counts = self.counts.read(NAME, wait).await?;
        let sizes: Vec<_> = (0..counts.count()).map(|part| counts.bits(part) as usize).collect();
        self.deal(&self.order, &sizes).within(NAME)
    }
}

impl Tensor {
    /// Deals the rows out into `parts` tensors by their `ids`, keeping their order. `ids` has the leading axes of this
    /// tensor, and each part has its count of rows instead. [`Tensor::dynamic_stitch`] undoes it.
    ///
    /// This waits for the counts, so a compiled function needs [`Tensor::dynamic_partition_sized`] to replay.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if this tensor's shape does not start with that of `ids`,
    /// [`DType`](crate::ErrorKind::DType) if `ids` are not integers, [`Argument`](crate::ErrorKind::Argument) if
    /// `parts` is zero, and [`Index`](crate::ErrorKind::Index) for an id outside `0..parts`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let ids = Tensor::new([3], [1, 0, 1], &device)?;
    /// let parts = Tensor::new([3], [10, 20, 30], &device)?.dynamic_partition(&ids, 2)?;
    /// assert_eq!((parts[0].to_vec::<i32>()?, parts[1].to_vec::<i32>()?), (vec![20], vec![10, 30]));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn dynamic_partition(&self, ids: &Tensor, parts: usize) -> Result<Vec<Tensor>> {
        block_on(Partition::new(self, ids, parts).within(NAME)?.measure_and_deal(Wait::Here))
    }

    /// [`Tensor::dynamic_partition`] without blocking, for browsers and async programs.
    ///
    /// # Errors
    /// As [`Tensor::dynamic_partition`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::new([3], [1, 0, 1], &Device::auto()?)?;
    /// assert_eq!(x.dynamic_partition_async(&x, 2).await?[1].to_vec::<i32>()?, [1, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn dynamic_partition_async(&self, ids: &Tensor, parts: usize) -> Result<Vec<Tensor>> {
        Partition::new(self, ids, parts).within(NAME)?.measure_and_deal(Wait::Elsewhere).await
    }

    /// [`Tensor::dynamic_partition`] with part `p` padded with zeros to `sizes[p]` rows, and the true counts as an
    /// `i32` vector. It does not wait, and replays.
    ///
    /// # Errors
    /// As [`Tensor::dynamic_partition`], but a bad id or a count past its size is an
    /// [`Index`](crate::ErrorKind::Index) error when a part is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let ids = Tensor::new([3], [1, 0, 1], &device)?;
    /// let (parts, counts) = Tensor::new([3], [10, 20, 30], &device)?.dynamic_partition_sized(&ids, [2, 2])?;
    /// assert_eq!((parts[0].to_vec::<i32>()?, counts.to_vec::<i32>()?), (vec![20, 0], vec![1, 2]));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn dynamic_partition_sized(&self, ids: &Tensor, sizes: impl AsRef<[usize]>) -> Result<(Vec<Tensor>, Tensor)> {
        let sizes = sizes.as_ref();
        named(NAME, || {
            let groups = Partition::new(self, ids, sizes.len())?;
            let row_ids = apply(PadParts { sizes: sizes.to_vec() }, &[&groups.order, &groups.starts, &groups.counts])?;
            Ok((groups.deal(&row_ids, sizes)?, groups.counts))
        })
    }
}
