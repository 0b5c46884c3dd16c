//! What each kernel cost, from timestamp queries, and where memory peaked.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::LiveTensor;
use super::readback::Staging;
use super::scope::Raw;
use super::signal::Download;
use crate::error::{Error, ErrorKind, Result, ensure};

/// How many kinds of tensor a printed profile lists.
const PRINTED_TENSORS: usize = 10;

/// The dispatches and the memory of [`Device::profile`](crate::Device::profile). It prints as a table by kernel,
/// costliest first, and one of what was live at the peak.
#[derive(Clone, Debug)]
pub struct Profile {
    kernels: Vec<KernelTime>,
    live_at_peak: Vec<LiveTensor>,
}

/// One dispatch in a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's function, or the elementwise functions of a fused group.
    pub name: String,
    /// When it began, from the start of the first.
    pub start: Duration,
    /// How long it took on the device.
    pub duration: Duration,
    /// The size of its operands and results.
    pub bytes: u64,
}

impl Profile {
    /// Every dispatch, in order.
    pub fn kernels(&self) -> &[KernelTime] {
        &self.kernels
    }

    /// The most that [`Counters::live_bytes`](crate::Counters::live_bytes) was meanwhile.
    pub fn peak_bytes(&self) -> u64 {
        self.live_at_peak.iter().map(|tensor| tensor.bytes).sum()
    }

    /// What held those bytes, largest first.
    pub fn live_at_peak(&self) -> &[LiveTensor] {
        &self.live_at_peak
    }

    /// Writes the dispatches in Chrome's trace event format, which Perfetto opens.
    ///
    /// # Errors
    /// [`Io`](ErrorKind::Io) if the file cannot be written.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let events = self.kernels.iter().map(|KernelTime { name, start, duration, bytes }| {
            json!({"name": name, "ph": "X", "ts": micros(*start), "dur": micros(*duration), "pid": 1, "tid": 1, "args": {"bytes": bytes}})
        });
        std::fs::write(&path, json!({"traceEvents": events.collect::<Vec<_>>()}).to_string())
            .map_err(|error| Error::new(ErrorKind::Io, "save_trace", format!("{}: {error}", path.as_ref().display())))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut totals = BTreeMap::<_, (Duration, u64, usize)>::new();
        for kernel in &self.kernels {
            let total = totals.entry(&kernel.name).or_default();
            *total = (total.0 + kernel.duration, total.1 + kernel.bytes, total.2 + 1);
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|(_, total)| std::cmp::Reverse(total.0));
        writeln!(f, "{:>10} {:>6} {:>13} {:>8}  kernel", "ms", "calls", "bytes", "GB/s")?;
        for (name, (time, bytes, calls)) in totals {
            let rate = bytes as f64 / time.as_nanos().max(1) as f64;
            writeln!(f, "{:>10.3} {calls:>6} {bytes:>13} {rate:>8.2}  {name}", time.as_secs_f64() * 1e3)?;
        }
        let mut kinds = BTreeMap::<_, (u64, usize)>::new();
        for tensor in &self.live_at_peak {
            let kind = kinds.entry(tensor.to_string()).or_default();
            *kind = (kind.0 + tensor.bytes, kind.1 + 1);
        }
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_key(|(_, kind)| std::cmp::Reverse(kind.0));
        writeln!(f, "\n{:>17} {:>13}  live at the peak", "tensors", "bytes")?;
        for (name, (bytes, count)) in kinds.iter().take(PRINTED_TENSORS) {
            writeln!(f, "{count:>17} {bytes:>13}  {name}")?;
        }
        writeln!(f, "{:>17} {:>13}  in all, at the peak", self.live_at_peak.len(), self.peak_bytes())
    }
}

/// A profile being taken.
pub(super) struct Profiler {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    nanos_per_tick: f64,
    /// The name and bytes of each dispatch.
    pub kernels: Vec<(String, u64)>,
    /// For each submission, a start and an end tick per dispatch.
    ticks: Vec<Arc<Download>>,
}

impl Profiler {
    pub fn new(raw: &Raw, dispatches_per_submission: u32) -> Result<Self> {
        let has_queries = raw.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        ensure!(has_queries, Device, "this device has no timestamp queries");
        let count = 2 * dispatches_per_submission;
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        Ok(Self {
            queries: raw.scoped(|| raw.device.create_query_set(&descriptor))?,
            resolved: raw.buffer(8 * u64::from(count), usage)?,
            nanos_per_tick: raw.queue.get_timestamp_period().into(),
            kernels: Vec::new(),
            ticks: Vec::new(),
        })
    }

    /// The timestamps of a submission's pass of this number.
    pub fn around(&self, pass: u32) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * pass),
            end_of_pass_write_index: Some(2 * pass + 1),
        }
    }

    /// Waits for the latest submission, and then resolves its timestamps in a submit of their own. On Apple
    /// GPUs, those resolved in the submit that took them are mostly stale.
    pub fn collect(&mut self, raw: &Raw, staging: &Staging, passes: u32) -> Result<()> {
        raw.poll(None)?;
        let transfer = staging.transfer(raw, &self.resolved, 0, 16 * u64::from(passes))?;
        raw.scoped(|| {
            let mut encoder = raw.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(&self.queries, 0..2 * passes, &self.resolved, 0);
            transfer.encode(&mut encoder);
            raw.queue.submit([encoder.finish()]);
            staging.map(raw, &transfer);
        })?;
        self.ticks.push(transfer.download);
        Ok(())
    }

    pub async fn finish(self, live_at_peak: Vec<LiveTensor>) -> Result<Profile> {
        let mut ticks = Vec::<[u64; 2]>::new();
        for submission in &self.ticks {
            ticks.extend(bytemuck::pod_collect_to_vec::<_, [u64; 2]>(
                submission.wait().await.as_ref().map_err(Clone::clone)?,
            ));
        }
        let first = ticks.first().map_or(0, |[start, _]| *start);
        let between =
            |from: u64, to: u64| Duration::from_nanos((to.saturating_sub(from) as f64 * self.nanos_per_tick) as u64);
        let kernels = self.kernels.iter().cloned().zip(ticks).map(|((name, bytes), [start, end])| KernelTime {
            name,
            start: between(first, start),
            duration: between(start, end),
            bytes,
        });
        Ok(Profile { kernels: kernels.collect(), live_at_peak })
    }
}
