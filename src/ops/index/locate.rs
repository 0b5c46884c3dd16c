//! From index tensors to row ids: the shape rules of the gathers and scatters, and the check of their indices.

use super::table::{Picks, Repeats, Table, per_axis, row_ids_type, write_row_ids};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, Reader, ViewWalk, computed};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, Shape, Span, TensorType, coordinates};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Op, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// The row ids of the entries of its inputs, one input after another. An entry has an index for each steered axis.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Locate {
    name: &'static str,
    /// For each input, the shape of its entries, and the row id of each when its indices are zero.
    bases: Vec<Layout>,
    axes: Vec<Steered>,
    /// Whether a negative index counts from the end.
    wraps: bool,
}

/// An axis along which an index moves the row id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Steered {
    axis: usize,
    size: usize,
    stride: usize,
}

impl Op for Locate {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        for indices in inputs {
            let cure =
                if indices.dtype == DType::Bool { "for a mask, use masked_select or nonzero" } else { "cast first" };
            ensure!(indices.dtype.is_integer(), DType, "indices must be integers, not {indices}; {cure}");
        }
        Ok(vec![row_ids_type(self.bases.iter().map(Layout::count).fold(0, usize::saturating_add))])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let row_ids = program.allocate(&outputs[0])?;
        let axes = per_axis(self.axes.iter().map(|by| [by.axis as u32, by.size as u32, by.stride as u32, 0]));
        let mut start = 0;
        for (indices, bases) in inputs.iter().zip(&self.bases) {
            let count = bases.count();
            let own = row_ids.slice(0, Span::run(start, count));
            start += count;
            // Outer axes that do not move the row id need no walking.
            let walked: Vec<_> = bases.collapsed().into_iter().skip_while(|&(_, stride)| stride == 0).collect();
            let walk = per_axis(walked.iter().rev().map(|&(size, stride)| Divisor(size).with_stride(stride)));
            let kernel = Kernel::threads(source!("index/locate.wgsl"), "locate", count)
                .class("I", indices.dtype)
                .function("RESOLVE", &[if self.wraps { "wrap" } else { "check" }])
                .param("rank", walked.len())
                .param("depth", self.axes.len())
                .param("bases", &walk[..])
                .param("axes", &axes[..]);
            program.launch(kernel.input("indices", indices).output("row_ids", &own.bits()).checks_indices())?;
        }
        Ok(vec![row_ids])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let resolve = if self.wraps { HostCall::wrap_index } else { HostCall::check_index };
        let mut row_ids = call.inputs.iter().zip(&self.bases).flat_map(|(indices, bases)| {
            (0..bases.count()).map(move |entry| {
                let at = coordinates(entry, &bases.shape);
                let base = at.iter().zip(&bases.strides).map(|(&at, &stride)| at * stride as usize).sum();
                self.axes.iter().enumerate().try_fold(base, |row_id: usize, (k, by)| {
                    let index = indices.get(entry * self.axes.len() + k).int();
                    Some(row_id + resolve(call, index, by.axis, by.size)? * by.stride)
                })
            })
        });
        Ok(vec![write_row_ids(call.outputs[0].count(), |_| row_ids.next().flatten())?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        const CHUNK: usize = 32;
        let ([indices], [bases], depth) = (&*inputs, &self.bases[..], self.axes.len()) else { return Ok(None) };
        let (indices, bases) = (Reader::new(indices, indices.shape()), ViewWalk::new(bases));
        let row_ids = cpu.fill::<i32>(&outputs[0], 1, |first, row_ids| {
            let mut room = vec![0i128; CHUNK * depth];
            for (row_ids, first) in row_ids.chunks_mut(CHUNK).zip((first..).step_by(CHUNK)) {
                let indices = indices.read(first * depth, &mut room[..row_ids.len() * depth]);
                bases.for_each_run(first, row_ids.len(), |run, place| {
                    for (step, entry) in place.enumerate() {
                        let mut steps = self.axes.iter().zip(&indices[entry * depth..]);
                        let row_id = steps.try_fold(run.at(step), |row_id, (by, &index)| {
                            let index = if self.wraps && index < 0 { index + by.size as i128 } else { index };
                            (0..by.size as i128).contains(&index).then(|| row_id + index as usize * by.stride)
                        });
                        row_ids[entry] = row_id.map_or(-1, |row_id| row_id as i32);
                    }
                });
            }
        })?;
        if row_ids.memory::<i32>().contains(&-1) { Ok(None) } else { computed([row_ids]) }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let locate = |(input, bases): (usize, &Layout)| {
            let all = vec![bases.broadcast_to(&call.batched(&bases.shape))];
            let row_ids = apply(Self { bases: all, axes: self.axes.clone(), ..*self }, &[&call.whole(input)?])?;
            row_ids.reshape([call.size, bases.count()])
        };
        Ok(vec![Tensor::concat(&self.bases.iter().enumerate().map(locate).collect::<Result<Vec<_>>>()?, 1)?])
    }
}

/// Origins that are all zero.
fn unmoved(entries: &[usize]) -> Layout {
    Layout::dense(&[]).broadcast_to(entries)
}

fn joined(parts: &[&[usize]]) -> Shape {
    parts.iter().flat_map(|part| part.iter().copied()).collect()
}

/// The shape of the rows of `data`, of which `ids` has one for each.
pub(super) fn row_shape<'a>(data: &'a Tensor, ids: &Tensor) -> Result<&'a [usize]> {
    let (shape, leading) = (data.shape(), ids.shape());
    ensure!(
        shape.starts_with(leading),
        Shape,
        "data of shape {shape:?} must start with its indices' shape {leading:?}"
    );
    Ok(&shape[leading.len()..])
}

/// The type of `rows` rows of shape `row`, with the dtype of `data`.
pub(super) fn stacked(data: &Tensor, rows: usize, row: &[usize]) -> Result<TensorType> {
    let ty = data.ty().with_shape(joined(&[&[rows], row]));
    ty.check_limits()?;
    Ok(ty)
}

/// The row ids of `ids`, which number `rows` things from zero and so are never negative.
pub(super) fn locate_ids(name: &'static str, ids: &[&Tensor], rows: usize) -> Result<Tensor> {
    if ids.len() > 2 && ids.iter().all(|other| other.dtype() == ids[0].dtype()) {
        // Joining them takes fewer dispatches than locating each.
        let flat = ids.iter().map(|ids| ids.reshape([ids.len()])).collect::<Result<Vec<_>>>()?;
        return locate_ids(name, &[&Tensor::concat(&flat, 0)?], rows);
    }
    let bases = ids.iter().map(|ids| unmoved(ids.shape())).collect();
    apply(Locate { name, bases, axes: vec![Steered { axis: 0, size: rows, stride: 1 }], wraps: false }, ids)
}

/// Each constructor takes the shape of the tensor that is indexed, and also returns the shape of what is picked.
impl Picks {
    /// Each index names a slice across `axis`.
    pub fn slices(name: &'static str, shape: &[usize], indices: &Tensor, axis: usize) -> Result<(Self, Shape)> {
        let (before, size, after) = (&shape[..axis], shape[axis], &shape[axis + 1..]);
        let table = Table::new(name, size, after.iter().product(), Repeats::Allowed);
        let table = Table { outer: before.iter().product(), ..table };
        let picks = Self::locate(table, indices, unmoved(indices.shape()), vec![Steered { axis, size, stride: 1 }])?;
        Ok((picks, joined(&[before, indices.shape(), after])))
    }

    /// As [`Self::slices`] across the first axis, for `ids` that number things from zero and so are never negative.
    pub fn numbered(name: &'static str, shape: &[usize], ids: &Tensor) -> Result<(Self, Shape)> {
        let table = Table::new(name, shape[0], shape[1..].iter().product(), Repeats::Allowed);
        Ok((table.at(&locate_ids(name, &[ids], shape[0])?), joined(&[ids.shape(), &shape[1..]])))
    }

    /// The last axis of `indices` holds coordinates on the axes that follow the first `batch`, which the two share.
    pub fn tuples(name: &'static str, shape: &[usize], indices: &Tensor, batch: usize) -> Result<(Self, Shape)> {
        let given = indices.shape();
        ensure!(!given.is_empty(), Shape, "indices need a last axis for their coordinates, and have shape []");
        let (entries, depth) = (&given[..given.len() - 1], given[given.len() - 1]);
        let has_batch = batch <= entries.len().min(shape.len());
        ensure!(has_batch, Argument, "{batch} batch axes are too many for shape {shape:?} and indices {given:?}");
        let is_shared = shape[..batch] == entries[..batch];
        ensure!(is_shared, Shape, "shape {shape:?} and indices {given:?} differ in their {batch} batch axes");
        let left = shape.len() - batch;
        ensure!(depth <= left, Shape, "indices {given:?} have {depth} coordinates, for {left} axes of shape {shape:?}");

        let (indexed, row) = shape.split_at(batch + depth);
        let strides = Layout::dense(indexed).strides;
        let mut bases = unmoved(entries);
        bases.strides[..batch].copy_from_slice(&strides[..batch]);
        let axes =
            (batch..batch + depth).map(|axis| Steered { axis, size: shape[axis], stride: strides[axis] as usize });
        let table = Table::new(name, indexed.iter().product(), row.iter().product(), Repeats::Allowed);
        Ok((Self::locate(table, indices, bases, axes.collect())?, joined(&[entries, row])))
    }

    /// Each index names the element that has its own coordinates, but for `axis`.
    pub fn elements(name: &'static str, shape: &[usize], indices: &Tensor, axis: usize) -> Result<(Self, Shape)> {
        let given = indices.shape();
        let fits = given.len() == shape.len() && (0..shape.len()).all(|k| k == axis || given[k] <= shape[k]);
        ensure!(fits, Shape, "indices {given:?} must have the rank of shape {shape:?}, and fit it off axis {axis}");
        let mut bases = Layout { shape: given.into(), ..Layout::dense(shape) };
        let stride = std::mem::take(&mut bases.strides[axis]) as usize;
        let table = Table::new(name, shape.iter().product(), 1, Repeats::Allowed);
        Ok((Self::locate(table, indices, bases, vec![Steered { axis, size: shape[axis], stride }])?, given.into()))
    }

    fn locate(table: Table, indices: &Tensor, bases: Layout, axes: Vec<Steered>) -> Result<Self> {
        let row_ids = apply(Locate { name: table.name, bases: vec![bases], axes, wraps: true }, &[indices])?;
        Ok(Self { table, row_ids })
    }
}
