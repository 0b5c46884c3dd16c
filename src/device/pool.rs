//! Buffers, pooled by size class.
//!
//! A buffer is idle as soon as its last tensor is dropped, even while dispatches that use it are still queued: its
//! next use is queued behind them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::Tally;
use super::scope::Raw;
use crate::error::Result;
use crate::sync::{lock, next_id};

/// The pool may always hold this much.
const ALWAYS_KEPT: u64 = 256 << 20;
/// It may hold twice the most that was ever live, but never this much more. Metal reports no failure when memory is
/// full, and pages instead, so the pool cannot wait for one.
const MOST_SLACK: u64 = 512 << 20;

/// A wgpu buffer.
pub(super) struct Allocation {
    pub raw: wgpu::Buffer,
    pub id: u64,
    pub size: u64,
    /// The last submission with a command that uses it.
    pub submission: AtomicU64,
}

impl Allocation {
    pub fn new(raw: wgpu::Buffer, size: u64) -> Arc<Self> {
        Arc::new(Self { raw, id: next_id(), size, submission: AtomicU64::new(0) })
    }
}

/// An allocation in use, which returns to the pool when dropped.
pub(crate) struct Buffer {
    pub(super) allocation: Arc<Allocation>,
    /// The bytes that were asked for.
    pub bytes: u64,
    /// Set once an application holds the wgpu buffer too, which must then never be used again.
    pub(super) is_shared: AtomicBool,
    /// What it adds to the counters.
    counted: u64,
    pool: Arc<Pool>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let (Allocation { id, size, .. }, pool) = (&*self.allocation, &self.pool);
        pool.tally.live_bytes.subtract(self.counted);
        if self.is_shared.load(Ordering::Relaxed) {
            pool.tally.reserved_bytes.subtract(self.counted);
            lock(&pool.retired).push(self.allocation.clone());
        } else {
            lock(&pool.idle).insert((*size, *id), (self.allocation.clone(), next_id()));
        }
    }
}

/// By size and id, each with the time it became idle.
type Idle = BTreeMap<(u64, u64), (Arc<Allocation>, u64)>;

pub(super) struct Pool {
    idle: Mutex<Idle>,
    /// Shared allocations that no tensor uses any more, though cached bind groups may.
    retired: Mutex<Vec<Arc<Allocation>>>,
    largest: u64,
    tally: Arc<Tally>,
}

impl Pool {
    pub fn new(largest: u64, tally: Arc<Tally>) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), retired: Mutex::default(), largest, tally })
    }

    /// Four classes to each doubling, so that at most a fifth of a buffer is wasted.
    pub fn size_class(&self, bytes: u64) -> u64 {
        let step = (bytes.next_power_of_two() / 8).max(256);
        bytes.max(1).next_multiple_of(step).min(self.largest)
    }

    /// The oldest allocation of the class. A repeated sequence of requests then settles on the same allocations, and so
    /// finds its bind groups cached.
    pub fn reuse(self: &Arc<Self>, bytes: u64) -> Option<Buffer> {
        let size = self.size_class(bytes);
        let mut idle = lock(&self.idle);
        let key = *idle.range((size, 0)..=(size, u64::MAX)).next()?.0;
        idle.remove(&key).map(|(allocation, _)| self.lend(allocation, bytes))
    }

    pub fn create(self: &Arc<Self>, raw: &Raw, bytes: u64) -> Result<Buffer> {
        use wgpu::BufferUsages as Usage;
        let size = self.size_class(bytes);
        let raw = raw.buffer(size, Usage::STORAGE | Usage::VERTEX | Usage::COPY_SRC | Usage::COPY_DST)?;
        self.tally.allocations.add(1);
        self.tally.reserved_bytes.add(size);
        Ok(self.lend(Allocation::new(raw, size), bytes))
    }

    fn lend(self: &Arc<Self>, allocation: Arc<Allocation>, bytes: u64) -> Buffer {
        self.tally.live_bytes.add(allocation.size);
        self.tally.peak_bytes.raise_to(self.tally.live_bytes.get());
        Buffer { counted: allocation.size, allocation, bytes, is_shared: false.into(), pool: self.clone() }
    }

    /// The first `size` bytes of an application's buffer.
    pub fn adopt(self: &Arc<Self>, raw: wgpu::Buffer, size: u64, bytes: u64) -> Buffer {
        Buffer { allocation: Allocation::new(raw, size), bytes, is_shared: true.into(), counted: 0, pool: self.clone() }
    }

    /// Drops the shared allocations that are out of use, and returns their ids.
    pub fn drop_retired(&self) -> Vec<u64> {
        lock(&self.retired).drain(..).map(|allocation| allocation.id).collect()
    }

    /// How many bytes the pool may hold.
    pub fn cap(&self) -> u64 {
        let peak = self.tally.peak_bytes.get();
        ALWAYS_KEPT.max(peak + peak.min(MOST_SLACK))
    }

    /// What the pool holds beyond the least that it may, in allocations that have been idle since before `time`.
    pub fn stale_bytes(&self, time: u64) -> u64 {
        let stale =
            lock(&self.idle).values().filter(|(_, since)| *since < time).map(|(allocation, _)| allocation.size).sum();
        self.tally.reserved_bytes.get().saturating_sub(ALWAYS_KEPT).min(stale)
    }

    /// Drops the allocations that have been idle longest until at most `bytes` are reserved. Returns their ids.
    pub fn shrink_to(&self, bytes: u64) -> Vec<u64> {
        let is_over = || self.tally.reserved_bytes.get() > bytes;
        if !is_over() {
            return Vec::new();
        }
        let mut idle = lock(&self.idle);
        let mut by_age: Vec<_> = idle.iter().map(|(&key, &(_, since))| (since, key)).collect();
        by_age.sort_unstable();
        let dropped = by_age.into_iter().take_while(|_| is_over()).map(|(_, (size, id))| {
            idle.remove(&(size, id));
            self.tally.reserved_bytes.subtract(size);
            id
        });
        dropped.collect()
    }
}
