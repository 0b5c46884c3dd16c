//! Gathers, scatters, and results whose size depends on data.

use super::layout::{along, move_axis};
use crate::dtype::{DType, Number};
use crate::error::{Result, ensure, error};
use crate::layout::resolve_axis;
use crate::onnx::call::{NodeCall, Operator, one, several, widened};
use crate::ops::{Combine, INFER, Order};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("Compress", compress),
    one("Gather", gather).folding(),
    one("GatherElements", |call| call.tensor(0)?.gather_elements(&call.tensor(1)?, call.or("axis", 0)?)).folding(),
    one("GatherND", |call| call.tensor(0)?.gather_nd_batched(&call.tensor(1)?, call.or("batch_dims", 0)?)).folding(),
    one("NonZero", |call| call.tensor(0)?.nonzero()?.transpose(0, 1)?.cast(DType::I64)).folding(),
    one("OneHot", one_hot).settings(&[1, 2]),
    one("Scatter", scatter_elements),
    one("ScatterElements", scatter_elements).folding(),
    one("ScatterND", scatter_nd).folding(),
    one("TensorScatter", tensor_scatter),
    several("TopK", top_k).settings(&[1]),
    several("Unique", unique),
];

fn gather(call: &NodeCall) -> Result<Tensor> {
    let (x, axis) = (call.tensor(0)?, call.or("axis", 0)?);
    match call.known_number(1) {
        // One position is a view.
        Some(Number::Int(_)) if call.value(1)?.ty()?.rank() == 0 => x.at(call.read(1)?, axis),
        _ => x.gather(&call.tensor(1)?, axis),
    }
}

/// `put` takes a tensor, its updates and how they combine.
fn scatter(call: &NodeCall, put: impl Fn(&Tensor, &Tensor, Combine) -> Result<Tensor>) -> Result<Tensor> {
    use Combine::{Add, Max, Min, Mul, Replace};
    let (x, updates) = (call.tensor(0)?, call.tensor(2)?);
    let choices = [("none", Replace), ("add", Add), ("mul", Mul), ("max", Max), ("min", Min), ("mean", Add)];
    if call.or("reduction", String::new())? != "mean" {
        return put(&x, &updates, call.choice("reduction", &choices)?);
    }
    let wide =
        |x: &Tensor| if x.dtype().is_integer() && x.dtype().size() < 8 { x.cast(DType::I64) } else { widened(x) };
    let (own, updates) = (wide(&x)?, wide(&updates)?);
    let (sums, counts) = (put(&own, &updates, Add)?, put(&own.ones_like()?, &updates.ones_like()?, Add)?);
    if x.dtype().is_float() { sums / counts } else { sums.floor_div(counts) }?.cast(x.dtype())
}

fn scatter_elements(call: &NodeCall) -> Result<Tensor> {
    scatter(call, |x, updates, combine| x.scatter_elements(&call.tensor(1)?, updates, call.or("axis", 0)?, combine))
}

fn scatter_nd(call: &NodeCall) -> Result<Tensor> {
    scatter(call, |x, updates, combine| x.scatter_nd(&call.tensor(1)?, updates, combine))
}

/// Writes a run of positions of a cache, from a start of each sample's own.
fn tensor_scatter(call: &NodeCall) -> Result<Tensor> {
    let (cache, update) = (call.tensor(0)?, call.tensor(1)?);
    let (axis, rank) = (call.axis(-2, &cache)?, cache.rank());
    ensure!(update.rank() == rank, Shape, "{} cannot update {}", update.ty(), cache.ty());
    let mut positions = along(&call.ramp(update.shape()[axis])?, axis, rank)?;
    if let Some(starts) = call.optional(2)? {
        positions = (positions + along(&starts, 0, rank))?;
    }
    if call.choice("mode", &[("linear", false), ("circular", true)])? {
        positions = positions.rem(cache.shape()[axis])?;
    }
    cache.scatter_elements(&positions.broadcast_to(update.shape())?, &update, axis as isize, Combine::Replace)
}

/// An index out of range gives a row of the off value.
fn one_hot(call: &NodeCall) -> Result<Tensor> {
    let (indices, depth, values) = (call.tensor(0)?.cast(DType::I64)?, call.read::<f64>(1)? as i64, call.tensor(2)?);
    ensure!(depth > 0, Argument, "the depth is {depth}");
    let indices = if call.node.version < 11 { indices } else { indices.lt(0)?.select(&indices + depth, &indices)? };
    let is_on = indices.unsqueeze(-1)?.eq(Tensor::arange(0, depth, 1, call.device))?;
    move_axis(&is_on.select(values.at(1, 0), values.at(0, 0))?, -1, call.or("axis", -1)?)
}

/// The tensor and its attribute `axis`, or else its elements in one axis.
fn along_axis_or_flat(call: &NodeCall) -> Result<(Tensor, isize)> {
    let x = call.tensor(0)?;
    Ok(match call.attribute("axis")? {
        Some(axis) => (x.clone(), resolve_axis(axis, x.rank())? as isize),
        None => (x.reshape([x.len()])?, 0),
    })
}

fn compress(call: &NodeCall) -> Result<Tensor> {
    let ((x, axis), (condition, [_])) = (along_axis_or_flat(call)?, call.ranked(1)?);
    x.gather(&condition.nonzero()?.squeeze(1)?, axis)
}

fn top_k(call: &NodeCall) -> Result<Vec<Tensor>> {
    let (x, k, axis) = (call.tensor(0)?, call.required_setting("k", 1)?, call.or("axis", -1)?);
    let (values, positions) = if call.or("largest", true)? { x.top_k(k, axis) } else { x.bottom_k(k, axis) }?;
    Ok(vec![values, positions.cast(DType::I64)?])
}

fn unique(call: &NodeCall) -> Result<Vec<Tensor>> {
    let (x, axis) = along_axis_or_flat(call)?;
    let count = x.shape()[axis as usize];
    let rows = move_axis(&x, axis, 0)?.reshape([count, x.len() / count.max(1)])?;
    // Prefix doubling: the ranks of two neighbouring columns make one key, until a row has one, in lexicographic order.
    let mut found = rows.unique()?;
    while found.inverse.shape()[1] > 1 {
        let odd = found.inverse.shape()[1] % 2;
        let pairs = found.inverse.cast(DType::I64)?.pad([[0, 0], [0, odd]], 0i64)?.reshape([count, INFER, 2])?;
        found = ((pairs.at(0, 2)? * found.values.len())? + pairs.at(1, 2))?.unique()?;
    }
    let ids = found.inverse.reshape([count]).map_err(|_| error!(Shape, "the slices of {} are empty", x.ty()))?;
    let mut outputs = [call.ramp(count)?.segment_min(&ids, found.counts.len())?, ids, found.counts];
    if !call.or("sorted", true)? {
        let [firsts, ids, counts] = outputs;
        let (firsts, order) = firsts.sort(0, Order::Ascending)?;
        outputs = [firsts, order.sort(0, Order::Ascending)?.1.gather(&ids, 0)?, counts.gather(&order, 0)?];
    }
    [x.gather(&outputs[0], axis)].into_iter().chain(outputs.map(|output| output.cast(DType::I64))).collect()
}
