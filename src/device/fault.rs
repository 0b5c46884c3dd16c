//! Errors that come late. A dispatch that checks indices has a record on the device, which comes back with its
//! submission. Tensors carry the records of the dispatches that they were computed from.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::signal::Download;
use crate::error::{Error, Result};
use crate::host::{BadIndex, Flaw};
use crate::sync::next_id;

/// The size of a record, whose words `shaders/lib/index.wgsl` writes.
pub(super) const RECORD_BYTES: usize = 32;

/// One check, which may have found a bad index.
pub(crate) struct Fault {
    pub id: u64,
    op: Arc<str>,
    outcome: Outcome,
    reported: AtomicBool,
}

enum Outcome {
    Found(BadIndex),
    InRecord(Arc<Download>, usize),
}

impl Fault {
    pub fn found(op: &str, bad: BadIndex) -> Arc<Self> {
        Self::new(op.into(), Outcome::Found(bad))
    }

    pub(super) fn pending(op: Arc<str>, records: Arc<Download>, record: usize) -> Arc<Self> {
        Self::new(op, Outcome::InRecord(records, record))
    }

    fn new(op: Arc<str>, outcome: Outcome) -> Arc<Self> {
        Arc::new(Self { id: next_id(), op, outcome, reported: AtomicBool::new(false) })
    }

    /// `None` while the record is on its way.
    fn is_bad(&self) -> Option<bool> {
        match &self.outcome {
            Outcome::Found(_) => Some(true),
            Outcome::InRecord(records, record) => {
                Some(records.get()?.as_ref().map_or(true, |bytes| bytes[record * RECORD_BYTES] != 0))
            }
        }
    }

    async fn error(&self) -> Option<Error> {
        let (records, record) = match &self.outcome {
            Outcome::Found(bad) => return Some(bad.error(&self.op)),
            Outcome::InRecord(records, record) => (records.wait().await, record),
        };
        let words: [u32; 6] = match records {
            Ok(bytes) => bytemuck::pod_read_unaligned(&bytes[record * RECORD_BYTES..][..24]),
            Err(lost) => return Some(lost.clone()),
        };
        let [is_bad, low, high, negative, axis, size] = words;
        let index = i128::from(u64::from(high) << 32 | u64::from(low)) - (i128::from(negative) << 64);
        let (count, size) = (low as usize, size as usize);
        // The other kinds count down from the greatest axis.
        let bad = match !axis {
            0 => BadIndex::Overflow { count, size },
            1 => BadIndex::Full { count, size },
            2 => BadIndex::Unreached { index, size },
            3 => BadIndex::Overwritten { index, size },
            4 => BadIndex::Flawed { flaw: Flaw::ALL[size], at: count },
            _ => BadIndex::OutOfRange { index, axis: axis as usize, size },
        };
        (is_bad != 0).then(|| bad.error(&self.op))
    }

    fn is_reported(&self) -> bool {
        self.reported.load(Ordering::Relaxed)
    }
}

/// The checks that a tensor depends on, oldest first. It stays short, because checks that passed are dropped
/// whenever sets are joined, and only so many are ever on their way.
#[derive(Clone, Default)]
pub(crate) struct Faults(Option<Arc<[Arc<Fault>]>>);

impl Faults {
    /// How many failed checks are kept, of those reported and of those not. One is enough to fail a read.
    const KEPT: usize = 4;

    pub fn join<'a>(faults: impl IntoIterator<Item = &'a Arc<Fault>>) -> Self {
        let mut joined: Vec<_> = faults.into_iter().filter(|fault| fault.is_bad() != Some(false)).cloned().collect();
        joined.sort_by_key(|fault| fault.id);
        joined.dedup_by_key(|fault| fault.id);
        let mut failed = [0, 0];
        joined.retain(|fault| {
            let count = &mut failed[usize::from(fault.is_reported())];
            *count += usize::from(fault.is_bad() == Some(true));
            *count <= Self::KEPT || fault.is_bad().is_none()
        });
        Self((!joined.is_empty()).then(|| joined.into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Fault>> {
        self.0.iter().flat_map(|faults| faults.iter())
    }

    pub fn unreported(&self) -> Self {
        Self::join(self.iter().filter(|fault| !fault.is_reported()))
    }

    /// The oldest error. The work must have been submitted.
    pub async fn report(&self) -> Result<()> {
        let mut first = None;
        for fault in self.iter() {
            if let Some(error) = fault.error().await {
                fault.reported.store(true, Ordering::Relaxed);
                first.get_or_insert(error);
            }
        }
        first.map_or(Ok(()), Err)
    }
}
