//! Buffers, pooled by size class.
//!
//! A buffer is idle as soon as its last tensor is dropped, even while dispatches that use it are still queued: its
//! next use is queued behind them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use std::sync::{Arc, Mutex, Weak};

use super::Tally;
use super::ledger::{Entry, Holder, Label, Ledger, LiveTensor, describe};
use super::scope::Raw;
use crate::error::Result;
use crate::program::Fit;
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
    /// Whether the pool has let go of it.
    pub is_dropped: AtomicBool,
}

impl Allocation {
    pub fn new(raw: wgpu::Buffer, size: u64) -> Arc<Self> {
        Arc::new(Self { raw, id: next_id(), size, submission: AtomicU64::new(0), is_dropped: false.into() })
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
    /// Its key in the ledger.
    birth: AtomicU64,
    /// Its entry, while another `Buffer` owns the allocation in its place.
    surrendered: Mutex<Option<Entry>>,
    pool: Arc<Pool>,
}

impl Buffer {
    /// Whether nobody else can see its contents, and it has room for any tensor of its size class.
    pub fn can_be_donated(self: &Arc<Self>) -> bool {
        let is_alone = Arc::strong_count(self) == 1;
        // Pairs with the drop of the last other owner, which may just have shared it.
        fence(Ordering::Acquire);
        let has_room = self.allocation.size >= Fit::Class.size(self.bytes).min(self.pool.largest);
        is_alone && has_room && !self.is_shared.load(Ordering::Relaxed)
    }

    /// Notes the parameter that holds it, or that none does.
    pub fn set_holder(&self, holder: Option<Weak<dyn Holder>>) {
        self.amend(|entry| entry.holder = holder);
    }

    /// The same memory, for another tensor of its size class.
    pub(super) fn relabel(mut self, label: &Label) -> Self {
        self.bytes = label.ty.bytes();
        self.amend(|entry| entry.label = label.clone());
        self
    }

    fn amend(&self, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = lock(&self.pool.ledger).live.get_mut(&self.birth.load(Ordering::Relaxed)) {
            change(entry);
        }
    }

    /// Hands the allocation to a new owner. This one is then only to be dropped, or to [reclaim](Self::reclaim) it.
    pub(super) fn surrender(&self) -> Self {
        let birth = self.birth.swap(0, Ordering::Relaxed);
        *lock(&self.surrendered) = lock(&self.pool.ledger).live.get(&birth).cloned();
        self.pool.buffer(self.allocation.clone(), self.bytes, birth)
    }

    pub(super) fn is_surrendered(&self) -> bool {
        lock(&self.surrendered).is_some()
    }

    /// Undoes a surrender, once the new owner has been dropped and before anything has been written.
    pub(super) fn reclaim(&self) {
        let Some(entry) = lock(&self.surrendered).take() else { return };
        let Allocation { id, size, is_dropped, .. } = &*self.allocation;
        lock(&self.pool.idle).remove(&(*size, *id));
        if is_dropped.swap(false, Ordering::Relaxed) {
            self.pool.tally.reserved_bytes.add(*size);
        }
        self.birth.store(self.pool.enter(entry), Ordering::Relaxed);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_surrendered() {
            return;
        }
        let (Allocation { id, size, .. }, pool) = (&*self.allocation, &self.pool);
        lock(&pool.ledger).close(self.birth.load(Ordering::Relaxed));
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
    ledger: Mutex<Ledger>,
    largest: u64,
    tally: Arc<Tally>,
}

impl Pool {
    pub fn new(largest: u64, tally: Arc<Tally>) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), retired: Mutex::default(), ledger: Mutex::default(), largest, tally })
    }

    pub fn size_for(&self, label: &Label) -> u64 {
        label.fit.size(label.ty.bytes()).min(self.largest)
    }

    /// The oldest allocation of the class. A repeated sequence of requests then settles on the same allocations, and so
    /// finds its bind groups cached.
    pub fn reuse(self: &Arc<Self>, label: &Label) -> Option<Buffer> {
        let size = self.size_for(label);
        let mut idle = lock(&self.idle);
        let key = *idle.range((size, 0)..=(size, u64::MAX)).next()?.0;
        idle.remove(&key).map(|(allocation, _)| self.lend(allocation, label))
    }

    pub fn create(self: &Arc<Self>, raw: &Raw, label: &Label) -> Result<Buffer> {
        use wgpu::BufferUsages as Usage;
        let size = self.size_for(label);
        let raw = raw.buffer(size, Usage::STORAGE | Usage::VERTEX | Usage::COPY_SRC | Usage::COPY_DST)?;
        self.tally.allocations.add(1);
        self.tally.reserved_bytes.add(size);
        Ok(self.lend(Allocation::new(raw, size), label))
    }

    fn lend(self: &Arc<Self>, allocation: Arc<Allocation>, label: &Label) -> Buffer {
        let birth = self.enter(Entry { label: label.clone(), holder: None, bytes: allocation.size });
        self.buffer(allocation, label.ty.bytes(), birth)
    }

    fn enter(&self, entry: Entry) -> u64 {
        self.tally.live_bytes.add(entry.bytes);
        self.tally.peak_bytes.raise_to(self.tally.live_bytes.get());
        lock(&self.ledger).open(entry)
    }

    /// A `birth` of 0 is that of an application's buffer, which is not counted.
    fn buffer(self: &Arc<Self>, allocation: Arc<Allocation>, bytes: u64, birth: u64) -> Buffer {
        let (is_shared, counted) = ((birth == 0).into(), if birth == 0 { 0 } else { allocation.size });
        let (birth, surrendered) = (birth.into(), Mutex::default());
        Buffer { allocation, bytes, is_shared, counted, birth, surrendered, pool: self.clone() }
    }

    /// The first `size` bytes of an application's buffer.
    pub fn adopt(self: &Arc<Self>, raw: wgpu::Buffer, size: u64, bytes: u64) -> Buffer {
        self.buffer(Allocation::new(raw, size), bytes, 0)
    }

    /// What the buffers in use hold, largest first.
    pub fn live(&self) -> Vec<LiveTensor> {
        let entries = lock(&self.ledger).entries();
        describe(entries)
    }

    pub fn watch_peak(&self) {
        lock(&self.ledger).watch_peak();
    }

    /// What was live at the peak since [`Self::watch_peak`], largest first.
    pub fn take_peak(&self) -> Vec<LiveTensor> {
        let entries = lock(&self.ledger).take_peak();
        describe(entries)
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
            if let Some((allocation, _)) = idle.remove(&(size, id)) {
                allocation.is_dropped.store(true, Ordering::Relaxed);
            }
            self.tally.reserved_bytes.subtract(size);
            id
        });
        dropped.collect()
    }
}
