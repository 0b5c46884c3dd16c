//! Dead code elimination and elementwise fusion: drops dead steps, and gathers maps into fusion groups.
//!
//! A group stays open, and may grow, until a step outside it needs one of its values. Open groups never depend on
//! each other, so any of them can merge, and closing them on demand gives a valid order.

use super::group::FusionGroup;
use super::{Launch, Map, Operand, Slot, Step, Target};
use crate::error::Result;

/// The greatest weight of a group's calls. Drivers inline each four times, and compile slowly beyond this.
const MAX_WEIGHT: usize = 64;
/// Each step looks at every open group, so without a bound a long program would take quadratic time.
const MAX_OPEN: usize = 128;

pub(super) fn fuse(
    steps: Vec<Step>,
    slots: &[Slot],
    is_result: &[bool],
    target: &Target,
    merge: bool,
) -> Result<Vec<Launch>> {
    let (steps, readers) = prune(steps, is_result);
    let mut fuser = Fuser { slots, target, readers, merge, open: Vec::new(), launches: Vec::new() };
    for step in steps {
        match step {
            Step::Map(map) => fuser.add(map)?,
            Step::Launch(launch) => {
                let must_precede = |maps: &[Map]| {
                    launch.ranges.iter().any(|range| maps.iter().any(|map| map.output == range.slot))
                        || launch.written().any(|slot| maps.iter().any(|map| map.read().any(|read| read == slot)))
                };
                fuser.close_where(must_precede)?;
                fuser.launches.push(launch);
            }
        }
    }
    fuser.close_where(|_| true)?;
    Ok(fuser.launches)
}

/// The steps that lead to a result or check indices, and how often each slot is used, a result counting as a use.
fn prune(mut steps: Vec<Step>, is_result: &[bool]) -> (Vec<Step>, Vec<usize>) {
    let mut readers: Vec<_> = is_result.iter().map(|&result| usize::from(result)).collect();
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

    /// Whether `input` is this map's result, element for element, under whatever shape.
    fn is_result(&self, input: &Operand) -> bool {
        input.dtype == self.dtype && input.count() == self.count && input.layout.offset == 0 && input.layout.is_dense()
    }
}

struct Fuser<'a> {
    slots: &'a [Slot],
    target: &'a Target,
    readers: Vec<usize>,
    merge: bool,
    open: Vec<Vec<Map>>,
    launches: Vec<Launch>,
}

impl Fuser<'_> {
    fn add(&mut self, map: Map) -> Result<()> {
        // A view that reorders or repeats a value needs it stored first.
        let merge = self.merge;
        self.close_where(|maps| {
            let is_needed_stored =
                |made: &Map, input: &Operand| input.slot() == Some(made.output) && !(merge && made.is_result(input));
            maps.iter().any(|made| map.inputs.iter().any(|input| is_needed_stored(made, input)))
        })?;
        let feeds = |maps: &mut Vec<Map>| maps.iter().any(|made| map.read().any(|slot| slot == made.output));
        let mut feeders: Vec<_> = self.open.extract_if(.., feeds).collect();
        // While the merger would be too large, its largest part runs alone.
        feeders.sort_by_key(Vec::len);
        while !self.fits(feeders.iter().flatten().chain([&map])) {
            let Some(largest) = feeders.pop() else { break };
            self.close(&largest)?;
        }
        self.open.push(feeders.into_iter().flatten().chain([map]).collect());
        let oldest = (self.open.len() > MAX_OPEN).then(|| self.open.remove(0));
        oldest.map_or(Ok(()), |oldest| self.close(&oldest))
    }

    fn fits<'m>(&'m self, maps: impl Iterator<Item = &'m Map> + Clone) -> bool {
        maps.clone().count() == 1
            || (maps.clone().map(|map| map.snippet.weight()).sum::<usize>() <= MAX_WEIGHT
                && FusionGroup::new(maps, &self.readers, self.slots, self.target).fits())
    }

    fn close_where(&mut self, is_due: impl Fn(&[Map]) -> bool) -> Result<()> {
        let due: Vec<_> = self.open.extract_if(.., |maps| is_due(maps)).collect();
        due.iter().try_for_each(|maps| self.close(maps))
    }

    fn close(&mut self, maps: &[Map]) -> Result<()> {
        FusionGroup::new(maps.iter(), &self.readers, self.slots, self.target).launch(&mut self.launches)
    }
}
