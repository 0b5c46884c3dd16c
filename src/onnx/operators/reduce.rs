//! Reductions and scans.

use super::layout::{along, as_matrix};
use super::pad::{filling, pad_or_crop};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Axes, KeepAxes, resolve_axis};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::tensor::Tensor;

macro_rules! reduction {
    ($name:literal, $reduce:expr) => {
        one($name, |call| reduce(call, $reduce)).folding().settings(&[1])
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    reduction!("ReduceL1", |x, axes| x.abs()?.sum(axes)),
    reduction!("ReduceL2", |x, axes| as_floats(x, |x| x.norm(axes))),
    reduction!("ReduceLogSum", |x, axes| as_floats(x, |x| x.sum(axes)?.log())).widening(),
    reduction!("ReduceLogSumExp", |x, axes| as_floats(x, |x| x.logsumexp(axes))),
    reduction!("ReduceMax", |x, axes| extreme(x, axes, f64::NEG_INFINITY)),
    reduction!("ReduceMean", mean),
    reduction!("ReduceMin", |x, axes| extreme(x, axes, f64::INFINITY)),
    reduction!("ReduceProd", |x, axes| x.prod(axes)),
    reduction!("ReduceSum", |x, axes| x.sum(axes)),
    reduction!("ReduceSumSquare", |x, axes| x.square()?.sum(axes)).widening(),
    one("ArgMax", |call| position(call, |x, axes| x.argmax(axes))),
    one("ArgMin", |call| position(call, |x, axes| x.argmin(axes))),
    one("CumProd", |call| scan(call, Tensor::cumprod, 1)).folding().settings(&[1]),
    one("CumSum", |call| scan(call, Tensor::cumsum, 0)).folding().settings(&[1]),
    one("Hardmax", |call| by_line(call, hardmax)),
    one("LogCumSumExp", |call| call.tensor(0)?.logcumsumexp(call.or("axis", 0)?)),
    one("LogSoftmax", |call| by_line(call, Tensor::log_softmax)),
    one("Softmax", |call| by_line(call, Tensor::softmax)),
];

type Reducer = fn(&Tensor, Axes) -> Result<Tensor>;
type LineMap = fn(&Tensor, isize) -> Result<Tensor>;

fn kept(call: &NodeCall, axes: impl Into<Axes>) -> Result<Axes> {
    Ok(if call.or("keepdims", true)? { KeepAxes(axes).into() } else { axes.into() })
}

fn reduce(call: &NodeCall, reducer: Reducer) -> Result<Tensor> {
    let axes: Vec<isize> = call.setting("axes", 1)?.unwrap_or_default();
    let is_whole = axes.is_empty() && !call.or("noop_with_empty_axes", false)?;
    reducer(&call.tensor(0)?, if is_whole { kept(call, ..) } else { kept(call, axes) }?)
}

fn as_floats(x: &Tensor, body: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if x.dtype().is_float() { body(x) } else { body(&x.cast(DType::F32)?)?.cast(x.dtype()) }
}

fn mean(x: &Tensor, axes: Axes) -> Result<Tensor> {
    if x.dtype().is_float() {
        return x.mean(axes);
    }
    let sums = x.cast(if x.dtype() == DType::U64 { DType::U64 } else { DType::I64 })?.sum(axes)?;
    (&sums / (x.len() / sums.len().max(1)))?.cast(x.dtype())
}

/// `identity` is what an empty axis gives, as far as the dtype reaches.
fn extreme(x: &Tensor, axes: Axes, identity: f64) -> Result<Tensor> {
    if x.is_empty() {
        let shape = Tensor::full(x.shape(), 0f32, x.device())?.sum(axes)?.ty().with_dtype(x.dtype());
        return Tensor::filled(&shape, if x.dtype() == DType::Bool { identity.max(0.0) } else { identity }, x.device());
    }
    if identity < 0.0 { x.max(axes) } else { x.min(axes) }
}

fn position(call: &NodeCall, first: Reducer) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let axis = call.axis(0, &x)?;
    let (last, axis) = (x.shape()[axis] as i64 - 1, axis as isize);
    if call.or("select_last_index", false)? {
        return first(&x.flip(axis)?, kept(call, axis)?)?.cast(DType::I64)?.neg()? + last;
    }
    first(&x, kept(call, axis)?)?.cast(DType::I64)
}

fn scan(call: &NodeCall, inclusive: LineMap, identity: i32) -> Result<Tensor> {
    let (x, is_reversed) = (call.tensor(0)?, call.or("reverse", false)?);
    let axis = resolve_axis(call.read(1)?, x.rank())?;
    let turned = |x: Tensor| if is_reversed { x.flip(axis as isize) } else { Ok(x) };
    let mut y = inclusive(&turned(x)?, axis as isize)?;
    if call.or("exclusive", false)? {
        let shift = Vec::from_iter((axis..y.rank()).map(|own| if own == axis { [1, -1] } else { [0; 2] }));
        y = pad_or_crop(&y, &shift, filling(&y, identity))?;
    }
    turned(y)
}

fn by_line(call: &NodeCall, map: LineMap) -> Result<Tensor> {
    let x = call.tensor(0)?;
    if call.node.version < 13 { over_last_axes(&x, call.or("axis", 1)?, map) } else { map(&x, call.or("axis", -1)?) }
}

/// Before opset 13, a line is all the axes from `axis` on.
pub(super) fn over_last_axes(x: &Tensor, axis: isize, map: LineMap) -> Result<Tensor> {
    if axis == -1 || axis == x.rank() as isize - 1 {
        map(x, -1)
    } else {
        map(&as_matrix(x, axis)?, 1)?.reshape(x.shape())
    }
}

fn hardmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    let own = resolve_axis(axis, x.rank())?;
    let positions = along(&Tensor::arange(0, x.shape()[own] as i32, 1, x.device())?, own, x.rank())?;
    x.argmax(KeepAxes(axis))?.eq(positions)?.cast(x.dtype())
}
