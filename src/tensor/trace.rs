//! The log that graphs are built from.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Level, Op, Parameter, Switch, Tensor, WeakParameter, apply_shared};
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::layout::TensorType;

/// Everything that one run of a function did, over numbered values. It keeps no intermediate tensor alive.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub types: Vec<TensorType>,
    /// The values that come from outside.
    pub inputs: Vec<(usize, Origin)>,
    pub nodes: Vec<Node>,
    /// The last value assigned to each parameter.
    pub assigned: Vec<(Parameter, usize)>,
    /// The parameters that the function made.
    pub(super) created: Vec<WeakParameter>,
    /// The switches that were read, and what they said.
    pub guards: Vec<(Switch, bool)>,
    /// The switches that were set, in order.
    pub switched: Vec<(Switch, bool)>,
    pub device: Option<Device>,
    /// Why the run cannot be replayed.
    pub obstacle: Option<String>,
    is_strict: bool,
    tensors: FxHashMap<u64, usize>,
    /// What each parameter holds at this point of the run.
    state: FxHashMap<u64, usize>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Argument(usize),
    Parameter(Parameter),
    /// A tensor that the function captured or uploaded.
    Captured(Tensor),
}

impl Origin {
    pub fn parameter(&self) -> Option<&Parameter> {
        if let Self::Parameter(parameter) = self { Some(parameter) } else { None }
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Arc<dyn Op>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Trace {
    /// `arguments` must be distinct tensors. A strict trace turns a host read into an error.
    pub fn new(arguments: &[Tensor], is_strict: bool) -> Self {
        let mut trace = Self { is_strict, ..Self::default() };
        for (position, argument) in arguments.iter().enumerate() {
            trace.input(argument, Origin::Argument(position));
        }
        trace
    }

    pub fn knows(&self, tensor: &Tensor) -> bool {
        self.tensors.contains_key(&tensor.id())
    }

    /// The number of `tensor`, which is captured if it is new.
    pub fn value(&mut self, tensor: &Tensor) -> usize {
        let known = self.tensors.get(&tensor.id()).copied();
        known.unwrap_or_else(|| self.input(tensor, Origin::Captured(tensor.clone())))
    }

    /// Gives the parameters that the function made, and drops their assignments, which a replay must not repeat. The
    /// trace then holds none of them: each was assigned before it was read, so none is an input.
    pub fn release_created(&mut self) -> Vec<WeakParameter> {
        let created = std::mem::take(&mut self.created);
        self.assigned.retain(|(parameter, _)| !created.iter().any(|weak| weak.is(parameter)));
        created
    }

    fn input(&mut self, tensor: &Tensor, origin: Origin) -> usize {
        if self.device.get_or_insert_with(|| tensor.device().clone()) != tensor.device() {
            self.obstacle.get_or_insert_with(|| "it uses more than one device".into());
        }
        let value = self.define(tensor);
        self.inputs.push((value, origin));
        value
    }

    fn define(&mut self, tensor: &Tensor) -> usize {
        self.tensors.insert(tensor.id(), self.types.len());
        self.types.push(tensor.ty().clone());
        self.types.len() - 1
    }

    pub fn note_call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor], outputs: &[Tensor]) {
        let inputs = inputs.iter().map(|input| self.value(input)).collect();
        let outputs = outputs.iter().map(|output| self.define(output)).collect();
        self.nodes.push(Node { op: op.clone(), inputs, outputs });
    }

    pub(super) fn note_get(&mut self, switch: &Switch, value: bool) {
        if !self.guards.iter().chain(&self.switched).any(|(other, _)| other.is(switch)) {
            self.guards.push((switch.clone(), value));
        }
    }

    /// The host has seen a value that another call would change, and may act on it.
    pub(super) fn note_host_read(&mut self, op: &str) -> Result<()> {
        ensure!(!self.is_strict, Graph, "this reads a tensor on the host, so a strict compiled function cannot use it");
        self.obstacle.get_or_insert_with(|| format!("{op} reads a tensor on the host"));
        Ok(())
    }
}

impl Level for Trace {
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        apply_shared(op, inputs).inspect(|outputs| self.note_call(op, inputs, outputs))
    }

    fn note_read(&mut self, parameter: &Parameter, tensor: &Tensor) {
        let held = self.state.get(&parameter.id()).copied();
        let value = held.unwrap_or_else(|| self.input(tensor, Origin::Parameter(parameter.clone())));
        self.state.insert(parameter.id(), value);
        self.tensors.insert(tensor.id(), value);
    }

    fn note_assign(&mut self, parameter: &Parameter, tensor: &Tensor) {
        let value = self.value(tensor);
        self.state.insert(parameter.id(), value);
        self.assigned.retain(|(other, _)| other != parameter);
        self.assigned.push((parameter.clone(), value));
    }
}
