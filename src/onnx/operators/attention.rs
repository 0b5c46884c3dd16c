//! `Attention` and `RotaryEmbedding`.

use super::layout::along;
use super::pad::{filling, pad_or_crop};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::KeepAxes;
use crate::onnx::call::{NodeCall, Operator, one, several, widened};
use crate::ops::{AttentionOptions, INFER};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] =
    &[several("Attention", attention), one("RotaryEmbedding", rotary).widening().settings(&[1, 2])];

/// `[batch, tokens, heads * width]` as `[batch, heads, tokens, width]`.
pub(super) fn split_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    let fits = x.rank() == 3 && heads > 0 && x.shape()[2].is_multiple_of(heads);
    ensure!(fits, Shape, "{} is not [batch, tokens, {heads} heads * width]", x.ty());
    x.reshape([x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads])?.transpose(1, 2)
}

pub(super) fn merge_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.flatten(2)
}

fn by_heads(call: &NodeCall, position: usize, attribute: &str) -> Result<Tensor> {
    let x = call.tensor(position)?;
    if x.rank() == 4 { Ok(x) } else { split_heads(&x, call.required(attribute)?) }
}

/// Each of `x`'s heads, on axis 1, serves adjacent ones of `heads`.
pub(super) fn share_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    let own = x.shape()[1];
    ensure!(own > 0 && heads.is_multiple_of(own), Shape, "{own} heads cannot serve {heads}");
    if own == heads { Ok(x.clone()) } else { x.repeat_interleave(heads / own, 1) }
}

/// Which keys each query sees by their positions alone, unless that is all of them.
fn visible(call: &NodeCall, [queries, keys]: [usize; 2], past: usize, is_causal: bool) -> Result<Option<Tensor>> {
    let (left, right, lengths) =
        (call.or("left_window_size", -1i64)?, call.or("right_window_size", -1i64)?, call.optional(6)?);
    if !is_causal && left < 0 && right < 0 && lengths.is_none() {
        return Ok(None);
    }
    let (key, query) = (call.ramp(keys)?, call.ramp(queries)?.unsqueeze(1)?);
    let (mut seen, position) = match lengths.map(|lengths| along(&lengths, 0, 4)).transpose()? {
        Some(lengths) if call.given(4).is_none() => (key.lt(&lengths)?, ((query + lengths)? - queries)?),
        Some(lengths) => (key.lt(lengths)?, (query + past)?),
        None => (Tensor::full([], true, call.device)?, (query + past)?),
    };
    let ahead = (key - position)?;
    if is_causal || right >= 0 {
        seen = seen.logical_and(ahead.le(if is_causal { 0 } else { right }))?;
    }
    if left >= 0 { seen.logical_and(ahead.ge(-left)) } else { Ok(seen) }.map(Some)
}

/// The node's mask with what is `visible`: `bool`, or added to the scores.
fn mask(call: &NodeCall, q: &Tensor, keys: usize, visible: Option<Tensor>) -> Result<Option<Tensor>> {
    let Some(mask) = call.optional(3)? else { return Ok(visible) };
    let is_bool = mask.dtype() == DType::Bool;
    let mut mask = if is_bool { mask } else { mask.cast(q.dtype())? };
    let hidden = if is_bool { 0.0 } else { f64::NEG_INFINITY };
    if let Some(&length) = mask.shape().last().filter(|&&length| length < keys) {
        mask = pad_or_crop(&mask, &[[0, (keys - length) as i64]], filling(&mask, hidden))?;
    }
    visible.map_or(Ok(mask.clone()), |visible| visible.select(&mask, mask.full_like(hidden))).map(Some)
}

fn attention(call: &NodeCall) -> Result<Vec<Tensor>> {
    let q = by_heads(call, 0, "q_num_heads")?;
    let with_past = |position, past| {
        let new = by_heads(call, position, "kv_num_heads")?;
        call.optional(past)?.map_or(Ok(new.clone()), |past| Tensor::concat(&[past, new], 2))
    };
    let (k, v, is_causal) = (with_past(1, 4)?, with_past(2, 5)?, call.or("is_causal", false)?);
    let (sizes, past) = ([q.shape()[2], k.shape()[2]], call.optional(4)?.map_or(0, |past| past.shape()[2]));
    let scale = call.or("scale", (q.shape()[3] as f32).sqrt().recip())?;
    let (y, scores) = if call.wants(3) || call.or("softcap", 0f32)? != 0.0 || v.dtype() != q.dtype() {
        let mask = mask(call, &q, sizes[1], visible(call, sizes, past, is_causal)?)?;
        let (y, scores) = with_scores(call, [&q, &k, &v], scale, mask)?;
        (y.cast(q.dtype())?, Some(scores.cast(q.dtype())?))
    } else {
        // The kernel's own causal mask skips the keys that it hides.
        let skips = is_causal && call.given(6).is_none();
        let mut options = AttentionOptions::default().scale(scale);
        if let Some(mask) = mask(call, &q, sizes[1], visible(call, sizes, past, is_causal && !skips)?)? {
            options = options.mask(&mask);
        }
        (q.attention(&k, &v, if skips { options.offset(past) } else { options })?, None)
    };
    let y = if call.value(0)?.ty()?.rank() == 3 { merge_heads(&y)? } else { y };
    Ok([y, k, v].into_iter().chain(scores).collect())
}

/// Attention that stores its scores, to cap them or to give them at one of four stages.
fn with_scores(call: &NodeCall, [q, k, v]: [&Tensor; 3], scale: f32, mask: Option<Tensor>) -> Result<(Tensor, Tensor)> {
    let (shared, cap) = (|x| share_heads(&widened(x)?, q.shape()[1]), call.or("softcap", 0f32)?);
    let raw = (widened(q)?.matmul(&shared(k)?.transpose(2, 3)?)? * scale)?;
    let capped = if cap == 0.0 { raw.clone() } else { ((&raw / cap)?.tanh()? * cap)? };
    let masked = match mask {
        Some(mask) if mask.dtype() == DType::Bool => mask.select(&capped, f32::NEG_INFINITY)?,
        Some(mask) => (&capped + widened(&mask))?,
        None => capped.clone(),
    };
    // A query that sees no key gives zeros, and no NaN to the gradient.
    let is_blind = masked.eq(f32::NEG_INFINITY)?.all(KeepAxes(-1))?;
    let probabilities = is_blind.select(0.0, is_blind.select(0.0, &masked)?.softmax(-1))?;
    let (y, stage) = (probabilities.matmul(&shared(v)?)?, call.or("qk_matmul_output_mode", 0usize)?);
    ensure!(stage < 4, Argument, "qk_matmul_output_mode is {stage}, and must be from 0 to 3");
    Ok((y, [raw, capped, masked, probabilities][stage].clone()))
}

/// The file holds the cosines and sines, where `Tensor::rotary` computes them.
fn rotary(call: &NodeCall) -> Result<Tensor> {
    let (x, is_interleaved) = (by_heads(call, 0, "num_heads")?, call.or("interleaved", false)?);
    let (width, turned) = (x.shape()[3], call.or("rotary_embedding_dim", 0usize)?);
    let half = if turned == 0 { width } else { turned } / 2;
    let [cos, sin] = [1, 2].map(|position| {
        let table = call.tensor(position)?.narrow(..half, -1)?;
        call.optional(3)?.map_or(Ok(table.clone()), |positions| table.gather(&positions, 0))?.unsqueeze(-3)
    });
    let (cos, sin, pairs_axis) = (cos?, sin?, if is_interleaved { 4 } else { 3 });
    let pairs = [&x.shape()[..3], &if is_interleaved { [INFER, 2] } else { [2, INFER] }].concat();
    let pairs = x.narrow(..2 * half, 3)?.reshape(pairs)?;
    let (a, b) = (pairs.at(0, pairs_axis)?, pairs.at(1, pairs_axis)?);
    let mut y = Tensor::stack(&[((&a * &cos)? - &b * &sin)?, ((&a * &sin)? + &b * &cos)?], pairs_axis)?.flatten(3)?;
    if 2 * half < width {
        y = Tensor::concat(&[y, x.narrow(2 * half.., 3)?], 3)?;
    }
    if call.value(0)?.ty()?.rank() == 3 { merge_heads(&y) } else { Ok(y) }
}
