//! Products and determinants.

use crate::error::Result;
use crate::onnx::call::{NodeCall, Operator, one};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("Det", |call| call.tensor(0)?.det()),
    one("Einsum", |call| Tensor::einsum(&call.required::<String>("equation")?, &call.tensors()?)),
    one("Gemm", gemm),
    one("GroupedMatMul", grouped_matmul),
    one("MatMul", |call| call.tensor(0)?.matmul(&call.tensor(1)?)),
];

fn turned(call: &NodeCall, x: Tensor, attribute: &str) -> Result<Tensor> {
    if x.rank() > 1 && call.or(attribute, false)? { x.transpose(-2, -1) } else { Ok(x) }
}

fn gemm(call: &NodeCall) -> Result<Tensor> {
    let scaled = |x: Tensor, factor: f32| if factor == 1.0 { Ok(x) } else { x * factor };
    let product = turned(call, call.tensor(0)?, "transA")?.matmul(&turned(call, call.ranked::<2>(1)?.0, "transB")?)?;
    let (product, beta) = (scaled(product, call.or("alpha", 1.0)?)?, call.or("beta", 1.0)?);
    match call.optional(2)? {
        Some(addend) if beta != 0.0 => product + scaled(addend, beta),
        _ => Ok(product),
    }
}

/// Multiplies each row by every group and keeps those that it chose, so that no shape depends on the choice.
fn grouped_matmul(call: &NodeCall) -> Result<Tensor> {
    let ((x, [_, _]), (groups, [rows, _])) = (call.ranked(0)?, call.ranked(2)?);
    let all = x.matmul(&turned(call, call.ranked::<3>(1)?.0, "transB")?)?.transpose(0, 1)?;
    let all = call.optional(3)?.map_or(Ok(all.clone()), |bias| &all + bias)?;
    let chosen = groups.unsqueeze(-1)?.broadcast_to([rows, groups.shape()[1], all.shape()[all.rank() - 1]])?;
    all.gather_elements(&chosen, 1)
}
