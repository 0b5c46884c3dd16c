//! Dead code elimination and elementwise fusion: drops dead steps, and gathers maps into fusion groups.
//!
//! A group stays open, and may grow, until a step outside it needs one of its values. Open groups never depend on
//! each other, so any of them can merge, and closing them on demand gives a valid order.

use smallvec::SmallVec;

use super::group::FusionGroup;
use super::liveness::{Task, Work, distinct};
use super::{Map, Operand, Slot, Step, Target};
use crate::wgsl::Snippet;

/// How far maps are fused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fusion {
    Off,
    /// Only the maps of one op, as when it runs eagerly.
    WithinOps,
    /// A group that pins more bytes than its results would take does not stay open past other work, unless that work or
    /// the difference takes at most `slack`.
    AcrossOps {
        slack: u64,
    },
}

/// The greatest weight of a group's calls. Drivers inline each four times, and compile slowly beyond this.
const MAX_WEIGHT: usize = 64;
/// Each step looks at every open group, so without a bound a long program would take quadratic time.
const MAX_OPEN: usize = 128;

pub(super) fn fuse(steps: Vec<Step>, slots: &[Slot], target: &Target, fusion: Fusion) -> Vec<Task> {
    let (steps, readers) = prune(steps, slots);
    let unread = readers.clone();
    let mut fuser = Fuser { slots, target, readers, unread, fusion, open: Vec::new(), tasks: Vec::new() };
    for step in steps {
        match step {
            Step::Map(map) => fuser.add(map),
            Step::Launch(launch) => {
                fuser.close_pinning(launch.written().map(|slot| slots[slot].size()).sum());
                fuser.close_where(|maps| {
                    launch.ranges.iter().any(|range| maps.iter().any(|map| map.output == range.slot))
                        || launch.written().any(|slot| maps.iter().any(|map| map.read().any(|read| read == slot)))
                });
                launch.ranges.iter().for_each(|range| fuser.unread[range.slot] -= 1);
                fuser.tasks.push(launch.into());
            }
        }
    }
    fuser.close_where(|_| true);
    fuser.tasks
}

/// The steps that lead to a result or check indices, and how often each slot is used, a result counting as a use.
fn prune(mut steps: Vec<Step>, slots: &[Slot]) -> (Vec<Step>, Vec<usize>) {
    let mut readers: Vec<_> = slots.iter().map(|slot| usize::from(slot.is_result)).collect();
    steps.reverse();
    steps.retain(|step| match step {
        Step::Map(map) if readers[map.output] > 0 => {
            map.read().for_each(|slot| readers[slot] += 1);
            true
        }
        Step::Launch(launch) if launch.shader.checks_indices() || launch.written().any(|slot| readers[slot] > 0) => {
            launch.ranges.iter().for_each(|range| readers[range.slot] += 1);
            true
        }
        _ => false,
    });
    steps.reverse();
    (steps, readers)
}

impl Map {
    fn read(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(Operand::slot)
    }

    pub(super) fn is_copy(&self) -> bool {
        self.snippet == Snippet::of("copy", self.dtype) && self.inputs[0].dtype == self.dtype
    }

    /// Whether `input` lies in its slot as this map's result does in its own, element for element, under whatever shape.
    pub(super) fn lies_like(&self, input: &Operand) -> bool {
        input.dtype == self.dtype && input.count() == self.count && input.layout.offset == 0 && input.layout.is_dense()
    }
}

struct Fuser<'a> {
    slots: &'a [Slot],
    target: &'a Target,
    readers: Vec<usize>,
    /// Those of `readers` that are still to come.
    unread: Vec<usize>,
    fusion: Fusion,
    open: Vec<Vec<Map>>,
    tasks: Vec<Task>,
}

impl Fuser<'_> {
    fn add(&mut self, map: Map) {
        let fusion = self.fusion;
        // A view that reorders or repeats a value needs it stored first.
        let needs_stored = |made: &Map, input: &Operand| {
            input.slot() == Some(made.output) && (fusion == Fusion::Off || !made.lies_like(input))
        };
        let is_due = |maps: &[Map]| {
            (fusion == Fusion::WithinOps && maps[0].op_index != map.op_index)
                || maps.iter().any(|made| map.inputs.iter().any(|input| needs_stored(made, input)))
        };
        let due = self.open.iter().filter(|maps| is_due(maps)).flatten();
        if let Some(bytes) = due.map(|map| self.slots[map.output].size()).max() {
            self.close_pinning(bytes);
            self.close_where(is_due);
        }
        let feeds = |maps: &mut Vec<Map>| maps.iter().any(|made| map.read().any(|slot| slot == made.output));
        let mut feeders: Vec<_> = self.open.extract_if(.., feeds).collect();
        // While the merger would be too large, its largest part runs alone.
        feeders.sort_by_key(Vec::len);
        while !self.fits(feeders.iter().flatten().chain([&map])) {
            let Some(largest) = feeders.pop() else { break };
            self.close(largest);
        }
        map.read().for_each(|slot| self.unread[slot] -= 1);
        self.open.push(feeders.into_iter().flatten().chain([map]).collect());
        if self.open.len() > MAX_OPEN {
            let oldest = self.open.remove(0);
            self.close(oldest);
        }
    }

    fn group<'m>(&'m self, maps: impl Iterator<Item = &'m Map>) -> FusionGroup<'m> {
        FusionGroup::new(maps, |slot, reads_inside| self.readers[slot] > reads_inside, self.slots, self.target)
    }

    fn fits<'m>(&'m self, maps: impl Iterator<Item = &'m Map> + Clone) -> bool {
        maps.clone().count() == 1
            || (maps.clone().map(|map| map.snippet.weight()).sum::<usize>() <= MAX_WEIGHT && self.group(maps).fits())
    }

    /// Before other work takes `bytes`, closes the groups that would give some back.
    fn close_pinning(&mut self, bytes: u64) {
        let Fusion::AcrossOps { slack } = self.fusion else { return self.close_where(|_| true) };
        if bytes <= slack {
            return;
        }
        let (slots, unread) = (self.slots, &self.unread);
        let pins = |maps: &mut Vec<Map>| {
            let is_pinned = |&slot: &usize| {
                unread[slot] == 0 && slots[slot].is_mortal() && maps.iter().all(|map| map.output != slot)
            };
            let pinned: SmallVec<[_; 8]> = distinct(maps.iter().flat_map(Map::read).filter(is_pinned));
            let results = maps.iter().filter(|map| unread[map.output] > 0).map(|map| slots[map.output].size());
            pinned.iter().map(|&slot| slots[slot].size()).sum::<u64>() > results.sum::<u64>() + slack
        };
        let due: Vec<_> = self.open.extract_if(.., pins).collect();
        due.into_iter().for_each(|maps| self.close(maps));
    }

    fn close_where(&mut self, is_due: impl Fn(&[Map]) -> bool) {
        let due: Vec<_> = self.open.extract_if(.., |maps| is_due(maps)).collect();
        due.into_iter().for_each(|maps| self.close(maps));
    }

    fn close(&mut self, maps: Vec<Map>) {
        let group = self.group(maps.iter());
        let written: SmallVec<_> = group.written().collect();
        let (slots, overwrites) = (distinct(group.read().chain(written.clone())), group.overwrites().collect());
        drop(group);
        self.tasks.push(Task { work: Work::Group(maps), slots, written, overwrites });
    }
}
