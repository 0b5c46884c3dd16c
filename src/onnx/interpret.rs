//! Runs a graph node by node. Shapes are found anew on each run, so axes may be dynamic, and `jit` records once for
//! each shape.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::call::{Evaluate, ModelRun, NodeCall, Operator};
use super::graph::{OnnxGraph, OnnxNode, ValueId};
use super::value::OnnxValue;
use super::{doubles, operators};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::nn::State;
use crate::ops::Generator;
use crate::tensor::{Parameter, Tensor, journal};

/// Where a value comes from that no node computes.
pub(super) enum Held {
    Constant(OnnxValue),
    Parameter(Parameter),
    State(State),
}

/// One run of a model.
pub(super) struct Interpreter<'a> {
    pub held: &'a FxHashMap<ValueId, Held>,
    pub device: &'a Device,
    pub generator: &'a Generator,
    pub is_reseeded: bool,
    pub is_training: bool,
    pub values: RefCell<FxHashMap<ValueId, OnnxValue>>,
}

impl Interpreter<'_> {
    fn value(&self, id: ValueId) -> Result<OnnxValue> {
        if let Some(value) = self.values.borrow().get(&id) {
            return Ok(value.clone());
        }
        Ok(match self.held.get(&id).ok_or_else(|| error!(Format, "a value is read that nothing has computed"))? {
            Held::Constant(value) => value.clone(),
            Held::Parameter(parameter) => OnnxValue::Tensor(parameter.value()),
            Held::State(state) => OnnxValue::Tensor(state.value()),
        })
    }

    fn run_node(&self, node: &OnnxNode) -> Result<()> {
        let operator = operators::find(node.operator).ok_or_else(|| error!(Format, "there is no such operator"))?;
        let inputs = node.inputs.iter().map(|id| id.map(|id| self.value(id)).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (device, widens) = (self.device, operator.widens);
        let call = NodeCall { node, inputs: &inputs, device, is_folding: false, widens, run: self };
        let outputs = self.fold(operator, call).map_or_else(|| evaluate(operator, &call), Ok)?;
        let (count, wanted) = (outputs.len(), node.outputs.iter().rposition(Option::is_some).map_or(0, |at| at + 1));
        ensure!(count >= wanted, Argument, "it gives {count} outputs here, and the graph reads {wanted}");
        let mut values = self.values.borrow_mut();
        node.last_uses.iter().for_each(|id| drop(values.remove(id)));
        values.extend(node.outputs.iter().zip(outputs).filter_map(|(id, value)| Some(((*id)?, value))));
        Ok(())
    }

    /// Constant folding, by the operator's own code on the host's references. Transforms see none of it, since a
    /// recording of two devices could not replay. Whatever fails here is left to the device, which reports it.
    fn fold(&self, operator: &Operator, call: NodeCall) -> Option<Vec<OnnxValue>> {
        if !operator.folds || !call.inputs.iter().flatten().all(OnnxValue::is_known) {
            return None;
        }
        if let Some(value) = doubles::fold(&call) {
            return Some(vec![value]);
        }
        let host = Device::host();
        let outputs = journal::unseen(|| evaluate(operator, &NodeCall { device: &host, is_folding: true, ..call }));
        let known = |value: &OnnxValue| OnnxValue::folded(&value.tensor(&host, true)?, self.device);
        outputs.ok()?.iter().map(|value| known(value).ok()).collect()
    }
}

fn evaluate(operator: &Operator, call: &NodeCall) -> Result<Vec<OnnxValue>> {
    let tensors = match operator.evaluate {
        Evaluate::One(evaluate) => vec![evaluate(call)?],
        Evaluate::Several(evaluate) => evaluate(call)?,
        Evaluate::Values(evaluate) => return evaluate(call),
    };
    let dtype = if operator.widens { call.value(0)?.ty()?.dtype } else { DType::F32 };
    let rounded = |tensor: Tensor| match (tensor.dtype(), dtype) {
        (DType::F32, DType::F16 | DType::BF16) => tensor.cast(dtype),
        _ => Ok(tensor),
    };
    tensors.into_iter().map(|tensor| rounded(tensor).map(OnnxValue::Tensor)).collect()
}

/// Names the node in an error of the op that it ran.
fn at_node(error: Error, node: &OnnxNode) -> Error {
    let cause = if error.op() == "wspore" { error.message().into() } else { error.to_string() };
    let located = Error::new(error.kind(), "onnx", format!("{} node {:?}: {cause}", node.operator, node.name));
    match error.note() {
        _ if error.op() == "onnx" => error,
        Some(note) => located.with_note(note.into()),
        None => located,
    }
}

impl ModelRun for Interpreter<'_> {
    fn subgraph(&self, graph: &OnnxGraph, inputs: Vec<OnnxValue>) -> Result<Vec<OnnxValue>> {
        let (given, wanted) = (inputs.len(), graph.inputs.len());
        ensure!(given == wanted, Argument, "its graph takes {wanted} inputs, and there are {given}");
        self.values.borrow_mut().extend(graph.inputs.iter().copied().zip(inputs));
        graph.nodes.iter().try_for_each(|node| self.run_node(node).map_err(|error| at_node(error, node)))?;
        graph.outputs.iter().map(|&id| self.value(id)).collect()
    }

    fn state(&self, id: ValueId) -> Option<&Parameter> {
        match self.held.get(&id) {
            Some(Held::State(state)) => Some(state),
            _ => None,
        }
    }

    fn generator(&self, is_seeded: bool) -> Result<&Generator> {
        ensure!(
            !is_seeded || self.is_reseeded,
            Argument,
            "it has a seed, but ONNX names no generator, so the numbers that the seed stands for cannot be drawn; \
             call Model::reseed to draw others"
        );
        Ok(self.generator)
    }

    fn is_training(&self) -> bool {
        self.is_training
    }
}
