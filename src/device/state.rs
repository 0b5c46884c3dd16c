//! What a device changes under its lock: the pool within its budget, and the work being gathered.

use std::sync::Arc;

use super::executable::Dispatch;
use super::ledger::Label;
use super::pool::{Allocation, Pool};
use super::scope::Raw;
use super::submitter::Submitter;
use super::{Buffer, DeviceOptions, Fault, Tally};
use crate::error::{Error, ErrorKind, Result, error};
use crate::sync::next_id;

/// Far more than a training step takes, so that a loop keeps the buffers it comes back to.
const SUBMISSIONS_PER_LOOK: u64 = 1024;
/// How many live tensors an out-of-memory error names.
const LARGEST_NAMED: usize = 3;

pub(super) struct DeviceState {
    pub raw: Raw,
    pub pool: Arc<Pool>,
    pub submitter: Submitter,
    pub tally: Arc<Tally>,
    budget: Option<u64>,
    poison: bool,
    /// The submission and the time of the last look for stale buffers.
    last_look: (u64, u64),
}

impl DeviceState {
    pub fn new(raw: Raw, pool: Arc<Pool>, submitter: Submitter, tally: Arc<Tally>, options: &DeviceOptions) -> Self {
        Self { raw, pool, submitter, tally, budget: options.memory_budget, poison: options.poison, last_look: (0, 0) }
    }

    pub fn allocate(&mut self, label: &Label) -> Result<Buffer> {
        self.drop_stale();
        if let Some(buffer) = self.pool.reuse(label) {
            return self.raw.check().map(|()| buffer);
        }
        let (size, budget) = (self.pool.size_for(label), self.budget.unwrap_or(u64::MAX));
        self.shrink_pool(self.pool.cap().min(budget).saturating_sub(size));
        if self.tally.live_bytes.get() + size > budget {
            return Err(self.out_of_memory("no room", size, &label.ty));
        }
        self.with_room(size, &label.ty, |state| state.pool.create(&state.raw, label))
    }

    /// Runs `work`, which needs `bytes` for `purpose`. If memory runs out, frees all that can be and runs it again.
    pub fn with_room<T>(
        &mut self,
        bytes: u64,
        purpose: &dyn std::fmt::Display,
        work: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let is_full = |outcome: &Result<T>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
        let mut outcome = work(self);
        if is_full(&outcome) {
            // The driver frees a buffer only once the work that uses it has run.
            self.shrink_pool(0);
            self.raw.poll(None)?;
            self.submitter.submit()?;
            self.raw.poll(None)?;
            outcome = work(self);
        }
        if is_full(&outcome) { Err(self.out_of_memory("the device has no room", bytes, purpose)) } else { outcome }
    }

    fn out_of_memory(&self, lack: &str, bytes: u64, purpose: &dyn std::fmt::Display) -> Error {
        let budget = self.budget.map(|budget| format!(", within the budget of {budget}")).unwrap_or_default();
        let (live, tensors) = (self.tally.live_bytes.get(), self.pool.live());
        let mut note =
            format!("asked for {purpose}{}", if self.budget.is_none() { ", with no budget set" } else { "" });
        for (rank, tensor) in tensors.iter().take(LARGEST_NAMED).enumerate() {
            let lead = if rank == 0 { format!("; the largest of {} live:", tensors.len()) } else { ",".into() };
            note += &format!("{lead} {tensor} ({} bytes)", tensor.bytes);
        }
        error!(OutOfMemory, "{lack} for {bytes} bytes beside the {live} in use{budget}").with_note(note)
    }

    /// As [`Submitter::dispatch`].
    pub fn dispatch(&mut self, dispatch: &Dispatch, bound: &[&Allocation]) -> Result<Option<Arc<Fault>>> {
        let bytes = 4 * dispatch.params.len() as u64;
        self.with_room(bytes, &"a kernel's parameters", |state| state.submitter.dispatch(dispatch, bound))
    }

    /// Now and then, frees the buffers that have been idle since the time before, so that one large job does not pin
    /// its memory for good.
    fn drop_stale(&mut self) {
        let (submission, time) = self.last_look;
        if self.submitter.number >= submission + SUBMISSIONS_PER_LOOK {
            self.last_look = (self.submitter.number, next_id());
            self.shrink_pool(self.tally.reserved_bytes.get().saturating_sub(self.pool.stale_bytes(time)));
        }
    }

    pub fn keep_budget(&mut self) {
        self.shrink_pool(self.budget.unwrap_or(u64::MAX));
    }

    pub fn shrink_pool(&mut self, bytes: u64) {
        self.submitter.groups.forget(&[self.pool.shrink_to(bytes), self.pool.drop_retired()].concat());
    }

    /// Fills `allocation` with NaNs, if the device was opened to.
    pub fn poison(&mut self, allocation: &Allocation) -> Result<()> {
        // A NaN as f32, and twice as f16 or bf16.
        let words = if self.poison { allocation.size as usize / 4 } else { return Ok(()) };
        self.submitter.upload(allocation, &0x7fc1_7fc1_u32.to_le_bytes().repeat(words))
    }
}
