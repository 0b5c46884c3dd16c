//! What each buffer in use holds, for profiles and for out-of-memory errors.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use crate::dtype::DType;
use crate::layout::TensorType;
use crate::program::Fit;

/// A tensor, or an op's scratch, that holds a buffer. Its views share that, and are not listed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveTensor {
    /// The op that made it, or `upload`.
    pub op: String,
    /// The name of the parameter that holds it, if one does and has a name.
    pub parameter: Option<String>,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape as it was made.
    pub shape: Vec<usize>,
    /// The size of its buffer.
    pub bytes: u64,
}

impl fmt::Display for LiveTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, parameter, dtype, shape, .. } = self;
        match parameter {
            Some(name) => write!(f, "{dtype}{shape:?} of parameter {name:?}"),
            None => write!(f, "{dtype}{shape:?} from {op}"),
        }
    }
}

/// What a buffer is made for.
#[derive(Clone)]
pub(super) struct Label {
    pub op: Arc<str>,
    pub ty: TensorType,
    pub fit: Fit,
}

/// A parameter, as far as a report needs it.
pub(crate) trait Holder: Send + Sync {
    fn name(&self) -> Option<String>;
}

#[derive(Clone)]
pub(super) struct Entry {
    pub label: Label,
    pub holder: Option<Weak<dyn Holder>>,
    pub bytes: u64,
}

/// Largest first. It is called outside the ledger's lock, since a look at a parameter may be the last and drop it.
pub(super) fn describe(mut entries: Vec<(u64, Entry)>) -> Vec<LiveTensor> {
    entries.sort_unstable_by_key(|(birth, entry)| (std::cmp::Reverse(entry.bytes), *birth));
    let describe = |(_, Entry { label: Label { op, ty, .. }, holder, bytes })| {
        let parameter = holder.and_then(|holder| holder.upgrade()?.name());
        LiveTensor { op: op.to_string(), parameter, dtype: ty.dtype, shape: ty.shape.to_vec(), bytes }
    };
    entries.into_iter().map(describe).collect()
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By the time of birth.
    pub live: FxHashMap<u64, Entry>,
    clock: u64,
    bytes: u64,
    /// While a profile is being taken.
    peak: Option<Peak>,
}

/// What was live at `time` is what has died since, and the older part of what lives. No snapshot is needed.
struct Peak {
    bytes: u64,
    time: u64,
    dead: Vec<(u64, Entry)>,
}

thread_local! {
    /// How far this thread's use of memory is below the most that it has been.
    static BELOW_PEAK: Cell<u64> = const { Cell::new(0) };
}

/// Runs `work`, and gives how many more bytes of buffers it held at its peak than at its end.
pub(crate) fn with_overshoot<T>(work: impl FnOnce() -> T) -> (T, u64) {
    BELOW_PEAK.set(0);
    (work(), BELOW_PEAK.get())
}

/// Runs `allocate`, whose buffers later calls will hold from their start, and so at their peak too.
pub(crate) fn as_if_held_all_along<T>(allocate: impl FnOnce() -> T) -> T {
    let below_peak = BELOW_PEAK.get();
    let allocated = allocate();
    BELOW_PEAK.set(below_peak);
    allocated
}

impl Ledger {
    /// Returns the entry's key.
    pub fn open(&mut self, entry: Entry) -> u64 {
        BELOW_PEAK.set(BELOW_PEAK.get().saturating_sub(entry.bytes));
        (self.clock, self.bytes) = (self.clock + 1, self.bytes + entry.bytes);
        self.live.insert(self.clock, entry);
        if self.peak.as_ref().is_some_and(|peak| self.bytes > peak.bytes) {
            self.watch_peak();
        }
        self.clock
    }

    pub fn close(&mut self, birth: u64) {
        let Some(entry) = self.live.remove(&birth) else { return };
        BELOW_PEAK.set(BELOW_PEAK.get().saturating_add(entry.bytes));
        self.bytes -= entry.bytes;
        if let Some(peak) = self.peak.as_mut().filter(|peak| birth <= peak.time) {
            peak.dead.push((birth, entry));
        }
    }

    pub fn entries(&self) -> Vec<(u64, Entry)> {
        self.live.iter().map(|(&birth, entry)| (birth, entry.clone())).collect()
    }

    /// Takes the present for the peak, until there is a higher one.
    pub fn watch_peak(&mut self) {
        self.peak = Some(Peak { bytes: self.bytes, time: self.clock, dead: Vec::new() });
    }

    /// Stops watching, and gives what was live at the peak.
    pub fn take_peak(&mut self) -> Vec<(u64, Entry)> {
        let Some(Peak { time, dead, .. }) = self.peak.take() else { return Vec::new() };
        self.entries().into_iter().filter(|(birth, _)| *birth <= time).chain(dead).collect()
    }
}
