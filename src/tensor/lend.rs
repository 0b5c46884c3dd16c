//! Parameters that lend their memory to an op on the CPU device, so that a cache grows in place.

use std::sync::Arc;

use super::cpu::{arrays, compute};
use super::execute::{assemble_all, infer};
use super::{Autocast, Op, Parameter, Storage, Tensor, apply_shared};
use crate::device::{Engine, Faults};
use crate::error::{Result, named};
use crate::layout::Layout;

/// Runs an op of a graph that [appends to](Op::appends_to) its first inputs, which are values of `lenders` that are
/// about to be replaced.
pub(crate) fn execute_lending(op: &Arc<dyn Op>, inputs: Vec<Tensor>, lenders: Vec<&Parameter>) -> Result<Vec<Tensor>> {
    let (device, borrowed) = (inputs[0].device().clone(), Vec::from_iter(&inputs));
    let cpu = match device.engine() {
        Engine::Cpu(cpu) if !cpu.verifies => cpu,
        _ => return Autocast::during(None, || apply_shared(op, &borrowed)),
    };
    let (types, mut arrays) = named(op.name(), || Ok((infer(&**op, &borrowed)?, arrays(&borrowed, cpu)?)))?;
    let faults = Faults::join(inputs.iter().flat_map(|input| input.faults().iter()));
    let mut loans = Vec::from_iter(lenders.into_iter().zip(inputs.into_iter().map(|value| value.id())).enumerate());
    loans.sort_by_key(|(_, (lender, _))| lender.id());
    loans.dedup_by_key(|(_, (lender, _))| lender.id());
    // Locked until their memory is back, so no thread finds them without it.
    let mut locked = Vec::from_iter(loans.iter().map(|&(input, (lender, id))| (input, id, lender.lock())));
    let unchanged = locked.iter_mut().filter(|(_, id, locked)| locked.value.id() == *id);
    let unshared = unchanged.filter_map(|(input, _, locked)| Some((*input, Arc::get_mut(&mut locked.value.0)?)));
    let mut lent = Vec::from_iter(unshared);
    lent.iter_mut().for_each(|(_, value)| value.storage = Storage::Absent(Layout::dense(&value.ty.shape)));
    let results = named(op.name(), || compute(&**op, &mut arrays, &types, cpu));
    lent.into_iter().for_each(|(input, value)| value.storage = Storage::Cpu(arrays[input].clone()));
    Ok(assemble_all(types, results?, faults.iter(), &device))
}
