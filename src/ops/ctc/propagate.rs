//! The linear recursion over a lattice's shares.

use super::lattice::{Lattice, MOVES, NAME, at_sources};
use crate::error::Result;
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// From shares and a seed for each node to the nodes' totals. Each move carries its share of its source's total to its
/// target or, in the adjoint, that of its target's total to its source.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Propagate {
    pub is_adjoint: bool,
}

impl Op for Propagate {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[1].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (shares, flow) = (&inputs[0], program.copy(&inputs[1])?);
        Lattice::of_shares(shares.shape()).sweep(program, "ctc_propagate", &|kernel| {
            kernel.param("is_adjoint", u32::from(self.is_adjoint)).input("shares", shares).output("flow", &flow)
        })?;
        Ok(vec![flow])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (shares, seeds) = (&call.inputs[0], &call.inputs[1]);
        let lattice = Lattice::of_shares(shares.shape());
        let mut totals = try_collect((0..seeds.count()).map(|node| seeds.get(node).float()))?;
        for sequence in 0..lattice.sequences {
            for turn in 1..lattice.steps {
                let step = if self.is_adjoint { lattice.steps - turn } else { turn };
                for (distance, state) in (0..MOVES).flat_map(|by| (by..lattice.states).map(move |state| (by, state))) {
                    let source = lattice.node(sequence, step - 1, state - distance);
                    let target = lattice.node(sequence, step, state);
                    let (to, from) = if self.is_adjoint { (source, target) } else { (target, source) };
                    totals[to] += shares.get(lattice.share(sequence, distance, step, state)).float() * totals[from];
                }
            }
        }
        Ok(vec![HostArray::from_fn(&call.outputs[0], |node| totals[node])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (totals, back) = (&call.outputs[0], Self { is_adjoint: !self.is_adjoint });
        let by_seeds = apply(back, &[&call.inputs[0], call.grad()?])?;
        let (sources, targets) = if self.is_adjoint { (&by_seeds, totals) } else { (totals, &by_seeds) };
        let by_move = |distance| at_sources(sources, distance)? * targets;
        call.each(|input| match input {
            0 => Tensor::stack(&(0..MOVES).map(by_move).collect::<Result<Vec<_>>>()?, 1),
            _ => Ok(by_seeds.clone()),
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        value == Saved::Input(0) || (value == Saved::Output(0) && wanted[0])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}
