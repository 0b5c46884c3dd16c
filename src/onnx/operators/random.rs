//! Random draws, all from the model's one generator.

use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::TensorType;
use crate::onnx::call::{NodeCall, Operator, one, several, widened};
use crate::ops::Replacement;
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("Bernoulli", bernoulli),
    several("Dropout", dropout).settings(&[1, 2]),
    one("Multinomial", multinomial),
    one("RandomNormal", normal),
    one("RandomNormalLike", normal),
    one("RandomUniform", uniform),
    one("RandomUniformLike", uniform),
];

/// The type of the input if there is one, but for what the attributes say.
fn drawn_type(call: &NodeCall) -> Result<TensorType> {
    let like = match call.given(0) {
        Some(value) => value.ty()?,
        None => TensorType::new(DType::F32, call.required::<Vec<usize>>("shape")?),
    };
    Ok(like.with_dtype(call.or("dtype", like.dtype)?))
}

fn normal(call: &NodeCall) -> Result<Tensor> {
    let ty = drawn_type(call)?;
    call.generator()?.normal(&ty.shape, call.or("mean", 0.0)?, call.or("scale", 1.0)?, ty.dtype)
}

fn uniform(call: &NodeCall) -> Result<Tensor> {
    let ty = drawn_type(call)?;
    call.generator()?.uniform(&ty.shape, call.or("low", 0.0)?..call.or("high", 1.0)?, ty.dtype)
}

fn unit(call: &NodeCall, shape: &[usize]) -> Result<Tensor> {
    call.generator()?.uniform(shape, 0.0..1.0, DType::F32)
}

fn bernoulli(call: &NodeCall) -> Result<Tensor> {
    let p = call.tensor(0)?;
    unit(call, p.shape())?.lt(widened(&p))?.cast(drawn_type(call)?.dtype)
}

fn multinomial(call: &NodeCall) -> Result<Tensor> {
    let classes = call.generator()?.categorical(&call.tensor(0)?, call.or("sample_size", 1)?, Replacement::With)?;
    classes.cast(call.or("dtype", DType::I32)?)
}

fn dropout(call: &NodeCall) -> Result<Vec<Tensor>> {
    let (x, trains) = (call.tensor(0)?, call.read_optional(2)?.unwrap_or(false) && call.run.is_training());
    let ratio: f32 = if trains { call.read_optional(1)?.unwrap_or(0.5) } else { 0.0 };
    ensure!((0.0..1.0).contains(&ratio), Argument, "the ratio is {ratio}, and must be at least 0 and below 1");
    let mask_dtype = if call.node.version < 10 { x.dtype() } else { DType::Bool };
    if ratio == 0.0 {
        return Ok(vec![x.clone(), Tensor::ones(x.shape(), mask_dtype, call.device)?]);
    }
    let is_kept = unit(call, x.shape())?.ge(ratio)?;
    Ok(vec![is_kept.select(x / (1.0 - ratio), 0.0)?, is_kept])
}
