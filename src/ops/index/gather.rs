//! Reading rows.

use std::slice::from_ref;

use super::Combine;
use super::table::{Picks, Repeats, Table};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, Span, TensorType, resolve_axis};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/gather.wgsl");

/// Takes row ids and a table.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Gather {
    table: Table,
    shape: Shape,
}

impl Gather {
    /// The result for the picks from `first` on.
    fn on_host(&self, call: &HostCall, first: usize) -> Result<HostArray> {
        let (row_ids, x, inner) = (&call.inputs[0], &call.inputs[1], self.table.inner);
        HostArray::from_bits(&x.ty.with_shape(&self.shape), |index| {
            self.table.picked_row(row_ids, first + index / inner).map_or(0, |row| x.bits(row * inner + index % inner))
        })
    }
}

impl Op for Gather {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[1].with_shape(&self.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (row_ids, x, y) = (inputs[0].bits(), inputs[1].bits(), program.allocate(&outputs[0])?);
        let pieces = self.table.pieces(program.target.tiles);
        let kernel = if pieces.width > 1 {
            pieces.kernel((SOURCE, "gather_pieces"), y.count() / pieces.width, &[("updates", &x)], ("y", &y.bits()))
        } else {
            let kernel = Kernel::threads(SOURCE, "gather_elements", y.count().div_ceil(4)).class("T", x.dtype);
            kernel.input("x", &x).output_quads("y", &y.bits())
        };
        let kernel = self
            .table
            .describe(kernel, row_ids.count())
            .param("inner", Divisor(self.table.inner))
            .param("last", y.count().saturating_sub(1));
        program.launch(kernel.input("row_ids", &row_ids))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(vec![self.on_host(call, 0)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::gather(self.table, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| self.table.at(&call.inputs[0]).spread(call.grad()?, call.inputs[1].shape()))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let Table { outer, inner, lists, .. } = self.table;
        if call.is_batched[1] || lists != 1 {
            return Ok(vec![self.table.batched(call)?.gather(&call.whole(1)?, &call.batched(&self.shape))?]);
        }
        // One long list reads a table that all samples share, as an embedding does, so that it is not copied.
        let picks = Table { repeats: Repeats::Allowed, ..self.table }.at(&call.merged(0)?);
        Ok(vec![picks.gather(call.inputs[1], &[outer, call.size, call.shape(0)[0], inner])?.transpose(0, 1)?])
    }
}

/// A [`Gather`] whose rows are cut into parts of `sizes`. Each has a buffer of its own, where a view would pin them all.
#[derive(Debug, PartialEq, Eq, Hash)]
struct GatherParts {
    table: Table,
    row: Shape,
    sizes: Vec<usize>,
}

impl GatherParts {
    /// The gather of each part, and its entries among the row ids.
    fn parts(&self, outputs: &[TensorType]) -> impl Iterator<Item = (Gather, Span)> {
        outputs.iter().scan(0, |start, ty| {
            let entries = Span::run(std::mem::replace(start, *start + ty.shape[0]), ty.shape[0]);
            Some((Gather { table: self.table, shape: ty.shape.clone() }, entries))
        })
    }
}

impl Op for GatherParts {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(self.sizes.iter().map(|&size| inputs[1].with_shape([&[size], &self.row[..]].concat())).collect())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let part = |((gather, entries), ty): ((Gather, Span), &TensorType)| {
            // Equal constants share a buffer, so empty parts cost nothing.
            if ty.count() == 0 {
                return Ok(Operand::zeros(ty));
            }
            Ok(gather.lower(program, &[inputs[0].slice(0, entries), inputs[1].clone()], from_ref(ty))?.remove(0))
        };
        self.parts(outputs).zip(outputs).map(part).collect()
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        self.parts(call.outputs).map(|(gather, entries)| gather.on_host(call, entries.start)).collect()
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| self.table.at(&call.inputs[0]).spread(&call.joined_grads(0)?, call.inputs[1].shape()))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let all = Gather { table: self.table, shape: [&[self.sizes.iter().sum()], &self.row[..]].concat().into() };
        all.batch(call)?[0].in_shape(&call.batched(&all.shape))?.split(&self.sizes, 1)
    }
}

impl Picks {
    /// The picked rows of `x`, each of shape `row`, in parts of `sizes`.
    pub fn gather_parts(&self, x: &Tensor, row: &[usize], sizes: &[usize]) -> Result<Vec<Tensor>> {
        apply_all(GatherParts { table: self.table, row: row.into(), sizes: sizes.to_vec() }, &[&self.row_ids, x])
    }

    /// The picked rows of `x`, as a tensor of `shape`.
    pub fn gather(&self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        apply(Gather { table: self.table, shape: shape.into() }, &[&self.row_ids, x])
    }

    /// The adjoint of [`Self::gather`]: `updates` added into zeros of `shape`.
    pub fn spread(&self, updates: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let zero = Tensor::constant(0, updates.dtype(), updates.device())?;
        match self.table.repeats {
            Repeats::Never => self.put(&zero, updates, shape),
            Repeats::Allowed => self.scatter_reduce(&zero, updates, shape, Combine::Add),
        }
    }
}

impl Tensor {
    /// The slices across `axis` that `indices` name. The result has this tensor's shape, with `axis` replaced by the
    /// shape of `indices`.
    ///
    /// This is MindSpore's `gather` and PyTorch's `index_select`. PyTorch's `gather` is [`Tensor::gather_elements`].
    ///
    /// In every gather and scatter, indices have any integer dtype and negative ones count from the end.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`DType`](crate::ErrorKind::DType) if
    /// `indices` are not integers. An index out of range is an [`Index`](crate::ErrorKind::Index) error when the
    /// result, or anything computed from it, is read.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let table = Tensor::new([3, 2], [0, 1, 10, 11, 20, 21], &device)?;
    /// let rows = table.gather(&Tensor::new([2], [-1, 0], &device)?, 0)?;
    /// assert_eq!(rows.to_vec::<i32>()?, [20, 21, 0, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("index_select", "take"))]
    pub fn gather(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        named("gather", || {
            let (picks, shape) = Picks::slices("gather", self.shape(), indices, resolve_axis(axis, self.rank())?)?;
            picks.gather(self, &shape)
        })
    }

    /// The slices at the coordinates that the last axis of `indices` holds. For indices of shape `[..entries, depth]`
    /// the result has shape `[..entries, ..shape[depth..]]`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if `depth` is more than the rank, and for indices as [`Tensor::gather`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &device)?;
    /// let corners = Tensor::new([2, 2], [0, 1, 1, 0], &device)?;
    /// assert_eq!(x.gather_nd(&corners)?.to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn gather_nd(&self, indices: &Tensor) -> Result<Tensor> {
        self.gather_nd_batched(indices, 0)
    }

    /// [`Tensor::gather_nd`] for each element of the first `batch_axes` axes, which `indices` shares. The result has
    /// shape `[..entries, ..shape[batch_axes + depth..]]`.
    ///
    /// # Errors
    /// As [`Tensor::gather_nd`]; [`Argument`](crate::ErrorKind::Argument) if either tensor has too few axes for
    /// `batch_axes`, and [`Shape`](crate::ErrorKind::Shape) if they differ in these.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &device)?;
    /// let columns = Tensor::new([2, 1], [2, 0], &device)?;
    /// assert_eq!(x.gather_nd_batched(&columns, 1)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn gather_nd_batched(&self, indices: &Tensor, batch_axes: usize) -> Result<Tensor> {
        named("gather_nd", || {
            let (picks, shape) = Picks::tuples("gather_nd", self.shape(), indices, batch_axes)?;
            picks.gather(self, &shape)
        })
    }

    /// For each index, the element with the same coordinates but for `axis`, where it has the index. The result has
    /// the shape of `indices`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if `indices` has another rank, or is longer on any other axis, and
    /// otherwise as [`Tensor::gather`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &device)?;
    /// let columns = Tensor::new([2, 2], [0, 0, 1, 0], &device)?;
    /// assert_eq!(x.gather_elements(&columns, 1)?.to_vec::<i32>()?, [1, 1, 4, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn gather_elements(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        named("gather_elements", || {
            let axis = resolve_axis(axis, self.rank())?;
            let (picks, shape) = Picks::elements("gather_elements", self.shape(), indices, axis)?;
            picks.gather(self, &shape)
        })
    }

    /// [`Tensor::gather`] of rows for the op `name`, to which a negative id is out of range.
    pub(crate) fn lookup(&self, name: &'static str, ids: &Tensor) -> Result<Tensor> {
        resolve_axis(0, self.rank())?;
        let (picks, shape) = Picks::numbered(name, self.shape(), ids)?;
        picks.gather(self, &shape)
    }

    /// [`Tensor::gather_elements`] for the op `name`, whose indices name no element twice.
    pub(crate) fn gather_distinct(&self, name: &'static str, indices: &Tensor, axis: usize) -> Result<Tensor> {
        let (mut picks, shape) = Picks::elements(name, self.shape(), indices, axis)?;
        picks.table.repeats = Repeats::Never;
        picks.gather(self, &shape)
    }
}
