//! Normalisation.

use super::layout::along;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{KeepAxes, resolve_axes};
use crate::onnx::call::{NodeCall, Operator, one, several, widened};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    several("BatchNormalization", batch_norm),
    one("GroupNormalization", group_norm),
    one("InstanceNormalization", instance_norm),
    one("LRN", local_response_norm),
    several("LayerNormalization", layer_norm),
    one("LpNormalization", lp_norm).widening(),
    one("MeanVarianceNormalization", mean_variance_norm).widening(),
    one("RMSNormalization", rms_norm),
];

fn epsilon(call: &NodeCall) -> Result<f32> {
    call.or("epsilon", 1e-5)
}

/// The axes from `axis` on. A norm that was spelt out lists its own.
fn normalized_axes(call: &NodeCall, x: &Tensor) -> Result<Vec<isize>> {
    let mut axes = match call.attribute::<Vec<isize>>("axes")? {
        Some(axes) => resolve_axes(&axes, x.rank())?,
        None => (call.axis(-1, x)?..x.rank()).collect(),
    };
    axes.sort_unstable();
    Ok(axes.iter().map(|&axis| axis as isize).collect())
}

/// Gives `kernel` the tensor with its normalised axes last, and a weight and a bias for those. One that broadcasts in
/// another way is applied afterwards.
fn normalize(
    call: &NodeCall,
    x: &Tensor,
    kernel: impl FnOnce(&Tensor, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (axes, mut weight, mut bias) = (normalized_axes(call, x)?, call.optional(1)?, call.optional(2)?);
    let order = Vec::from_iter((0..x.rank() as isize).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()));
    let sizes = Vec::from_iter(axes.iter().map(|&axis| x.shape()[axis as usize]));
    let fits = |factor: &mut Tensor| order.is_sorted() && factor.shape() == sizes && factor.dtype() == x.dtype();
    let inner_weight = weight.take_if(fits).map_or_else(|| Tensor::ones(&sizes, x.dtype(), call.device), Ok)?;
    let inner_bias = bias.take_if(|bias| weight.is_none() && fits(bias));
    let inner_bias = inner_bias.map_or_else(|| Tensor::zeros(&sizes, x.dtype(), call.device), Ok)?;
    let mut y = if order.is_sorted() {
        kernel(x, &inner_weight, &inner_bias)?
    } else {
        let mut back = Vec::from_iter(0..x.rank() as isize);
        back.sort_by_key(|&axis| order[axis as usize]);
        kernel(&x.permute(&order)?, &inner_weight, &inner_bias)?.permute(back)?
    };
    if let Some(weight) = weight {
        y = (y.cast(weight.dtype())? * weight)?;
    }
    bias.map_or(Ok(y.clone()), |bias| y + bias)
}

fn layer_norm(call: &NodeCall) -> Result<Vec<Tensor>> {
    let (x, eps) = (call.tensor(0)?, epsilon(call)?);
    // One that was spelt out may end in another dtype.
    let to = call.or("to", x.dtype())?;
    let x = if to == x.dtype() { x } else { widened(&x)? };
    let mut outputs = vec![normalize(call, &x, |x, weight, bias| x.layer_norm(weight, bias, eps)?.cast(to))?];
    if call.wants(1) || call.wants(2) {
        let (x, axes, dtype) = (widened(&x)?, KeepAxes(normalized_axes(call, &x)?), call.or("stash_type", DType::F32)?);
        outputs.extend([x.mean(axes.clone())?.cast(dtype)?, (x.var(axes, 0)? + eps)?.rsqrt()?.cast(dtype)?]);
    }
    Ok(outputs)
}

fn rms_norm(call: &NodeCall) -> Result<Tensor> {
    normalize(call, &call.tensor(0)?, |x, weight, _| x.rms_norm(weight, epsilon(call)?))
}

fn batch_norm(call: &NodeCall) -> Result<Vec<Tensor>> {
    let (input, eps) = (call.tensor(0)?, epsilon(call)?);
    let [weight, bias, mean, variance] = [1, 2, 3, 4].map(|position| call.tensor(position)?.flatten(0));
    let [weight, bias, mean, variance] = [weight?, bias?, mean?, variance?];
    // Each may have a float dtype of its own.
    let is_mixed = [&weight, &bias].iter().any(|factor| factor.dtype() != input.dtype());
    let dtype = if is_mixed { DType::F32 } else { input.dtype() };
    let x = match input.rank() {
        1 => input.unsqueeze(1)?,
        // In opset 7, each element of a sample may be a channel.
        _ if !call.or("spatial", true)? => input.flatten(1)?,
        _ => input.clone(),
    };
    let (x, weight, bias) = (x.cast(dtype)?, weight.cast(dtype)?, bias.cast(dtype)?);
    let finished = |y: Tensor| y.reshape(input.shape())?.cast(input.dtype());
    let trains = if call.node.version < 14 { call.node.outputs.len() > 1 } else { call.or("training_mode", false)? };
    if !trains || !call.run.is_training() {
        return Ok(vec![
            finished(x.batch_norm_with(&weight, &bias, &widened(&mean)?, &widened(&variance)?, eps)?)?,
            mean,
            variance,
        ]);
    }
    let ((y, batch_mean, batch_variance), momentum) =
        (x.batch_norm(&weight, &bias, eps)?, call.or("momentum", 0.9f32)?);
    let mut outputs = vec![finished(y)?];
    for (at, (old, new)) in [(mean, batch_mean), (variance, batch_variance)].into_iter().enumerate() {
        let running = ((widened(&old)? * momentum)? + new * (1.0 - momentum))?.cast(old.dtype())?;
        // A graph that reads the new statistic keeps track of it itself.
        if let Some(state) = call.node.input(3 + at).and_then(|id| call.run.state(id)).filter(|_| !call.wants(1 + at)) {
            state.assign(&running.stop_gradient()?.reshape(state.shape())?)?;
        }
        outputs.push(running);
    }
    Ok(outputs)
}

fn instance_norm(call: &NodeCall) -> Result<Tensor> {
    let weight = call.tensor(1)?;
    call.tensor(0)?.group_norm(&weight, &call.tensor(2)?, weight.len(), epsilon(call)?)
}

/// Before opset 21, the weight and the bias have a value for each group.
fn group_norm(call: &NodeCall) -> Result<Tensor> {
    let (x, groups) = (call.tensor(0)?, call.required::<usize>("num_groups")?);
    ensure!(x.rank() >= 2 && groups > 0, Shape, "{} cannot have {groups} groups", x.ty());
    let by_channel = |position| match call.tensor(position)? {
        factor if factor.len() == groups => {
            along(&factor, 0, 2)?.broadcast_to([groups, x.shape()[1] / groups])?.flatten(0)
        }
        factor => Ok(factor),
    };
    x.group_norm(&by_channel(1)?, &by_channel(2)?, groups, epsilon(call)?)
}

/// ONNX's window of an even size has its longer half after the channel, and ours before it.
fn local_response_norm(call: &NodeCall) -> Result<Tensor> {
    let size: usize = call.required("size")?;
    let turned = |x: Tensor| if size.is_multiple_of(2) { x.flip(1) } else { Ok(x) };
    let (alpha, beta, bias) = (call.or("alpha", 1e-4)?, call.or("beta", 0.75)?, call.or("bias", 1.0)?);
    turned(turned(call.tensor(0)?)?.local_response_norm(size, alpha, beta, bias)?)
}

fn lp_norm(call: &NodeCall) -> Result<Tensor> {
    let (x, axis, p) = (call.tensor(0)?, KeepAxes(call.or("axis", -1isize)?), call.or("p", 2i64)?);
    ensure!(p == 1 || p == 2, Argument, "p is {p}, and must be 1 or 2");
    let norm = if p == 1 { x.abs()?.sum(axis) } else { x.norm(axis) }?;
    &x / norm.eq(0.0)?.select(1.0, &norm)
}

fn mean_variance_norm(call: &NodeCall) -> Result<Tensor> {
    let (x, axes) = (call.tensor(0)?, call.or("axes", vec![0isize, 2, 3])?);
    let axes = KeepAxes(if axes.is_empty() { (0..x.rank() as isize).collect() } else { axes });
    (&x - x.mean(axes.clone()))? / (x.std(axes, 0)? + call.or("epsilon", 1e-9f32)?)
}
