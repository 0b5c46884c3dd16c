//! Parameters that lend their memory to an op on the CPU device, so that a cache or a large table is updated in place.

use std::ops::Range;
use std::sync::Arc;

use super::cpu::{arrays, compute};
use super::execute::{assemble_all, infer};
use super::{Autocast, Op, Parameter, Storage, Tensor, apply_shared};
use crate::cpu::{Cpu, CpuArray, Scratch};
use crate::device::{Engine, Faults};
use crate::error::{Result, named};
use crate::layout::Layout;

/// An undo log of the bytes that an op wrote over. When it is dropped they are put back, unless the parameter has been
/// assigned since, so a step that fails loses nothing.
pub(crate) struct Overwritten {
    lender: Parameter,
    /// The id of the value that was lent.
    value: u64,
    places: Vec<Range<usize>>,
    bytes: Scratch<u8>,
}

impl Overwritten {
    fn save(lender: &Parameter, value: u64, array: &CpuArray, elements: &[Range<usize>], cpu: &Cpu) -> Result<Self> {
        let size = array.dtype.size();
        let places = Vec::from_iter(elements.iter().map(|place| place.start * size..place.end * size));
        let (mut bytes, mut at) = (cpu.scratch(places.iter().map(Range::len).sum())?, 0);
        for place in &places {
            bytes[at..][..place.len()].copy_from_slice(&array.memory()[place.clone()]);
            at += place.len();
        }
        Ok(Self { lender: lender.clone(), value, places, bytes })
    }

    fn restore(&self, memory: &mut [u8]) {
        self.places.iter().fold(&self.bytes[..], |bytes, place| {
            memory[place.clone()].copy_from_slice(&bytes[..place.len()]);
            &bytes[place.len()..]
        });
    }
}

impl Drop for Overwritten {
    fn drop(&mut self) {
        let mut locked = self.lender.lock();
        if locked.value.id() != self.value {
            return;
        }
        let value = Arc::make_mut(&mut locked.value.0);
        if let (Storage::Cpu(array), Engine::Cpu(cpu)) = (&mut value.storage, value.device.engine()) {
            match cpu.written(array, |memory| self.restore(memory)) {
                Ok(restored) => *array = restored,
                Err(error) => log::error!("a failed step could not be undone: {error}"),
            }
        }
    }
}

/// Runs an op of a graph that [writes over](Op::writes_over) some of its inputs, which are values of `lenders` that are
/// about to be replaced.
pub(crate) fn execute_lending(
    op: &Arc<dyn Op>,
    inputs: Vec<Tensor>,
    lenders: Vec<&Parameter>,
    undo: &mut Vec<Overwritten>,
) -> Result<Vec<Tensor>> {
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
    named(op.name(), || {
        let places = op.overwritten(cpu, &arrays)?;
        let save = |&(input, id, lender): &(usize, _, _)| Overwritten::save(lender, id, &arrays[input], &places, cpu);
        loans.iter().try_for_each(|loan| save(loan).map(|saved| undo.push(saved)))
    })?;
    // Locked until their memory is back, so no thread finds them without it.
    let mut locked = Vec::from_iter(loans.iter().map(|&(input, id, lender)| (input, id, lender.lock())));
    let unchanged = locked.iter_mut().filter(|(_, id, locked)| locked.value.id() == *id);
    let unshared = unchanged.filter_map(|(input, _, locked)| Some((*input, Arc::get_mut(&mut locked.value.0)?)));
    let mut lent = Vec::from_iter(unshared);
    lent.iter_mut().for_each(|(_, value)| value.storage = Storage::Absent(Layout::dense(&value.ty.shape)));
    let results = named(op.name(), || compute(&**op, &mut arrays, &types, cpu));
    lent.into_iter().for_each(|(input, value)| value.storage = Storage::Cpu(arrays[input].clone()));
    Ok(assemble_all(types, results?, faults.iter(), &device))
}
