//! Liveness analysis: what each task allocates, takes over and frees, given the tasks that ran before it.

use smallvec::SmallVec;

use super::{Launch, Map, Ownership, Slot};

/// What runs as a whole, once maps are fused.
pub(super) struct Task {
    pub work: Work,
    /// Every slot that it reads or writes, once.
    pub slots: SmallVec<[usize; 6]>,
    pub written: SmallVec<[usize; 2]>,
    /// `(input, output)` where the output could be stored over the input.
    pub overwrites: SmallVec<[(usize, usize); 2]>,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each eager launch an allocation")]
pub(super) enum Work {
    Group(Vec<Map>),
    Launch(Launch),
}

impl From<Launch> for Task {
    fn from(launch: Launch) -> Self {
        let (slots, written) = (distinct(launch.ranges.iter().map(|range| range.slot)), distinct(launch.written()));
        Self { work: Work::Launch(launch), slots, written, overwrites: SmallVec::new() }
    }
}

pub(super) fn distinct<A: smallvec::Array<Item = usize>>(slots: impl Iterator<Item = usize>) -> SmallVec<A> {
    let mut slots: SmallVec<A> = slots.collect();
    slots.sort_unstable();
    slots.dedup();
    slots
}

/// What one task does to memory.
#[derive(Default)]
pub(super) struct Change {
    pub allocated: SmallVec<[usize; 2]>,
    /// `(input, output)` where the output takes over the buffer of an input that dies here.
    pub inherited: SmallVec<[(usize, usize); 2]>,
    pub freed: SmallVec<[usize; 4]>,
}

/// The state of memory between two tasks. It counts on every donation being made.
#[derive(Clone)]
pub(super) struct Liveness<'a> {
    slots: &'a [Slot],
    /// How many of the tasks to come use each slot.
    pub uses: Vec<usize>,
    is_born: Vec<bool>,
    /// The bytes in use, and the most that they have been, less those of the inputs.
    pub live: i64,
    pub peak: i64,
}

impl<'a> Liveness<'a> {
    pub fn new(tasks: &[Task], slots: &'a [Slot]) -> Self {
        let mut uses = vec![0; slots.len()];
        tasks.iter().flat_map(|task| &task.slots).for_each(|&slot| uses[slot] += 1);
        Self {
            slots,
            uses,
            is_born: slots.iter().map(|slot| slot.ownership != Ownership::Made).collect(),
            live: 0,
            peak: 0,
        }
    }

    pub fn bytes(&self, slots: &[usize]) -> i64 {
        slots.iter().map(|&slot| self.slots[slot].size() as i64).sum()
    }

    /// What would happen if `task` ran next.
    pub fn change(&self, task: &Task) -> Change {
        let among = |keeps: &dyn Fn(usize) -> bool| task.slots.iter().copied().filter(|&slot| keeps(slot)).collect();
        let freed: SmallVec<_> = among(&|slot| self.uses[slot] == 1 && self.slots[slot].is_mortal());
        let allocated: SmallVec<[_; 4]> = among(&|slot| !self.is_born[slot]);
        let mut change = Change { allocated: allocated[..].into(), inherited: SmallVec::new(), freed };
        for &(input, output) in &task.overwrites {
            if change.freed.contains(&input) && change.allocated.contains(&output) {
                change.freed.retain(|slot| *slot != input);
                change.allocated.retain(|slot| *slot != output);
                change.inherited.push((input, output));
            }
        }
        change
    }

    /// Runs `task`.
    pub fn advance(&mut self, task: &Task) -> Change {
        let change = self.change(task);
        for &slot in &task.slots {
            (self.uses[slot], self.is_born[slot]) = (self.uses[slot] - 1, true);
        }
        self.apply(&change);
        change
    }

    /// Frees the donated inputs that no task uses.
    pub fn start(&mut self) -> Change {
        let is_unused = |&slot: &usize| self.uses[slot] == 0 && self.is_born[slot] && self.slots[slot].is_mortal();
        let change = Change { freed: (0..self.slots.len()).filter(is_unused).collect(), ..Change::default() };
        self.apply(&change);
        change
    }

    /// Allocates the results that no task writes, which are empty.
    pub fn end(&mut self) -> Change {
        let is_missing = |&slot: &usize| !self.is_born[slot] && self.slots[slot].is_result;
        let change = Change { allocated: (0..self.slots.len()).filter(is_missing).collect(), ..Change::default() };
        self.apply(&change);
        change
    }

    fn apply(&mut self, change: &Change) {
        self.live += self.bytes(&change.allocated);
        self.peak = self.peak.max(self.live);
        self.live -= self.bytes(&change.freed);
    }
}
