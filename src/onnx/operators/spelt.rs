//! Attention that an exporter spelt out. Shapes and dtypes are known only when it runs, so it is fused then.

use super::reduce::over_last_axes;
use crate::error::{Result, ensure, error};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::onnx::proto::dtype_of;
use crate::ops::AttentionOptions;
use crate::tensor::Tensor;

/// Its inputs are two factors of the queries, two of the transposed keys, the values, and two operands for each of its
/// `steps`, which lead from the first product to the second. Each step has one of the `arguments` too.
pub(in crate::onnx) const SPELT_ATTENTION: &str = "Attention (spelt out)";

pub(super) const OPERATORS: &[Operator] = &[one(SPELT_ATTENTION, |call| fused(call).or_else(|_| stepwise(call)))];

/// A score that is added to this leaves it as it is, so adding it replaces the score.
const ABSORBING: f64 = -1e20;

/// Each step's name, the position of its operands, and its argument.
fn steps(call: &NodeCall) -> Result<impl Iterator<Item = (String, usize, i64)>> {
    let steps = call.required::<Vec<String>>("steps")?.into_iter().zip(call.required::<Vec<i64>>("arguments")?);
    Ok(steps.enumerate().map(|(at, (name, argument))| (name, 5 + 2 * at, argument)))
}

fn product(call: &NodeCall, first: usize) -> Result<Tensor> {
    call.optional(first + 1)?.map_or_else(|| call.tensor(first), |factor| call.tensor(first)? * factor)
}

fn stepwise(call: &NodeCall) -> Result<Tensor> {
    let mut scores = product(call, 0)?.matmul(&product(call, 2)?)?;
    for (name, at, argument) in steps(call)? {
        scores = match name.as_str() {
            "Add" => scores + call.tensor(at)?,
            "Mul" => scores * call.tensor(at)?,
            "Div" => scores / call.tensor(at)?,
            "Keep" => call.tensor(at)?.select(scores, call.tensor(at + 1)?),
            "Hide" => call.tensor(at)?.select(call.tensor(at + 1)?, scores),
            "Cast" => scores.cast(dtype_of(argument)?),
            "Softmax" => scores.softmax(argument as isize),
            "FlatSoftmax" => over_last_axes(&scores, argument as isize, Tensor::softmax),
            _ => scores.is_nan()?.select(0.0, &scores),
        }?;
    }
    scores.matmul(&call.tensor(4)?)
}

/// Gathers the steps into one scale and one mask. It is an error if they do not come to that.
fn fused(call: &NodeCall) -> Result<Tensor> {
    let number = |position| {
        Some(call.given(position).filter(|value| value.ty().is_ok_and(|ty| ty.rank() <= 2))?.known_number()?.float())
    };
    let scaled = |first| match (number(first), number(first + 1)) {
        (_, Some(factor)) => Ok((call.tensor(first)?, factor)),
        (Some(factor), _) if call.given(first + 1).is_some() => Ok((call.tensor(first + 1)?, factor)),
        _ => Result::<_>::Ok((product(call, first)?, 1.0)),
    };
    let ((mut q, q_factor), (k, k_factor), v) = (scaled(0)?, scaled(2)?, call.tensor(4)?);
    let (mut scale, mut mask, mut dtype) = (q_factor * k_factor, None::<Tensor>, q.dtype());
    for (name, at, argument) in steps(call)? {
        match (name.as_str(), number(at)) {
            ("Mul", Some(factor)) if mask.is_none() => scale *= factor,
            ("Div", Some(divisor)) if mask.is_none() => scale /= divisor,
            // A learned temperature keeps its gradient.
            ("Mul", None) if mask.is_none() && call.tensor(at)?.len() == 1 => q = (q * call.tensor(at)?)?,
            ("Div", None) if mask.is_none() && call.tensor(at)?.len() == 1 => q = (q / call.tensor(at)?)?,
            ("Add", _) => mask = Some(mask.map_or_else(|| call.tensor(at), |mask| mask + call.tensor(at)?)?),
            ("Keep" | "Hide", _) if number(at + 1).is_some_and(|fill| fill <= ABSORBING) => {
                let (condition, fill) = (call.tensor(at)?, call.tensor(at + 1)?);
                let kept = mask.map_or_else(|| fill.zeros_like(), Ok)?;
                mask = Some(if name == "Keep" { condition.select(kept, fill) } else { condition.select(fill, kept) }?);
            }
            ("Cast", _) if dtype_of(argument)?.is_float() => dtype = dtype_of(argument)?,
            ("Softmax" | "FlatSoftmax", _) if argument == -1 || argument == q.rank() as i64 - 1 => {}
            ("ZeroNan", _) => {}
            _ => return Err(error!(Argument, "{name} has no place in the kernel")),
        }
    }
    ensure!(dtype == v.dtype() && q.rank() == k.rank(), Argument, "the products are not attention's");
    let options = AttentionOptions::default().scale(scale as f32);
    let options = match mask {
        Some(mask) if mask.dtype() == q.dtype() => options.mask(&mask),
        Some(_) => return Err(error!(DType, "the mask is not of the queries' dtype")),
        None => options,
    };
    q.attention(&k.transpose(-2, -1)?, &v, options)
}
