//! The way back along a tape.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{Autocast, Call, Gradient, Identity, Tape, TapeEntry, Tensor, apply, journal};
use crate::error::{Result, ensure, named};

/// The gradient so far of each tensor, by its id.
#[derive(Default)]
pub(crate) struct Cotangents {
    sums: FxHashMap<u64, Tensor>,
    /// A parameter's later reads add to the sum of its first, so a layer that runs many times holds one gradient.
    first_reads: FxHashMap<u64, u64>,
}

impl Cotangents {
    /// `reads` has, for each parameter, the tensors that reading it gave.
    pub fn new<'a>(reads: impl Iterator<Item = &'a [u64]>) -> Self {
        let first_reads = reads.flat_map(|reads| reads.iter().skip(1).map(|&id| (id, reads[0])));
        Self { first_reads: first_reads.collect(), ..Self::default() }
    }

    /// Backpropagation through `entries`, last first.
    pub fn pull_through(&mut self, entries: impl DoubleEndedIterator<Item = TapeEntry>) -> Result<()> {
        // A gradient has the dtype of its tensor, so `autocast` has no say.
        Autocast::during(None, || {
            entries.rev().try_for_each(|entry| {
                let op = entry.op.clone();
                named(op.name(), || self.pull(entry)?.into_iter().try_for_each(|(id, grad)| self.add(id, grad)))
            })
        })
    }

    pub fn add(&mut self, id: u64, grad: Tensor) -> Result<()> {
        match self.sums.entry(*self.first_reads.get(&id).unwrap_or(&id)) {
            Entry::Occupied(mut sum) => *sum.get_mut() = (sum.get() + grad)?,
            Entry::Vacant(slot) => _ = slot.insert(grad),
        }
        Ok(())
    }

    pub fn take(&mut self, id: u64) -> Option<Tensor> {
        self.sums.remove(&id)
    }

    /// The gradients of a call's inputs, by id. What it saved and the gradients of its results are freed here, before
    /// the additions need room.
    fn pull(&mut self, TapeEntry { op, inputs, outputs, wanted }: TapeEntry) -> Result<Vec<(u64, Tensor)>> {
        let grads: Vec<_> = outputs.iter().map(|output| self.take(output.id())).collect();
        let mut pulled = Vec::new();
        if grads.iter().all(Option::is_none) {
            return Ok(pulled);
        }
        let all = op.pullback(&Call { inputs: &inputs, outputs: &outputs, grads: &grads, wanted: &wanted })?;
        for ((input, grad), &is_wanted) in inputs.iter().zip(all).zip(&wanted) {
            if let Some(grad) = grad.filter(|_| is_wanted) {
                ensure!(grad.ty() == input.ty(), Gradient, "the gradient of {} is {}", input.ty(), grad.ty());
                pulled.push((input.id(), grad));
            }
        }
        Ok(pulled)
    }
}

impl Call<'_> {
    /// The gradients of an op through its decomposition: `parts` gives the same results from other ops. They run now,
    /// so what they save is never held beside the rest of the tape.
    pub fn through(&self, parts: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<Vec<Gradient>> {
        // An input that is passed twice has a gradient for each use.
        let watched = self.each(|input| apply(Identity::Alias, &[&self.inputs[input]]))?;
        let inputs: Vec<_> =
            watched.iter().zip(self.inputs).map(|(alias, x)| alias.as_ref().unwrap_or(x).clone()).collect();
        let tape = Tape::new(&Vec::from_iter(watched.iter().flatten().cloned()), &[]);
        let (results, tape) = journal::with_level(tape, || parts(&inputs));
        let (results, mut sums) = (results?, Cotangents::default());
        for (result, grad) in results.iter().zip(self.grads) {
            grad.clone().map_or(Ok(()), |grad| sums.add(result.id(), grad))?;
        }
        let entries = tape.leading_to(&results);
        drop(results);
        sums.pull_through(entries.into_iter())?;
        self.each(|input| Ok(sums.take(inputs[input].id())))
    }
}
