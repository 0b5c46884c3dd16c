//! Arithmetic, comparisons, activations and casts.

use crate::dtype::DType;
use crate::error::Result;
use crate::onnx::call::{NodeCall, Operator, one, widened};
use crate::tensor::Tensor;

macro_rules! unary {
    ($name:literal, $method:ident) => {
        one($name, |call| call.tensor(0)?.$method()).folding()
    };
}

macro_rules! binary {
    ($name:literal, $method:ident) => {
        one($name, |call| call.tensor(0)?.$method(call.tensor(1)?)).folding()
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    unary!("Abs", abs),
    unary!("Acos", acos),
    unary!("Acosh", acosh),
    unary!("Asin", asin),
    unary!("Asinh", asinh),
    unary!("Atan", atan),
    unary!("Atanh", atanh),
    unary!("BitwiseNot", bitwise_not),
    unary!("Ceil", ceil),
    unary!("Cos", cos),
    unary!("Cosh", cosh),
    unary!("Erf", erf),
    unary!("Exp", exp),
    unary!("Expm1", expm1),
    unary!("Floor", floor),
    unary!("HardSwish", hard_swish),
    unary!("IsNaN", is_nan),
    unary!("Log", log),
    unary!("Log1p", log1p),
    unary!("Mish", mish),
    unary!("Neg", neg),
    unary!("Not", logical_not),
    unary!("Reciprocal", reciprocal),
    unary!("Relu", relu),
    unary!("Round", round),
    unary!("Sigmoid", sigmoid),
    unary!("Sign", sign),
    unary!("Sin", sin),
    unary!("Sinh", sinh),
    unary!("Softplus", softplus),
    unary!("Softsign", softsign),
    unary!("Sqrt", sqrt),
    unary!("Tan", tan),
    unary!("Tanh", tanh),
    binary!("Add", add),
    binary!("And", logical_and),
    binary!("BitwiseAnd", bitwise_and),
    binary!("BitwiseOr", bitwise_or),
    binary!("BitwiseXor", bitwise_xor),
    binary!("Div", div),
    binary!("Equal", eq),
    binary!("Greater", gt),
    binary!("GreaterOrEqual", ge),
    binary!("Less", lt),
    binary!("LessOrEqual", le),
    binary!("Mul", mul),
    binary!("Or", logical_or),
    binary!("Sub", sub),
    binary!("Xor", logical_xor),
    one("BitShift", bit_shift).folding(),
    one("Cast", |call| call.tensor(0)?.cast(call.required("to")?)).folding(),
    one("CastLike", |call| call.tensor(0)?.cast(call.value(1)?.ty()?.dtype)).folding(),
    one("Celu", |call| celu(&call.tensor(0)?, call.or("alpha", 1.0)?)).widening(),
    one("Clip", clip).folding().settings(&[1, 2]),
    one("Elu", |call| call.tensor(0)?.elu(call.or("alpha", 1.0)?)),
    one("GeGLU", |call| gelu(call)? * call.tensor(1)?).widening(),
    one("Gelu", gelu),
    one("HardSigmoid", |call| hard_sigmoid(&call.tensor(0)?, call.or("alpha", 0.2)?, call.or("beta", 0.5)?)).widening(),
    one("IsInf", is_inf),
    one("LeakyRelu", |call| call.tensor(0)?.leaky_relu(call.or("alpha", 0.01)?)),
    one("Max", |call| fold(call, |a, b| a.maximum(b))).folding(),
    one("Mean", |call| fold(call, |a, b| a + b)? / call.inputs.len()).widening(),
    one("Min", |call| fold(call, |a, b| a.minimum(b))).folding(),
    one("Mod", modulo).folding(),
    one("PRelu", prelu),
    one("Pow", pow).folding(),
    one("Selu", selu).widening(),
    one("Shrink", shrink),
    one("Sum", |call| fold(call, |a, b| a + b)).folding().widening(),
    one("SwiGLU", |call| swish(call)? * call.tensor(1)?).widening(),
    one("Swish", swish).widening(),
    one("ThresholdedRelu", |call| thresholded_relu(&call.tensor(0)?, call.or("alpha", 1.0)?)),
    one("Where", |call| call.tensor(0)?.select(call.tensor(1)?, call.tensor(2)?)).folding(),
];

fn fold(call: &NodeCall, combine: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    (1..call.inputs.len()).try_fold(call.tensor(0)?, |total, position| combine(&total, &call.tensor(position)?))
}

fn bit_shift(call: &NodeCall) -> Result<Tensor> {
    let (x, count) = (call.tensor(0)?, call.tensor(1)?);
    if call.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        x.shift_left(count)
    } else {
        x.shift_right(count)
    }
}

fn modulo(call: &NodeCall) -> Result<Tensor> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    if call.or("fmod", false)? { a.fmod(b) } else { a.rem(b) }
}

/// The exponent may have any dtype, and the result has the base's.
fn pow(call: &NodeCall) -> Result<Tensor> {
    let (base, exponent) = (call.tensor(0)?, call.tensor(1)?);
    let dtype = base.dtype();
    if exponent.rank() <= base.rank() && call.known_number(1).is_some_and(|number| number.float() == 2.0) {
        return base.square();
    }
    if dtype.is_float() {
        let base = if exponent.dtype() == dtype { base } else { widened(&base)? };
        return base.pow(exponent.cast(base.dtype()))?.cast(dtype);
    }
    let whole = base.pow(exponent.cast(dtype))?;
    if !exponent.dtype().is_float() {
        return Ok(whole);
    }
    // A float's power may fall just short of an integer, and would truncate to the one before.
    let exponent = exponent.cast(DType::F32)?;
    let power = base.cast(DType::F32)?.pow(&exponent)?;
    let power = power.is_close(power.round(), 1e-6, 0.0)?.select(power.round(), &power)?;
    exponent.eq(exponent.trunc())?.select(whole, power.cast(dtype))
}

/// Where the bounds cross, the upper one wins.
fn clip(call: &NodeCall) -> Result<Tensor> {
    let bound = |x: &Tensor, name, position| match call.attribute::<f32>(name)? {
        Some(number) => Tensor::full([], number, call.device)?.cast(x.dtype()).map(Some),
        None => call.optional(position)?.map(|bound| bound.reshape([])).transpose(),
    };
    let x = call.tensor(0)?;
    let x = bound(&x, "min", 1)?.map_or(Ok(x.clone()), |low| x.lt(&low)?.select(low, &x))?;
    bound(&x, "max", 2)?.map_or(Ok(x.clone()), |high| x.gt(&high)?.select(high, &x))
}

fn is_inf(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let x = if x.dtype().is_float() { x } else { x.cast(DType::F32)? };
    let is_wanted = x.gt(0.0)?.select(call.or("detect_positive", true)?, call.or("detect_negative", true)?);
    x.is_inf()?.logical_and(is_wanted)
}

fn gelu(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    if call.choice("approximate", &[("none", false), ("tanh", true)])? { x.gelu_tanh() } else { x.gelu() }
}

fn swish(call: &NodeCall) -> Result<Tensor> {
    let (x, alpha) = (call.tensor(0)?, call.or("alpha", 1f32)?);
    if alpha == 1.0 { x.silu() } else { (&x * alpha)?.sigmoid()? * &x }
}

fn celu(x: &Tensor, alpha: f32) -> Result<Tensor> {
    x.gt(0.0)?.select(x, (x.minimum(0.0)? / alpha)?.expm1()? * alpha)
}

fn selu(call: &NodeCall) -> Result<Tensor> {
    call.tensor(0)?.elu(call.or("alpha", 1.673_263_2)?)? * call.or("gamma", 1.050_701_f32)?
}

pub(super) fn hard_sigmoid(x: &Tensor, alpha: f32, beta: f32) -> Result<Tensor> {
    ((x * alpha)? + beta)?.clamp(0.0, 1.0)
}

pub(super) fn thresholded_relu(x: &Tensor, alpha: f32) -> Result<Tensor> {
    x.gt(alpha)?.select(x, 0.0)
}

/// Its slopes broadcast from the last axis, where those of `Tensor::prelu` go along axis 1.
fn prelu(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.gt(0)?.select(&x, &x * call.tensor(1)?)
}

fn shrink(call: &NodeCall) -> Result<Tensor> {
    let (input, limit, bias) = (call.tensor(0)?, call.or("lambd", 0.5f32)?, call.or("bias", 0f32)?);
    let x = if input.dtype().is_float() { input.clone() } else { input.cast(DType::F32)? };
    x.lt(-limit)?.select(&x + bias, x.gt(limit)?.select(&x - bias, 0.0))?.cast(input.dtype())
}
