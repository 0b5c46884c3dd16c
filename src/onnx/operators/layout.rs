//! Shapes, views, joins, and tensors made from a rule.

use crate::dtype::{DType, Number, Scalar};
use crate::error::{Result, ensure, error};
use crate::layout::{MAX_RANK, Slice, TensorType, broadcast_shapes, resolve_axes, resolve_axis};
use crate::onnx::call::{NodeCall, Operator, one, several, values};
use crate::onnx::graph::Attribute;
use crate::onnx::value::OnnxValue;
use crate::ops::{Block, INFER};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("Concat", |call| Tensor::concat(&call.tensors()?, call.required("axis")?)).folding(),
    one("ConstantOfShape", constant_of_shape).folding().settings(&[0]),
    one("DepthToSpace", |call| call.tensor(0)?.depth_to_space(block(call)?)),
    one("Expand", expand).folding().settings(&[1]),
    one("EyeLike", eye_like),
    one("Flatten", |call| as_matrix(&call.tensor(0)?, call.or("axis", 1)?)).folding(),
    values("Identity", |call| Ok(vec![call.value(0)?.clone()])),
    one("Range", range).folding().settings(&[0, 1, 2]),
    one("Reshape", reshape).folding().settings(&[1]),
    one("ReverseSequence", reverse_sequence),
    values("Shape", shape),
    values("Size", size),
    one("Slice", slice).folding().settings(&[1, 2, 3, 4]),
    one("SpaceToDepth", |call| call.tensor(0)?.space_to_depth(block(call)?)),
    several("Split", split).folding().settings(&[1]),
    one("Squeeze", squeeze).folding().settings(&[1]),
    one("Tile", tile).folding().settings(&[1]),
    one("Transpose", transpose).folding(),
    one("Trilu", trilu).settings(&[1]),
    one("Unsqueeze", unsqueeze).folding().settings(&[1]),
];

pub(super) fn known_sizes(call: &NodeCall, shape: &[usize], sizes: &[usize]) -> Result<Vec<OnnxValue>> {
    let numbers = Vec::from_iter(sizes.iter().map(|&size| size as i128));
    Ok(vec![OnnxValue::from_numbers(TensorType::new(DType::I64, shape), &numbers, call.device)?])
}

fn shape(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let shape = call.value(0)?.ty()?.shape;
    let span =
        Slice::new(call.attribute::<isize>("start")?, call.attribute::<isize>("end")?, 1).resolve(shape.len())?;
    known_sizes(call, &[span.count], &shape[span.start..][..span.count])
}

fn size(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    known_sizes(call, &[], &[call.value(0)?.ty()?.count()])
}

fn reshape(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.reshape(reshaped(x.shape(), &call.read::<Vec<i64>>(1)?, call.or("allowzero", false)?)?)
}

/// What `sizes` make of `shape`. One may be -1, and a 0 keeps the size that was there unless it `allows_zero`.
pub(super) fn reshaped(shape: &[usize], sizes: &[i64], allows_zero: bool) -> Result<Vec<usize>> {
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !allows_zero => shape.get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let count = |shape: &[usize]| shape.iter().try_fold(1u64, |count, &size| count.checked_mul(size as u64));
    let resolved = || {
        let mut new: Vec<_> = sizes.iter().enumerate().map(size).collect::<Option<_>>()?;
        let mut open = (0..sizes.len()).filter(|&axis| sizes[axis] == -1);
        if let Some(axis) = open.next() {
            new[axis] = count(shape)?.checked_div(count(&new)?)?.try_into().ok()?;
        }
        (open.next().is_none() && count(&new)? == count(shape)? && !new.contains(&INFER)).then_some(new)
    };
    resolved().ok_or_else(|| error!(Shape, "the shape {shape:?} cannot become {:?}", &sizes[..sizes.len().min(16)]))
}

/// The axes before `axis` as rows, and the rest as columns.
pub(super) fn as_matrix(x: &Tensor, axis: isize) -> Result<Tensor> {
    let axis = if axis == x.rank() as isize { x.rank() } else { resolve_axis(axis, x.rank())? };
    let (rows, columns) = x.shape().split_at(axis);
    x.reshape([rows.iter().product(), columns.iter().product()])
}

fn squeeze(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let Some(axes) = call.setting::<Vec<isize>>("axes", 1)? else {
        return x.reshape(Vec::from_iter(x.shape().iter().copied().filter(|&size| size != 1)));
    };
    let mut axes = resolve_axes(&axes, x.rank())?;
    axes.sort_unstable();
    axes.iter().rev().try_fold(x, |x, &axis| x.squeeze(axis as isize))
}

fn unsqueeze(call: &NodeCall) -> Result<Tensor> {
    let (x, axes) = (call.tensor(0)?, call.required_setting::<Vec<isize>>("axes", 1)?);
    ensure!(axes.len() <= MAX_RANK, Limit, "{} new axes are too many", axes.len());
    let mut axes = resolve_axes(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    axes.iter().try_fold(x, |x, &axis| x.unsqueeze(axis as isize))
}

fn transpose(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.permute(call.or("perm", Vec::from_iter((0..x.rank() as isize).rev()))?)
}

/// Axis `from` at position `to`, with the others in their order.
pub(super) fn move_axis(x: &Tensor, from: isize, to: isize) -> Result<Tensor> {
    let mut axes = Vec::from_iter(0..x.rank() as isize);
    let moved = axes.remove(resolve_axis(from, x.rank())?);
    axes.insert(resolve_axis(to, x.rank())?, moved);
    x.permute(axes)
}

/// A vector in the shape that broadcasts along `axis` of a tensor of `rank`.
pub(super) fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    vector.reshape(Vec::from_iter((axis..rank).map(|own| if own == axis { vector.len() } else { 1 })))
}

fn slice(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let [starts, ends]: [Vec<isize>; 2] = [call.required_setting("starts", 1)?, call.required_setting("ends", 2)?];
    let axes = call.setting("axes", 3)?.unwrap_or_else(|| Vec::from_iter(0..starts.len() as isize));
    let steps = call.read_optional(4)?.unwrap_or_else(|| vec![1isize; starts.len()]);
    let lengths = [starts.len(), ends.len(), axes.len(), steps.len()];
    ensure!(lengths == [starts.len(); 4], Argument, "its starts, ends, axes and steps have the lengths {lengths:?}");
    let mut slices = vec![Slice::from(..); x.rank()];
    for (at, &axis) in resolve_axes(&axes, x.rank())?.iter().enumerate() {
        // Going backwards from before the front, ONNX takes the first element, where Python takes none.
        slices[axis] = Slice::new(starts[at].max(-(x.shape()[axis] as isize)), ends[at], steps[at]);
    }
    x.slice(slices)
}

/// `length` in pieces of `size`, of which the last may be shorter.
pub(super) fn pieces(length: usize, size: usize, count: usize) -> Vec<usize> {
    (0..count).map(|at| size.min(length.saturating_sub(at.saturating_mul(size)))).collect()
}

fn split(call: &NodeCall) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let (axis, count) = (call.axis(0, &x)?, call.node.outputs.len());
    let length = x.shape()[axis];
    let sizes = call.setting("split", 1)?.filter(|sizes: &Vec<usize>| !sizes.is_empty());
    x.split(sizes.unwrap_or_else(|| pieces(length, length.div_ceil(count), count)), axis as isize)
}

fn expand(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let shape = broadcast_shapes(x.shape(), &call.read::<Vec<usize>>(1)?)?;
    call.check_room(&shape)?;
    x.broadcast_to(shape)
}

fn tile(call: &NodeCall) -> Result<Tensor> {
    let (x, repeats) = (call.tensor(0)?, call.read::<Vec<usize>>(1)?);
    ensure!(repeats.len() == x.rank(), Argument, "{} needs a repeat for each axis, and has {}", x.ty(), repeats.len());
    call.check_room(&Vec::from_iter(x.shape().iter().zip(&repeats).map(|(size, &count)| size.saturating_mul(count))))?;
    x.tile(repeats)
}

fn constant_of_shape(call: &NodeCall) -> Result<Tensor> {
    let shape: Vec<usize> = call.read(0)?;
    call.check_room(&shape)?;
    let Some(Attribute::Tensor(value)) = call.node.attribute("value") else {
        return Tensor::full(shape, 0f32, call.device);
    };
    let number = value.known_number().ok_or_else(|| error!(Argument, "its value must have one element"))?;
    Tensor::filled(&value.ty()?.with_shape(shape), number, call.device)
}

fn range(call: &NodeCall) -> Result<Tensor> {
    let dtype = call.value(0)?.ty()?.dtype;
    let bound = |position| match call.value(position)?.numbers()?[..] {
        [number] => Ok(number),
        _ => Err(error!(Shape, "input {position} must be a scalar")),
    };
    let [start, stop, step]: [Number; 3] = [bound(0)?, bound(1)?, bound(2)?];
    if step.float() != 0.0 {
        call.check_room(&[((stop.float() - start.float()) / step.float()).ceil() as usize])?;
    }
    let scalar = |number: Number| Scalar { dtype, number: number.cast(dtype) };
    Tensor::arange(scalar(start), scalar(stop), scalar(step), call.device)
}

/// Each column's number less each row's, as `i64`.
fn diagonals(call: &NodeCall, x: &Tensor) -> Result<Tensor> {
    let &[.., rows, columns] = x.shape() else { return Err(error!(Shape, "{} is not a matrix", x.ty())) };
    call.ramp(columns)? - call.ramp(rows)?.unsqueeze(1)?
}

fn eye_like(call: &NodeCall) -> Result<Tensor> {
    let (x, [_, _]) = call.ranked(0)?;
    diagonals(call, &x)?.eq(call.or("k", 0i64)?)?.cast(call.or("dtype", x.dtype())?)
}

fn trilu(call: &NodeCall) -> Result<Tensor> {
    let (x, is_upper) = (call.tensor(0)?, call.or("upper", true)?);
    if call.given(1).is_none_or(OnnxValue::is_known) {
        let diagonal = call.read_optional(1)?.unwrap_or(0);
        return if is_upper { x.triu(diagonal) } else { x.tril(diagonal) };
    }
    let (diagonals, k) = (diagonals(call, &x)?, call.tensor(1)?.reshape([])?);
    if is_upper { diagonals.ge(k) } else { diagonals.le(k) }?.select(&x, x.zeros_like())
}

fn block(call: &NodeCall) -> Result<Block> {
    let size = call.required("blocksize")?;
    call.choice("mode", &[("DCR", Block::dcr(size)), ("CRD", Block::crd(size))])
}

fn reverse_sequence(call: &NodeCall) -> Result<Tensor> {
    call.tensor(0)?.reverse_sequence(&call.tensor(1)?, call.or("time_axis", 0)?, call.or("batch_axis", 1)?)
}
