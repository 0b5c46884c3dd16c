//! Launches in which a team of lanes owns each line, as `shaders/factor/team.wgsl` seats them.

use crate::program::{Kernel, LOOP_BUDGET, Target, Tiles};
use crate::wgsl::{Divisor, Source, source};

pub(super) const TEAM: Source = source!("factor/team.wgsl");

/// The longest side of a matrix. The widest team then makes five passes over a line within Mesa's cap on loops.
pub(super) const LONGEST_SIDE: usize = 1 << 21;

/// What visiting an element counts for in [`Target::submit_work`]: a few loads, and no reuse.
pub(super) const VISIT_WORK: usize = 64;
/// What an iteration of one lane counts for, since it waits for memory however few lanes are busy.
const WAIT_WORK: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Teams {
    batch: usize,
    lines: usize,
    length: usize,
    members: usize,
}

impl Teams {
    /// For `[batch, lines, length]`, of which a kernel would like to visit each element `passes` times. Lines are
    /// `abreast` if they, and not their elements, are neighbours in memory.
    pub fn new(target: &Target, [batch, lines, length]: [usize; 3], passes: usize, abreast: bool) -> Self {
        let fits = |members: usize| length.div_ceil(members) * passes <= LOOP_BUDGET;
        // Barriers cost a software adapter more than idle lanes do.
        let members = match length <= 32 || target.tiles == Tiles::Software {
            true if fits(1) => 1,
            _ if (length <= 512 || abreast) && fits(32) => 32,
            _ => 256,
        };
        Self { batch, lines, length, members }
    }

    /// How many passes fit in one launch.
    pub fn most_passes(self) -> usize {
        LOOP_BUDGET / self.length.div_ceil(self.members).max(1)
    }

    pub fn kernel(self, source: Source, function: &'static str, passes: usize) -> Kernel {
        let lanes = if self.members == 1 { 64 } else { 256 };
        let (all_lines, per_group) = (self.batch * self.lines, lanes / self.members);
        let visits = (all_lines as u64 * self.length as u64).saturating_mul((passes * VISIT_WORK) as u64);
        let waits = (self.length.div_ceil(self.members) * passes) as u64 * WAIT_WORK as u64;
        Kernel::groups(source, function, all_lines.div_ceil(per_group), lanes)
            .include(TEAM)
            .include(source!("factor/scale.wgsl"))
            .constant("LINES", per_group)
            .param("all_lines", all_lines)
            .param("lines", Divisor(self.lines))
            .work(visits.max(waits))
    }
}
