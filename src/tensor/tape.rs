//! The tape (Wengert list) that reverse-mode differentiation walks back.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Op, Parameter, Saved, Tensor};

/// The calls that depend on some watched tensors and parameters, in order. Tensors hold no links to each other, so
/// dropping a long chain needs no recursion.
#[derive(Default)]
pub(crate) struct Tape {
    entries: Vec<TapeEntry>,
    /// For each watched parameter, the tensors that reading it gave.
    pub reads: FxHashMap<u64, Vec<u64>>,
    followed: FxHashSet<u64>,
}

#[derive(Clone)]
pub(crate) struct TapeEntry {
    pub op: Arc<dyn Op>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// Whether each input depends on what is watched.
    pub wanted: Vec<bool>,
}

impl Tape {
    pub fn new(tensors: &[Tensor], parameters: &[Parameter]) -> Self {
        let mut tape = Self {
            reads: parameters.iter().map(|parameter| (parameter.id(), Vec::new())).collect(),
            ..Self::default()
        };
        tensors.iter().for_each(|tensor| tape.watch(tensor));
        tape
    }

    pub fn follows(&self, tensor: &Tensor) -> bool {
        self.followed.contains(&tensor.id())
    }

    /// Dead code elimination: the calls that `results` depend on. The others free what they saved.
    pub fn leading_to(self, results: &[Tensor]) -> Vec<TapeEntry> {
        let mut needed: FxHashSet<_> = results.iter().map(Tensor::id).collect();
        let mut kept = Vec::with_capacity(self.entries.len());
        for entry in self.entries.into_iter().rev() {
            if entry.outputs.iter().any(|output| needed.contains(&output.id())) {
                needed.extend(entry.inputs.iter().map(Tensor::id));
                kept.push(entry);
            }
        }
        kept.reverse();
        kept
    }

    fn watch(&mut self, tensor: &Tensor) {
        self.followed.extend(tensor.dtype().is_float().then(|| tensor.id()));
    }

    pub(super) fn note_call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor], outputs: &[Tensor]) {
        let has_gradient = !op.stops_gradient() && outputs.iter().any(|output| output.dtype().is_float());
        if has_gradient && inputs.iter().any(|input| self.follows(input)) {
            let wanted: Vec<_> = inputs.iter().map(|input| self.follows(input)).collect();
            outputs.iter().for_each(|output| self.watch(output));
            let keep = |value, x: &Tensor| if op.saves(value, &wanted) { x.clone() } else { x.without_elements() };
            let inputs = inputs.iter().enumerate().map(|(at, x)| keep(Saved::Input(at), x)).collect();
            let outputs = outputs.iter().enumerate().map(|(at, y)| keep(Saved::Output(at), y)).collect();
            self.entries.push(TapeEntry { op: op.clone(), inputs, outputs, wanted });
        }
    }

    pub(super) fn note_read(&mut self, parameter: &Parameter, value: &Tensor) {
        if let Some(reads) = self.reads.get_mut(&parameter.id()) {
            reads.push(value.id());
            self.watch(value);
        }
    }
}
