//! Linear quantisation. Products of integers are exact.

use super::conv::{integer_conv, with_bias};
use super::layout::along;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::onnx::call::{NodeCall, Operator, one, several};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("ConvInteger", |call| conv(call, [0, 2], [1, 3])),
    one("DequantizeLinear", dequantize).settings(&[1, 2]),
    several("DynamicQuantizeLinear", dynamic_quantize),
    one("MatMulInteger", |call| matmul(call, [0, 2], [1, 3])),
    one("QLinearConv", quantized_conv).settings(&[1, 4, 6]),
    one("QLinearMatMul", quantized_matmul).settings(&[1, 4, 6]),
    one("QuantizeLinear", quantize).settings(&[1, 2]),
];

/// Input `position`, which has a value for the whole of `x`, for each position of its axis, or for each block of that.
fn granular(call: &NodeCall, position: usize, x: &Tensor) -> Result<Option<Tensor>> {
    let Some(values) = call.optional(position)? else { return Ok(None) };
    if values.len() == 1 {
        return values.reshape([]).map(Some);
    }
    let (axis, block) = (call.axis(if x.rank() == 1 { 0 } else { 1 }, x)?, call.or("block_size", 0usize)?);
    if block == 0 {
        return along(&values, axis, x.rank()).map(Some);
    }
    values.gather(&(call.ramp(x.shape()[axis])? / block)?, axis as isize).map(Some)
}

/// `x` less its zero point, as `i32`.
fn centred(x: &Tensor, zero: Option<Tensor>) -> Result<Tensor> {
    ensure!(x.dtype().is_integer(), DType, "{} is not quantised", x.ty());
    zero.map_or_else(|| x.cast(DType::I32), |zero| x.cast(DType::I32)? - zero.cast(DType::I32))
}

/// Halves round to even, and the cast saturates.
fn rounded(steps: &Tensor, zero: Option<Tensor>, dtype: DType) -> Result<Tensor> {
    ensure!(dtype.is_integer(), DType, "{dtype} is not a quantised dtype");
    let steps = steps.cast(DType::F32)?.round()?;
    zero.map_or(Ok(steps.clone()), |zero| steps + zero.cast(DType::F32))?.cast(dtype)
}

fn chosen_dtype(call: &NodeCall, name: &str, default: DType) -> Result<DType> {
    if call.or(name, 0i64)? == 0 { Ok(default) } else { call.required(name) }
}

fn scale(call: &NodeCall, x: &Tensor) -> Result<Tensor> {
    granular(call, 1, x)?.map_or_else(|| call.tensor(1), Ok)
}

fn quantize(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let (scale, zero) = (scale(call, &x)?, granular(call, 2, &x)?);
    let precision = chosen_dtype(call, "precision", if scale.dtype().is_float() { scale.dtype() } else { DType::F32 })?;
    let dtype = chosen_dtype(call, "output_dtype", zero.as_ref().map_or(DType::U8, Tensor::dtype))?;
    rounded(&(x.cast(precision)? / scale.cast(precision))?, zero, dtype)
}

fn dequantize(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let (scale, steps) = (scale(call, &x)?, centred(&x, granular(call, 2, &x)?)?);
    (steps.cast(DType::F32)? * scale.cast(DType::F32))?.cast(chosen_dtype(call, "output_dtype", scale.dtype())?)
}

fn dynamic_quantize(call: &NodeCall) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let (low, high) = (x.min(..)?.minimum(0.0)?, x.max(..)?.maximum(0.0)?);
    let scale = high.eq(&low)?.select(1.0, (&high - &low)? / 255.0)?;
    let zero = rounded(&(low.neg()? / &scale)?, None, DType::U8)?;
    Ok(vec![rounded(&(x / &scale)?, Some(zero.clone()), DType::U8)?, scale, zero])
}

/// A scale or zero point of a product's left factor, where a vector has one for each row.
fn by_row(values: Tensor) -> Result<Tensor> {
    if values.rank() == 1 && values.len() > 1 { values.unsqueeze(1) } else { Ok(values) }
}

/// Each pair is the positions of a factor and of its zero point.
fn matmul(call: &NodeCall, a: [usize; 2], b: [usize; 2]) -> Result<Tensor> {
    let left = centred(&call.tensor(a[0])?, call.optional(a[1])?.map(by_row).transpose()?)?;
    left.matmul(&centred(&call.tensor(b[0])?, call.optional(b[1])?)?)
}

fn conv(call: &NodeCall, x: [usize; 2], weight: [usize; 2]) -> Result<Tensor> {
    let filters = call.tensor(weight[0])?;
    let zero = call.optional(weight[1])?.map(|zero| along(&zero, 0, filters.rank())).transpose()?;
    integer_conv(call, &centred(&call.tensor(x[0])?, call.optional(x[1])?)?, &centred(&filters, zero)?)
}

/// From sums of products, whose factors have these scales, to the result's scale and zero point.
fn requantize(call: &NodeCall, sums: &Tensor, scales: [Tensor; 2]) -> Result<Tensor> {
    let ([a, b], zero) = (scales.map(|scale| scale.cast(DType::F32)), call.tensor(7)?);
    let (factor, dtype) = ((a? * b)? / call.tensor(6)?.cast(DType::F32), zero.dtype());
    rounded(&(sums.cast(DType::F32)? * factor)?, Some(zero), dtype)
}

fn quantized_matmul(call: &NodeCall) -> Result<Tensor> {
    requantize(call, &matmul(call, [0, 2], [3, 5])?, [by_row(call.tensor(1)?)?, call.tensor(4)?])
}

fn quantized_conv(call: &NodeCall) -> Result<Tensor> {
    let sums = with_bias(conv(call, [0, 2], [3, 5])?, call.optional(8)?)?;
    requantize(call, &sums, [call.tensor(1)?, along(&call.tensor(4)?, 1, sums.rank())?])
}
