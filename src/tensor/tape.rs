//! The tape (Wengert list) that reverse-mode differentiation walks back.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Level, Op, Parameter, Saved, Tensor, apply_shared};
use crate::error::Result;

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
}

impl Level for Tape {
    fn call(&mut self, op: &Arc<dyn Op>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let results = apply_shared(op, inputs)?;
        if op.passes_gradient(&results) && inputs.iter().any(|input| self.differentiates(input)) {
            let wanted: Vec<_> = inputs.iter().map(|input| self.differentiates(input)).collect();
            results.iter().for_each(|result| self.watch(result));
            let keep = |value, x: &Tensor| if op.saves(value, &wanted) { x.clone() } else { x.without_elements() };
            let inputs = inputs.iter().enumerate().map(|(at, x)| keep(Saved::Input(at), x)).collect();
            let outputs = results.iter().enumerate().map(|(at, y)| keep(Saved::Output(at), y)).collect();
            self.entries.push(TapeEntry { op: op.clone(), inputs, outputs, wanted });
        }
        Ok(results)
    }

    fn note_read(&mut self, parameter: &Parameter, value: &Tensor) {
        if let Some(reads) = self.reads.get_mut(&parameter.id()) {
            reads.push(value.id());
            self.watch(value);
        }
    }

    fn differentiates(&self, tensor: &Tensor) -> bool {
        self.followed.contains(&tensor.id())
    }
}
