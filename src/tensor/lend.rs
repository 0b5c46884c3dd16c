//! Parameters that lend their memory to an op on the CPU device, so that a cache or a large table is updated in place.

use std::sync::Arc;

use super::cpu::{arrays, compute};
use super::execute::{assemble_all, infer};
use super::{Autocast, Op, Parameter, Storage, Tensor, apply_shared};
use crate::cpu::Overwritten;
use crate::device::{Engine, Faults};
use crate::error::{Result, named};
use crate::layout::Layout;

/// Runs an op of a graph that [writes over](Op::writes_over) some of its inputs, which are values of `lenders` that are
/// about to be replaced.
pub(crate) fn execute_lending(op: &Arc<dyn Op>, inputs: Vec<Tensor>, lenders: Vec<&Parameter>) -> Result<Vec<Tensor>> {
    let (device, borrowed) = (inputs[0].device().clone(), Vec::from_iter(&inputs));
    let cpu = match device.engine() {
        Engine::Cpu(cpu) if !cpu.verifies && inputs.iter().all(|input| !input.is_empty()) => cpu,
        _ => return Autocast::during(None, || apply_shared(op, &borrowed)),
    };
    let (types, mut arrays) = named(op.name(), || Ok((infer(&**op, &borrowed)?, arrays(&borrowed, cpu)?)))?;
    let faults = Faults::join(inputs.iter().flat_map(|input| input.faults().iter()));
    let mut loans = Vec::from_iter(op.writes_over().zip(lenders).map(|(at, lender)| (at, inputs[at].id(), lender)));
    loans.retain(|&(input, ..)| matches!(inputs[input].storage(), Storage::Cpu(array) if array.is_compact()));
    drop(inputs);
    loans.sort_by_key(|(.., lender)| lender.id());
    loans.dedup_by_key(|(.., lender)| lender.id());
    let saved = named(op.name(), || {
        let places = op.overwritten(cpu, &arrays)?;
        loans.iter().map(|&(input, ..)| Overwritten::save(&arrays[input], &places, cpu)).collect::<Result<Vec<_>>>()
    })?;
    // Locked until their memory is back, so no thread finds them without it.
    let mut locked = Vec::from_iter(loans.iter().map(|&(input, id, lender)| (input, id, lender.lock())));
    let mut lent = Vec::new();
    for ((input, id, locked), saved) in locked.iter_mut().zip(saved) {
        if locked.value.id() == *id {
            lent.extend(locked.lend(saved).map(|value| (*input, value)));
        }
    }
    lent.iter_mut().for_each(|(_, value)| value.storage = Storage::Absent(Layout::dense(&value.ty.shape)));
    let results = named(op.name(), || compute(&**op, &mut arrays, &types, cpu));
    lent.into_iter().for_each(|(input, value)| value.storage = Storage::Cpu(arrays[input].clone()));
    Ok(assemble_all(types, results?, faults.iter(), &device))
}
