//! What the two recursions share.

use crate::error::Result;
use crate::program::{Kernel, LOOP_BUDGET, Program};
use crate::tensor::Tensor;
use crate::wgsl::source;

pub(super) const NAME: &str = "ctc_loss";

/// A node is entered from its own state, or from one or two before.
pub(super) const MOVES: usize = 3;

/// The steps of one pass. Each waits for the last, so they are kept few enough for any watchdog.
const PASS_STEPS: usize = LOOP_BUDGET / 8;

/// About what a node costs, with its barrier.
const NODE_WORK: u64 = 256;

/// Nodes `[sequences, steps, states]`, whose shares are `[sequences, MOVES, steps, states]`.
#[derive(Clone, Copy)]
pub(super) struct Lattice {
    pub sequences: usize,
    pub steps: usize,
    pub states: usize,
}

impl Lattice {
    pub fn of_shares(shape: &[usize]) -> Self {
        Self { sequences: shape[0], steps: shape[2], states: shape[3] }
    }

    pub fn node(self, sequence: usize, step: usize, state: usize) -> usize {
        (sequence * self.steps + step) * self.states + state
    }

    /// Where the share lies of the move into a node from `distance` states before.
    pub fn share(self, sequence: usize, distance: usize, step: usize, state: usize) -> usize {
        self.node(sequence * MOVES + distance, step, state)
    }

    fn lanes(program: &Program) -> usize {
        program.target.tiles.tuning().line_lanes
    }

    pub fn tiles(self, program: &Program) -> usize {
        self.states.div_ceil(Self::lanes(program))
    }

    /// Launches the passes of a recursion, each with the operands that `bind` adds.
    pub fn sweep(self, program: &mut Program, function: &'static str, bind: &dyn Fn(Kernel) -> Kernel) -> Result<()> {
        let lanes = Self::lanes(program);
        for tile in (0..self.tiles(program)).filter(|_| self.sequences > 0) {
            for begin in (0..self.steps).step_by(PASS_STEPS) {
                let end = self.steps.min(begin + PASS_STEPS);
                let kernel = Kernel::groups(source!("ctc/lattice.wgsl"), function, self.sequences, lanes)
                    .param("sequences", self.sequences)
                    .param("steps", self.steps)
                    .param("states", self.states)
                    .param("tile", tile)
                    .param("begin", begin)
                    .param("end", end)
                    .work(NODE_WORK * self.sequences as u64 * (lanes * (end - begin)) as u64);
                program.launch(bind(kernel))?;
            }
        }
        Ok(())
    }
}

/// For each node, what `nodes` has where its move over `distance` states comes from, or zero.
pub(super) fn at_sources(nodes: &Tensor, distance: usize) -> Result<Tensor> {
    let [steps, states] = [1, 2].map(|axis| nodes.shape()[axis]);
    nodes.pad([[0, 0], [1, 0], [distance, 0]], 0)?.narrow(..steps, 1)?.narrow(..states, 2)
}

/// The adjoint of [`at_sources`].
pub(super) fn at_targets(nodes: &Tensor, distance: usize) -> Result<Tensor> {
    nodes.pad([[0, 0], [0, 1], [0, distance]], 0)?.narrow(1.., 1)?.narrow(distance.., 2)
}

/// `0..count` as `i32`.
pub(super) fn counting(count: usize, beside: &Tensor) -> Result<Tensor> {
    Tensor::arange(0, i32::try_from(count).unwrap_or(i32::MAX), 1, beside.device())
}
