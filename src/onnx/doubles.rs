//! Arithmetic on known `f64`s, which exporters make of Python's floats. No device has it, so it is only folded.

use super::call::NodeCall;
use super::value::OnnxValue;
use crate::dtype::DType;
use crate::host::HostArray;
use crate::layout::{TensorType, broadcast_shapes};

/// The result of a node whose inputs are all known, if the first is an `f64` and the operator is one of these.
pub(super) fn fold(call: &NodeCall) -> Option<OnnxValue> {
    let a = call.given(0)?.known().filter(|a| a.dtype() == DType::F64)?;
    let (function, dtype): (fn(f64, f64) -> f64, _) = match (call.node.operator, call.inputs.len()) {
        ("Abs", 1) => (|a, _| a.abs(), DType::F64),
        ("Ceil", 1) => (|a, _| a.ceil(), DType::F64),
        ("Cos", 1) => (|a, _| a.cos(), DType::F64),
        ("Exp", 1) => (|a, _| a.exp(), DType::F64),
        ("Floor", 1) => (|a, _| a.floor(), DType::F64),
        ("Log", 1) => (|a, _| a.ln(), DType::F64),
        ("Neg", 1) => (|a, _| -a, DType::F64),
        ("Reciprocal", 1) => (|a, _| a.recip(), DType::F64),
        ("Round", 1) => (|a, _| a.round_ties_even(), DType::F64),
        ("Sin", 1) => (|a, _| a.sin(), DType::F64),
        ("Sqrt", 1) => (|a, _| a.sqrt(), DType::F64),
        ("Add", 2) => (|a, b| a + b, DType::F64),
        ("Div", 2) => (|a, b| a / b, DType::F64),
        ("Max", 2) => (|a, b| if a < b || b.is_nan() { b } else { a }, DType::F64),
        ("Min", 2) => (|a, b| if a > b || b.is_nan() { b } else { a }, DType::F64),
        ("Mul", 2) => (|a, b| a * b, DType::F64),
        ("Pow", 2) => (f64::powf, DType::F64),
        ("Sub", 2) => (|a, b| a - b, DType::F64),
        ("Equal", 2) => (|a, b| (a == b).into(), DType::Bool),
        ("Greater", 2) => (|a, b| (a > b).into(), DType::Bool),
        ("GreaterOrEqual", 2) => (|a, b| (a >= b).into(), DType::Bool),
        ("Less", 2) => (|a, b| (a < b).into(), DType::Bool),
        ("LessOrEqual", 2) => (|a, b| (a <= b).into(), DType::Bool),
        _ => return None,
    };
    let b = call.given(call.inputs.len() - 1)?.known()?;
    let ty = TensorType::new(dtype, broadcast_shapes(a.shape(), b.shape()).ok()?);
    let element = |x: &HostArray, at| x.get(x.broadcast_index(at, &ty.shape)).float();
    let result = HostArray::from_fn(&ty, |at| function(element(a, at), element(b, at)));
    OnnxValue::constant(result.ok()?, call.device).ok()
}
