//! Branches and loops. A condition or count that depends on data is read from the device.

use super::layout::{known_sizes, move_axis};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::TensorType;
use crate::onnx::call::{NodeCall, Operator, values};
use crate::onnx::graph::OnnxGraph;
use crate::onnx::value::OnnxValue;
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] =
    &[values("If", branch).settings(&[0]), values("Loop", repeat).settings(&[0, 1]), values("Scan", scan)];

fn branch(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    call.run.subgraph(call.graph(if call.read(0)? { "then_branch" } else { "else_branch" })?, Vec::new())
}

/// The values that a loop's body passes on, and those that it has given at each iteration so far.
struct LoopState<'a> {
    call: &'a NodeCall<'a>,
    body: &'a OnnxGraph,
    carried: Vec<OnnxValue>,
    scanned: Vec<Vec<Tensor>>,
}

impl<'a> LoopState<'a> {
    fn new(call: &'a NodeCall, carried: Vec<OnnxValue>) -> Result<Self> {
        let body = call.graph("body")?;
        let scanned = body.outputs.len().checked_sub(carried.len());
        let scanned = scanned.ok_or_else(|| error!(Argument, "its body must give {} values or more", carried.len()))?;
        Ok(Self { call, body, carried, scanned: vec![Vec::new(); scanned] })
    }

    /// The body takes the carried values between the others.
    fn iterate(&mut self, before: Vec<OnnxValue>, after: Vec<OnnxValue>) -> Result<()> {
        let count = self.carried.len();
        let inputs = before.into_iter().chain(self.carried.drain(..)).chain(after).collect();
        self.carried = self.call.run.subgraph(self.body, inputs)?;
        let outputs = self.scanned.iter_mut().zip(self.carried.drain(count..));
        outputs.into_iter().try_for_each(|(all, value)| self.call.to_tensor(&value).map(|tensor| all.push(tensor)))
    }

    /// Scan output `at`. With no iteration, it has the type that the body declares, and zero for a size left open.
    fn stacked(&self, at: usize) -> Result<Tensor> {
        if !self.scanned[at].is_empty() {
            return Tensor::stack(&self.scanned[at], 0);
        }
        let ty = self.body.output_types[self.carried.len() + at].as_ref();
        let ty = ty.ok_or_else(|| error!(Shape, "it never iterates, and its body does not give its outputs a type"))?;
        Tensor::zeros([&[0], &ty.shape[..]].concat(), ty.dtype, self.call.device)
    }
}

fn given_values(call: &NodeCall, positions: std::ops::Range<usize>) -> Result<Vec<OnnxValue>> {
    positions.map(|position| call.value(position).cloned()).collect()
}

fn repeat(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let always = || OnnxValue::from_numbers(TensorType::new(DType::Bool, []), &[1], call.device);
    let condition = call.given(1).cloned().map_or_else(always, Ok)?;
    let mut state = LoopState::new(call, [vec![condition], given_values(call, 2..call.inputs.len())?].concat())?;
    for iteration in 0..call.read_optional(0)?.unwrap_or(isize::MAX) {
        if call.given(1).is_some() && state.carried[0].numbers()?.iter().any(|number| number.int() == 0) {
            break;
        }
        state.iterate(known_sizes(call, &[], &[iteration as usize])?, Vec::new())?;
    }
    let scanned = (0..state.scanned.len()).map(|at| state.stacked(at).map(OnnxValue::Tensor));
    state.carried[1..].iter().cloned().map(Ok).chain(scanned).collect()
}

fn scan(call: &NodeCall) -> Result<Vec<OnnxValue>> {
    if call.node.version >= 9 {
        return Ok(scan_one(call, &call.tensors()?)?.into_iter().map(OnnxValue::Tensor).collect());
    }
    // In opset 8, every input and output has a batch axis first.
    let inputs = (1..call.inputs.len().max(2)).map(|position| call.tensor(position)).collect::<Result<Vec<_>>>()?;
    let sample = |at| scan_one(call, &inputs.iter().map(|x| x.at(at as isize, 0)).collect::<Result<Vec<_>>>()?);
    let samples =
        (0..inputs[0].shape().first().map_or(1, |&batch| batch.max(1))).map(sample).collect::<Result<Vec<_>>>()?;
    let output =
        |at| Tensor::stack(&Vec::from_iter(samples.iter().map(|sample| &sample[at])), 0).map(OnnxValue::Tensor);
    (0..samples[0].len()).map(output).collect()
}

fn scan_one(call: &NodeCall, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let count: usize = call.required("num_scan_inputs")?;
    ensure!((1..=inputs.len()).contains(&count), Argument, "{count} of {} inputs cannot be scanned", inputs.len());
    let (carried, sequences) = inputs.split_at(inputs.len() - count);
    let setting = |name, at: usize| Result::<_>::Ok(call.or(name, Vec::<isize>::new())?.get(at).copied().unwrap_or(0));
    let turned = |x: Tensor, name, at| if setting(name, at)? == 0 { Ok(x) } else { x.flip(0) };
    let directions = if call.node.version < 9 { "directions" } else { "scan_input_directions" };
    let in_order = |(at, x)| turned(move_axis(x, setting("scan_input_axes", at)?, 0)?, directions, at);
    let sequences = sequences.iter().enumerate().map(in_order).collect::<Result<Vec<_>>>()?;
    let length = sequences[0].shape()[0];
    ensure!(sequences.iter().all(|x| x.shape()[0] == length), Shape, "its sequences differ in length");

    let mut state = LoopState::new(call, carried.iter().cloned().map(OnnxValue::Tensor).collect())?;
    for at in 0..length {
        let elements = sequences.iter().map(|x| x.at(at as isize, 0).map(OnnxValue::Tensor));
        state.iterate(Vec::new(), elements.collect::<Result<_>>()?)?;
    }
    let scanned =
        |at| move_axis(&turned(state.stacked(at)?, "scan_output_directions", at)?, 0, setting("scan_output_axes", at)?);
    state.carried.iter().map(|value| call.to_tensor(value)).chain((0..state.scanned.len()).map(scanned)).collect()
}
