//! Losses.

use crate::dtype::DType;
use crate::error::Result;
use crate::nn::loss::Reduction;
use crate::onnx::call::{NodeCall, Operator, one, several};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", |call| negative_log_likelihood(call, &call.tensor(0)?)).widening().settings(&[2]),
    several("SoftmaxCrossEntropyLoss", cross_entropy).widening().settings(&[2]),
];

fn cross_entropy(call: &NodeCall) -> Result<Vec<Tensor>> {
    let log_probabilities = call.tensor(0)?.log_softmax(1)?;
    Ok(vec![negative_log_likelihood(call, &log_probabilities)?, log_probabilities])
}

fn negative_log_likelihood(call: &NodeCall, log_probabilities: &Tensor) -> Result<Tensor> {
    let labels = call.tensor(1)?.cast(DType::I64)?;
    let counts = labels.ne(call.or("ignore_index", i64::MIN)?)?;
    // A gather takes a negative index from the end, but such a label is a mistake: it is sent out of range.
    let labels = counts.select(labels.lt(0)?.select(i64::from(i32::MAX), &labels), 0)?;
    let weights = match call.optional(2)? {
        Some(weights) => counts.select(weights.gather(&labels, 0), 0.0)?,
        None => counts.cast(log_probabilities.dtype())?,
    };
    let picked = log_probabilities.gather_elements(&labels.unsqueeze(1)?, 1)?.squeeze(1)?;
    let losses = counts.select(picked.neg()? * &weights, 0.0)?;
    match call.choice("reduction", &[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)])? {
        Reduction::Mean => losses.sum(..)? / weights.sum(..),
        Reduction::Sum => losses.sum(..),
        Reduction::None => Ok(losses),
    }
}
