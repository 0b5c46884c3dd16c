//! An undo log for writes in place.

use std::ops::Range;

use super::{Cpu, CpuArray, Scratch};
use crate::error::Result;

/// The bytes that some places of an array held.
pub(crate) struct Overwritten {
    places: Vec<Range<usize>>,
    bytes: Scratch<u8>,
}

impl Overwritten {
    /// Of these `elements` of a compact array.
    pub fn save(array: &CpuArray, elements: &[Range<usize>], cpu: &Cpu) -> Result<Self> {
        let size = array.dtype.size();
        let places = Vec::from_iter(elements.iter().map(|place| place.start * size..place.end * size));
        let (mut bytes, mut at) = (cpu.scratch(places.iter().map(Range::len).sum())?, 0);
        for place in &places {
            bytes[at..][..place.len()].copy_from_slice(&array.memory()[place.clone()]);
            at += place.len();
        }
        Ok(Self { places, bytes })
    }

    /// Puts them back, into a copy if anything else holds the memory.
    pub fn restore(&self, array: &mut CpuArray, cpu: &Cpu) -> Result<()> {
        *array = cpu.written(array, |memory| {
            let mut at = 0;
            for place in &self.places {
                memory[place.clone()].copy_from_slice(&self.bytes[at..][..place.len()]);
                at += place.len();
            }
        })?;
        Ok(())
    }
}
