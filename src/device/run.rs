//! One run of an executable: its slots get buffers as they are born, and give them back as they die.

use std::sync::Arc;

use smallvec::SmallVec;

use super::executable::{Dispatch, Executable};
use super::pool::Allocation;
use super::state::DeviceState;
use super::{Buffer, Fault};
use crate::error::Result;
use crate::program::Command;

/// A buffer that a run reads.
#[derive(Clone, Copy)]
pub(crate) struct InputBuffer<'a> {
    pub buffer: &'a Arc<Buffer>,
    /// Whether the run may overwrite and free it. Nobody else may see it then, and its owner drops it if the run succeeds.
    pub is_donated: bool,
}

/// What a run gives.
pub(crate) struct Issued {
    pub results: SmallVec<[Arc<Buffer>; 2]>,
    /// Each with the op that it came from.
    pub faults: Vec<(usize, Arc<Fault>)>,
}

pub(super) struct Run<'a> {
    state: &'a mut DeviceState,
    executable: &'a Executable,
    inputs: &'a [InputBuffer<'a>],
    /// By slot, as far as memory has been arranged.
    buffers: SmallVec<[Option<Buffer>; 4]>,
    /// By slot, until its last dispatch is issued.
    allocations: SmallVec<[Option<Arc<Allocation>>; 4]>,
    faults: Vec<(usize, Arc<Fault>)>,
}

impl<'a> Run<'a> {
    /// Queues `executable`. If that fails, every input is as it was.
    pub fn all(
        state: &'a mut DeviceState,
        executable: &'a Executable,
        inputs: &'a [InputBuffer<'a>],
    ) -> Result<Issued> {
        state.raw.check()?;
        let slots = 0..executable.labels.len();
        let allocations = slots.clone().map(|slot| Some(inputs.get(slot)?.buffer.allocation.clone())).collect();
        let buffers = slots.map(|_| None).collect();
        let mut run = Self { state, executable, inputs, buffers, allocations, faults: Vec::new() };

        let ends_a_donation = |command: &Command<_>| match *command {
            Command::Inherit { from: slot, .. } | Command::Free(slot) => run.is_donated(slot),
            _ => false,
        };
        let commands = &executable.commands;
        let (harmless, rest) = commands.split_at(commands.iter().position(ends_a_donation).unwrap_or(commands.len()));
        harmless.iter().try_for_each(|command| run.arrange(command).and_then(|()| run.issue(command)))?;
        // There is no way back once an input is overwritten, so all that may run out of memory is done first.
        if let Err(error) = rest.iter().try_for_each(|command| run.arrange(command)) {
            run.buffers.clear();
            inputs.iter().for_each(|input| input.buffer.reclaim());
            run.state.keep_budget();
            return Err(error);
        }
        rest.iter().try_for_each(|command| run.issue(command)).map_err(|error| run.state.raw.lose(error))?;
        run.state.tally.donations.add(inputs.iter().filter(|input| input.buffer.is_surrendered()).count() as u64);

        let made: SmallVec<[_; 4]> = run.buffers.into_iter().map(|buffer| buffer.map(Arc::new)).collect();
        let result = |&slot: &usize| made[slot].clone().unwrap_or_else(|| inputs[slot].buffer.clone());
        Ok(Issued { results: executable.results.iter().map(result).collect(), faults: run.faults })
    }

    fn is_donated(&self, slot: usize) -> bool {
        self.inputs.get(slot).is_some_and(|input| input.is_donated)
    }

    /// The buffer of `slot`, if it is this run's to dispose of.
    fn take(&mut self, slot: usize) -> Option<Buffer> {
        if self.is_donated(slot) { Some(self.inputs[slot].buffer.surrender()) } else { self.buffers[slot].take() }
    }

    /// The part of `command` that takes buffers from the pool or returns them. One may return before its dispatches
    /// have run, because its next use is queued behind them.
    fn arrange(&mut self, command: &Command<Vec<Dispatch>>) -> Result<()> {
        let (slot, inherited) = match *command {
            Command::Allocate(slot) => (slot, None),
            Command::Inherit { from, to } => (to, self.take(from)),
            Command::Free(slot) => {
                self.take(slot);
                return Ok(());
            }
            Command::Copy { .. } | Command::Run(_) => return Ok(()),
        };
        let label = &self.executable.labels[slot];
        let buffer = inherited.map_or_else(|| self.state.allocate(label), |buffer| Ok(buffer.relabel(label)))?;
        self.allocations[slot] = Some(buffer.allocation.clone());
        self.buffers[slot] = Some(buffer);
        Ok(())
    }

    /// The part of `command` that queues work.
    fn issue(&mut self, command: &Command<Vec<Dispatch>>) -> Result<()> {
        match command {
            Command::Allocate(slot) => self.allocations[*slot].iter().try_for_each(|fresh| self.state.poison(fresh))?,
            Command::Inherit { from, .. } if *from < self.inputs.len() => {}
            Command::Copy { from, .. } if self.is_donated(*from) => {}
            Command::Copy { work, .. } | Command::Run(work) => {
                for dispatch in work {
                    let bound = dispatch.ranges.iter().filter_map(|range| self.allocations[range.slot].as_deref());
                    let fault = self.state.dispatch(dispatch, &bound.collect::<SmallVec<[_; 8]>>())?;
                    self.faults.extend(fault.map(|fault| (dispatch.op_index, fault)));
                }
            }
            Command::Inherit { from: slot, .. } | Command::Free(slot) => self.allocations[*slot] = None,
        }
        Ok(())
    }
}
