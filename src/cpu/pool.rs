//! Memory by size class. A loop gets the same blocks again, still mapped and often still cached, where the system's
//! allocator would fault in fresh pages for each large tensor.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use crate::error::{Result, error};
use crate::sync::lock;

/// A cache line, so that no vector load straddles two.
const ALIGNMENT: usize = 64;
/// Far more blocks than a training step takes, so that a loop keeps those that it comes back to.
const TAKES_PER_LOOK: u64 = 1 << 18;

#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryUse {
    pub allocations: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub reserved_bytes: u64,
}

pub(super) struct MemoryPool {
    shelves: Mutex<Shelves>,
    poisons: bool,
}

#[derive(Default)]
struct Shelves {
    /// By size, each with the count of `takes` at its return. The last is the warmest.
    idle: FxHashMap<usize, Vec<(Vec<u64>, u64)>>,
    takes: u64,
    usage: MemoryUse,
}

impl Shelves {
    /// Frees the blocks that were returned before so many takes.
    fn free_before(&mut self, takes: u64) {
        for (size, blocks) in &mut self.idle {
            let stale = blocks.partition_point(|&(_, returned)| returned < takes);
            self.usage.reserved_bytes -= (blocks.drain(..stale).len() * size) as u64;
        }
    }

    fn take(&mut self, size: usize) -> Option<Vec<u64>> {
        self.takes += 1;
        if self.takes.is_multiple_of(TAKES_PER_LOOK) {
            self.free_before(self.takes - TAKES_PER_LOOK);
        }
        let idle = self.idle.get_mut(&size).and_then(Vec::pop);
        let words = idle.map(|(words, _)| words).or_else(|| self.allocate(size))?;
        self.usage.live_bytes += size as u64;
        self.usage.peak_bytes = self.usage.peak_bytes.max(self.usage.live_bytes);
        Some(words)
    }

    fn allocate(&mut self, size: usize) -> Option<Vec<u64>> {
        // Changing shapes leave blocks of every class behind.
        if self.usage.reserved_bytes > 2 * self.usage.peak_bytes {
            self.free_before(u64::MAX);
        }
        let fresh = || bytemuck::allocation::try_zeroed_vec((size + ALIGNMENT) / 8).ok();
        let words = fresh().or_else(|| {
            self.free_before(u64::MAX);
            fresh()
        })?;
        self.usage.allocations += 1;
        self.usage.reserved_bytes += size as u64;
        Some(words)
    }
}

impl MemoryPool {
    pub fn new(poisons: bool) -> Self {
        Self { shelves: Mutex::default(), poisons }
    }

    pub fn usage(&self) -> MemoryUse {
        lock(&self.shelves).usage
    }

    pub fn trim(&self) {
        lock(&self.shelves).free_before(u64::MAX);
    }

    pub fn take<T: Pod>(self: &Arc<Self>, count: usize) -> Result<Scratch<T>> {
        let bytes = count.saturating_mul(size_of::<T>());
        // Eight classes to each doubling.
        let step = (1 << bytes.max(1).ilog2().saturating_sub(3)).max(ALIGNMENT);
        let size = (bytes <= isize::MAX as usize).then(|| bytes.next_multiple_of(step));
        let words = size.and_then(|size| lock(&self.shelves).take(size));
        let mut words = words.ok_or_else(|| error!(OutOfMemory, "no room on the host for {bytes} bytes"))?;
        if self.poisons {
            // A NaN in each float dtype.
            words.fill(0x7ff9_7fc1_7fc1_7fc1);
        }
        let start = words.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Ok(Scratch(Memory { words, start, bytes, pool: self.clone() }, PhantomData))
    }
}

/// Aligned bytes, which go back to their pool when they are dropped.
pub(super) struct Memory {
    words: Vec<u64>,
    start: usize,
    bytes: usize,
    pool: Arc<MemoryPool>,
}

impl Memory {
    pub fn elements<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&bytemuck::cast_slice::<_, u8>(&self.words)[self.start..][..self.bytes])
    }

    pub fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.words)[self.start..][..self.bytes])
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let (size, mut shelves) = (8 * self.words.len() - ALIGNMENT, lock(&self.pool.shelves));
        let returned = (std::mem::take(&mut self.words), shelves.takes);
        shelves.idle.entry(size).or_default().push(returned);
        shelves.usage.live_bytes -= size as u64;
    }
}

/// Memory that is being written.
pub(crate) struct Scratch<T>(pub(super) Memory, PhantomData<T>);

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.elements()
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.elements_mut()
    }
}
