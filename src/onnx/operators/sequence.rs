//! Sequences and optionals, which exporters make of Python's lists and `None`. An optional is its own element.

use super::layout::{known_sizes, pieces};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{TensorType, resolve_index};
use crate::onnx::call::{NodeCall, Operator, one, values};
use crate::onnx::value::OnnxValue;
use crate::tensor::Tensor;

/// The most tensors that a split gives.
const MOST_PIECES: usize = 1 << 20;

pub(super) const OPERATORS: &[Operator] = &[
    one("ConcatFromSequence", concat),
    values("Optional", |call| Ok(vec![call.given(0).cloned().unwrap_or(OnnxValue::Nothing)])),
    values("OptionalGetElement", get_element),
    values("OptionalHasElement", has_element),
    one("SequenceAt", |call| Ok(sequence(call)?[position(call, 1, 0)?].clone())).settings(&[1]),
    values("SequenceConstruct", |call| Ok(vec![call.tensors()?.into()])),
    values("SequenceEmpty", |_| Ok(vec![Vec::new().into()])),
    values("SequenceErase", erase).settings(&[1]),
    values("SequenceInsert", insert).settings(&[2]),
    values("SequenceLength", |call| known_sizes(call, &[], &[sequence(call)?.len()])),
    values("SequenceMap", map),
    values("SplitToSequence", split).settings(&[1]),
];

fn sequence<'a>(call: &'a NodeCall) -> Result<&'a [Tensor]> {
    call.value(0)?.sequence()
}

/// The position that input `at` names, or else the last. `room` is 1 where it may be past the end.
fn position(call: &NodeCall, at: usize, room: usize) -> Result<usize> {
    let (length, index) = (sequence(call)?.len(), call.read_optional::<isize>(at)?);
    if room == 1 && index.is_none_or(|index| index == length as isize) {
        return Ok(length);
    }
    let index = index.unwrap_or(-1);
    resolve_index(index, length).ok_or_else(|| error!(Index, "position {index} is not in a sequence of {length}"))
}

fn concat(call: &NodeCall) -> Result<Tensor> {
    let (tensors, axis) = (sequence(call)?, call.required("axis")?);
    if call.or("new_axis", false)? { Tensor::stack(tensors, axis) } else { Tensor::concat(tensors, axis) }
}

fn erase(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let mut tensors = sequence(call)?.to_vec();
    tensors.remove(position(call, 1, 0)?);
    Ok(vec![tensors.into()])
}

fn insert(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let mut tensors = sequence(call)?.to_vec();
    tensors.insert(position(call, 2, 1)?, call.tensor(1)?);
    Ok(vec![tensors.into()])
}

/// Runs the body on each element of the sequences. An input that is a tensor goes to every run whole.
fn map(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let (body, length) = (call.graph("body")?, sequence(call)?.len());
    let mut outputs = vec![Vec::new(); body.outputs.len()];
    for at in 0..length {
        let element = |position| match call.value(position)? {
            OnnxValue::Sequence(tensors) => {
                ensure!(tensors.len() == length, Shape, "its sequences differ in length");
                Ok(OnnxValue::Tensor(tensors[at].clone()))
            }
            other => Ok(other.clone()),
        };
        let results = call.run.subgraph(body, (0..call.inputs.len()).map(element).collect::<Result<_>>()?)?;
        outputs
            .iter_mut()
            .zip(results)
            .try_for_each(|(all, value)| call.to_tensor(&value).map(|tensor| all.push(tensor)))?;
    }
    Ok(outputs.into_iter().map(Into::into).collect())
}

fn split(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let x = call.tensor(0)?;
    let axis = call.axis(0, &x)?;
    let (length, is_listed) =
        (x.shape()[axis], call.given(1).is_some_and(|sizes| sizes.ty().is_ok_and(|ty| ty.rank() > 0)));
    let sizes = if is_listed {
        call.read(1)?
    } else {
        let size = call.read_optional(1)?.unwrap_or(1);
        ensure!(size > 0 && length.div_ceil(size) <= MOST_PIECES, Limit, "{} cannot be split by {size}", x.ty());
        pieces(length, size, length.div_ceil(size))
    };
    let (parts, keeps_axis) = (x.split(sizes, axis as isize)?, call.given(1).is_some() || call.or("keepdims", true)?);
    let parts =
        if keeps_axis { parts } else { parts.iter().map(|part| part.squeeze(axis as isize)).collect::<Result<_>>()? };
    Ok(vec![parts.into()])
}

fn holds_element(call: &NodeCall) -> bool {
    !matches!(call.given(0), None | Some(OnnxValue::Nothing))
}

fn get_element(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    ensure!(holds_element(call), Argument, "the optional is empty");
    Ok(vec![call.value(0)?.clone()])
}

fn has_element(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    Ok(vec![OnnxValue::from_numbers(TensorType::new(DType::Bool, []), &[i32::from(holds_element(call))], call.device)?])
}
