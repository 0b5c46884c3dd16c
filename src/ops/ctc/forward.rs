//! The forward algorithm.

use super::lattice::{Lattice, MOVES, NAME, at_targets, counting};
use super::propagate::Propagate;
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall, try_repeat};
use crate::layout::{KeepAxes, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// Takes the `f32` log-probabilities `[sequences, frames, states]`, each state's class, and each sequence's number of
/// frames and final state. Gives the log-likelihoods, and the shares of a lattice with one more step than there are
/// frames: the step after a sequence's last frame emits nothing, and joins its last label and its last blank.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CtcForward;

impl Op for CtcForward {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [sequences, frames, states] = [0, 1, 2].map(|axis| inputs[0].shape[axis]);
        Ok(vec![inputs[0].with_shape([sequences]), inputs[0].with_shape([sequences, MOVES, frames + 1, states])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (likelihoods, shares) = (program.allocate(&outputs[0])?, program.allocate(&outputs[1])?);
        let lattice @ Lattice { sequences, steps, states } = Lattice::of_shares(shares.shape());
        // The states' values and the tiles' edges share a buffer, as the downlevel limits leave room for three outputs.
        let edges = 2 * steps * (lattice.tiles(program) - 1);
        let carried = program.allocate(&TensorType::new(DType::F32, [sequences, states + edges, 2]))?;
        lattice.sweep(program, "ctc_forward", &|kernel| {
            kernel
                .input("emissions", &inputs[0])
                .input("classes", &inputs[1].bits())
                .input("frames", &inputs[2].bits())
                .input("finals", &inputs[3].bits())
                .output("carried", &carried)
                .output("shares", &shares)
                .output("likelihoods", &likelihoods)
        })?;
        Ok(vec![likelihoods, shares])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let [emissions, classes, frames, finals] = [0, 1, 2, 3].map(|input| &call.inputs[input]);
        let (mut likelihoods, mut shares) = (HostArray::zeros(&call.outputs[0])?, HostArray::zeros(&call.outputs[1])?);
        let lattice @ Lattice { sequences, steps, states } = Lattice::of_shares(shares.shape());
        for sequence in 0..sequences {
            let (class, frames) = (|state| classes.bits(sequence * states + state), frames.bits(sequence) as usize);
            let mut alphas = try_repeat(f64::NEG_INFINITY, states as u64)?;
            alphas[0] = 0.0;
            // From the last state down, so that those before it still have the last step's values.
            for (step, state) in (0..=frames).flat_map(|step| (0..states).rev().map(move |state| (step, state))) {
                let moves = if state >= 2 && class(state) != class(state - 2) { MOVES } else { state.min(1) + 1 };
                let sources = || (0..moves).map(|distance| alphas[state - distance]);
                let peak = sources().fold(f64::MIN, f64::max);
                let total: f64 = sources().map(|alpha| (alpha - peak).exp()).sum();
                for (distance, alpha) in sources().enumerate().filter(|_| total != 0.0) {
                    shares.set(lattice.share(sequence, distance, step, state), (alpha - peak).exp() / total)?;
                }
                let at = (sequence * (steps - 1) + step) * states + state;
                alphas[state] = peak + total.ln() + if step < frames { emissions.get(at).float() } else { 0.0 };
            }
            likelihoods.set(sequence, alphas[finals.bits(sequence) as usize])?;
        }
        Ok(vec![likelihoods, shares])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let shares = &call.outputs[1];
        let Lattice { sequences, steps, states } = Lattice::of_shares(shares.shape());
        let each = |values: &Tensor| values.reshape([sequences, 1, 1]);
        let (frames, step) = (each(&call.inputs[2])?, counting(steps, shares)?.unsqueeze(1)?);
        // The gradients of the nodes' log-probabilities, before any has passed to another.
        let mut seeds = Vec::new();
        if let Some(grad) = &call.grads[0] {
            let finals = counting(states, shares)?.eq(each(&call.inputs[3]))?.select(each(grad), 0)?;
            seeds.push(step.eq(&frames)?.select(finals, 0)?);
        }
        if let Some(grad) = &call.grads[1] {
            // A node's shares are a softmax of its sources.
            let by_source = (shares * (grad - (shares * grad)?.sum(KeepAxes(1))))?;
            for distance in 0..MOVES {
                seeds.push(at_targets(&by_source.at(distance as isize, 1)?, distance)?);
            }
        }
        let seeds = if seeds.len() == 1 { seeds.swap_remove(0) } else { Tensor::add_n(&seeds)? };
        let by_node = apply(Propagate { is_adjoint: true }, &[shares, &seeds])?;
        call.each(|_| step.narrow(..steps - 1, 0)?.lt(&frames)?.select(by_node.narrow(..steps - 1, 1), 0))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(2 | 3) | Saved::Output(1))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}
