//! The layers of state-space and linear-attention models, which pass a state from one call to the next.

use super::attention::{merge_heads, share_heads, split_heads};
use super::conv::with_bias;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::onnx::call::{NodeCall, Operator, several, widened};
use crate::ops::ConvOptions;
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] =
    &[several("CausalConvWithState", causal_conv).widening(), several("LinearAttention", linear_attention)];

fn causal_conv(call: &NodeCall) -> Result<Vec<Tensor>> {
    let ((x, [batch, channels, length]), (weight, [_, _, kernel])) = (call.ranked(0)?, call.ranked(1)?);
    let dilation = call.or("dilation", 1usize)?;
    let shape = [batch, channels, kernel.saturating_sub(1).saturating_mul(dilation)];
    let past = call.optional(3)?.map_or_else(|| Tensor::zeros(shape, x.dtype(), call.device), Ok)?;
    ensure!(past.shape() == shape, Shape, "the state must be {shape:?}, and is {}", past.ty());
    if length == 0 {
        return Ok(vec![x, past]);
    }
    let samples = Tensor::concat(&[past, x], 2)?;
    let y = samples.conv1d(&weight, ConvOptions::default().dilation([1, dilation]).groups(channels))?;
    let y = with_bias(y, call.optional(2)?)?;
    let is_gated = call.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![if is_gated { y.silu()? } else { y }, samples.narrow(length.., 2)?])
}

/// The recurrence, a token at a time, on a state of `[batch, heads, key width, value width]` in `f32`.
fn linear_attention(call: &NodeCall) -> Result<Vec<Tensor>> {
    let key_heads = call.required("kv_num_heads")?;
    let heads = Some(call.or("v_num_heads", 0)?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    let by_heads = |position, heads| split_heads(&widened(&call.tensor(position)?)?, heads);
    let (q, k, v) = (
        by_heads(0, call.required("q_num_heads")?)?,
        share_heads(&by_heads(1, key_heads)?, heads)?,
        by_heads(2, heads)?,
    );
    let (q, [batch, tokens, width]) =
        (share_heads(&q, heads.max(q.shape()[1]))?, [0, 2, 3].map(|axis| k.shape()[axis]));
    let rules =
        [("gated_delta", [true, true]), ("linear", [false, false]), ("gated", [true, false]), ("delta", [false, true])];
    let [is_gated, is_delta] = call.choice("update_rule", &rules)?;
    let decay = is_gated.then(|| by_heads(4, heads)?.exp()).transpose()?;
    let rate = is_delta.then(|| by_heads(5, call.ranked::<3>(5)?.1[2])).transpose()?;
    let scale = Some(call.or("scale", 0f32)?).filter(|&scale| scale != 0.0).unwrap_or((width as f32).sqrt().recip());

    let (dtype, shape) = (call.value(0)?.ty()?.dtype, [batch, heads, width, v.shape()[3]]);
    let past = call.optional(3)?.map_or_else(|| Tensor::zeros(shape, dtype, call.device), Ok)?;
    ensure!(past.shape() == shape, Shape, "the state must be {shape:?}, and is {}", past.ty());
    let mut state = widened(&past)?;
    let mut outputs = vec![Tensor::zeros([batch, q.shape()[1], 0, shape[3]], DType::F32, call.device)?];
    let mut states = vec![state.unsqueeze(1)?.narrow(..0, 1)?];
    for token in 0..tokens {
        let row = |x: &Tensor| x.narrow(token..=token, 2);
        let (key, mut update) = (row(&k)?, row(&v)?);
        if let Some(decay) = &decay {
            state = (state * row(decay)?.transpose(2, 3))?;
        }
        if let Some(rate) = &rate {
            update = ((update - key.matmul(&state))? * row(rate))?;
        }
        state = (state + key.transpose(2, 3)? * update)?;
        outputs.push(row(&q)?.matmul(&share_heads(&state, q.shape()[1])?)?);
        states.extend(call.wants(2).then(|| state.unsqueeze(1)).transpose()?);
    }
    let y = (merge_heads(&Tensor::concat(&outputs, 2)?)? * scale)?.cast(dtype)?;
    Ok(vec![y, state.cast(past.dtype())?, Tensor::concat(&states, 1)?.cast(past.dtype())?])
}
