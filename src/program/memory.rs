//! The memory plan, by liveness analysis: slots whose lifetimes do not overlap share a buffer.

use smallvec::SmallVec;

use super::{Launch, Operand, Slot};

/// A finished program. Buffers are numbered: its inputs, then scratch, then results.
pub(crate) struct Lowered {
    /// The slots of their buffer ranges are now buffer numbers.
    pub launches: Vec<Launch>,
    /// The size of each buffer that a run allocates.
    pub buffers: Vec<u64>,
    /// The buffer of each result.
    pub results: Vec<usize>,
    /// `(launch, buffer)` where a buffer begins to hold a new slot.
    pub births: Vec<(usize, usize)>,
}

impl Lowered {
    pub(super) fn new(mut launches: Vec<Launch>, slots: &[Slot], is_result: &[bool], results: &[Operand]) -> Self {
        let mut last_use = vec![0; slots.len()];
        for (step, launch) in launches.iter().enumerate() {
            launch.ranges.iter().for_each(|range| last_use[range.slot] = step);
        }
        let mut homes = vec![None; slots.len()];
        let mut inputs = 0;
        for slot in (0..slots.len()).filter(|&slot| slots[slot].is_input) {
            homes[slot] = Some(inputs);
            inputs += 1;
        }

        let mut scratch = Scratch::default();
        let is_scratch = |slot: usize| !slots[slot].is_input && !is_result[slot];
        for (step, launch) in launches.iter().enumerate() {
            let mut ended = SmallVec::<[usize; 4]>::new();
            for slot in launch.ranges.iter().map(|range| range.slot).filter(|&slot| is_scratch(slot)) {
                let home = *homes[slot].get_or_insert_with(|| inputs + scratch.take(slots[slot].bytes)) - inputs;
                if last_use[slot] == step && !ended.contains(&home) {
                    ended.push(home);
                }
            }
            scratch.free.extend(ended);
        }

        // Results outlive the run, so they share nothing.
        let mut buffers = scratch.sizes;
        let mut home = |slot: usize| {
            *homes[slot].get_or_insert_with(|| {
                buffers.push(slots[slot].bytes);
                inputs + buffers.len() - 1
            })
        };
        let results = results.iter().filter_map(Operand::slot).map(&mut home).collect();
        let mut is_born: Vec<_> = slots.iter().map(|slot| slot.is_input).collect();
        let mut births = Vec::new();
        for (step, launch) in launches.iter_mut().enumerate() {
            for range in &mut launch.ranges {
                let was_born = std::mem::replace(&mut is_born[range.slot], true);
                range.slot = home(range.slot);
                births.extend((!was_born).then_some((step, range.slot)));
            }
        }
        Self { launches, buffers, results, births }
    }
}

#[derive(Default)]
struct Scratch {
    sizes: Vec<u64>,
    free: Vec<usize>,
}

impl Scratch {
    /// The smallest free buffer that is large enough, else the largest one, grown, else a new one. A far larger buffer
    /// is passed over, or each small value that lives long would pin one.
    fn take(&mut self, bytes: u64) -> usize {
        let misfit = |&at: &usize| (self.sizes[self.free[at]] < bytes, self.sizes[self.free[at]].abs_diff(bytes));
        let Some(best) =
            (0..self.free.len()).filter(|&at| self.sizes[self.free[at]] <= 4 * bytes.max(256)).min_by_key(misfit)
        else {
            self.sizes.push(bytes);
            return self.sizes.len() - 1;
        };
        let buffer = self.free.swap_remove(best);
        self.sizes[buffer] = self.sizes[buffer].max(bytes);
        buffer
    }
}
