//! Gathers work into submissions. Each is its uploads, one compute pass, and then its downloads.
//!
//! Submissions are bounded in dispatches and in work, and so is the number in flight. That keeps a driver's watchdog
//! quiet and stops bind groups, staging memory and fault records from piling up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Tally;
use super::bind_groups::BindGroups;
use super::executable::Dispatch;
use super::fault::{Fault, RECORD_BYTES};
use super::pass_count::PassCount;
use super::pipelines::Pipeline;
use super::pool::Allocation;
use super::profile::Profiler;
use super::readback::{Read, Staging, Transfer};
use super::scope::Raw;
use super::upload::Uploads;
use crate::error::{Result, ensure};
use crate::program::Target;
use crate::wgsl::ParamsHeader;

const MAX_DISPATCHES: usize = 256;
const MAX_IN_FLIGHT: usize = 4;
const PARAMS_BYTES: usize = 256 << 10;
/// Uploads wait in staging memory until their submission has run. Many GPUs show the host only 256 MiB of that.
const MAX_UPLOAD_BYTES: usize = 16 << 20;

/// A dispatch that is ready to encode.
struct Queued {
    pipeline: Arc<Pipeline>,
    group: Arc<wgpu::BindGroup>,
    /// Where its parameters start among the submission's words.
    params: usize,
    grid: [u32; 3],
}

/// What has been issued since the last submit.
#[derive(Default)]
struct Submission {
    dispatches: Vec<Queued>,
    params: Vec<u32>,
    work: u64,
    /// The copy of the fault records, which grows with each dispatch that has one.
    records: Option<Transfer>,
    downloads: Vec<Transfer>,
}

pub(super) struct Submitter {
    raw: Raw,
    submit_work: u64,
    tally: Arc<Tally>,
    submission: Submission,
    /// The number of that submission.
    pub number: u64,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    pub groups: BindGroups,
    params_alignment: usize,
    uploads: Uploads,
    staging: Staging,
    profiler: Option<Profiler>,
    pub pass_count: Option<PassCount>,
    /// For tests: how many more passes it takes to reach the one that is left out.
    pub skipped_pass: Option<u32>,
}

impl Submitter {
    pub fn new(raw: Raw, target: &Target, tally: Arc<Tally>) -> Result<Self> {
        use wgpu::BufferUsages as Usage;
        let create = |size: usize, usage| raw.buffer(size as u64, usage | Usage::COPY_DST);
        // The surplus is for the parameters of the pass count.
        let params = create(PARAMS_BYTES + 1024, Usage::UNIFORM)?;
        let records = create(MAX_DISPATCHES * RECORD_BYTES, Usage::STORAGE | Usage::COPY_SRC)?;
        Ok(Self {
            groups: BindGroups::new(params, records, target.binding_bytes),
            params_alignment: raw.device.limits().min_uniform_buffer_offset_alignment as usize / 4,
            raw,
            submit_work: target.submit_work,
            tally,
            submission: Submission::default(),
            number: 1,
            in_flight: VecDeque::new(),
            uploads: Uploads::default(),
            staging: Staging::default(),
            profiler: None,
            pass_count: None,
            skipped_pass: None,
        })
    }

    /// Queues a dispatch on `allocations`, one for each of its buffer ranges. Returns its fault record, if it checks
    /// indices.
    pub fn dispatch(&mut self, dispatch: &Dispatch, allocations: &[&Allocation]) -> Result<Option<Arc<Fault>>> {
        let is_full = self.submission.dispatches.len() >= MAX_DISPATCHES
            || 4 * (self.submission.params.len() + dispatch.params.len()) > PARAMS_BYTES
            || self.submission.work + dispatch.work > self.submit_work;
        if is_full {
            self.submit()?;
        }
        if dispatch.checked_op.is_some() && self.submission.records.is_none() {
            self.submission.records = Some(self.staging.transfer(&self.raw, &self.groups.records, 0, 0)?);
        }
        let queued = self.queue(dispatch, allocations)?;
        let (submission, params) = (&mut self.submission, queued.params);
        submission.dispatches.push(queued);
        submission.work += dispatch.work;
        self.tally.dispatches.add(1);
        if let Some(profiler) = &mut self.profiler {
            profiler.kernels.push((dispatch.pipeline.source.name.clone(), dispatch.bytes));
        }
        Ok(dispatch.checked_op.clone().zip(submission.records.as_mut()).map(|(op, records)| {
            let record = records.bytes as usize / RECORD_BYTES;
            submission.params[params + ParamsHeader::FAULT] = (record * RECORD_BYTES / 4) as u32;
            records.bytes += RECORD_BYTES as u64;
            Fault::pending(op, records.download.clone(), record)
        }))
    }

    fn queue(&mut self, dispatch: &Dispatch, allocations: &[&Allocation]) -> Result<Queued> {
        let group = self.groups.get(dispatch, allocations, &self.raw, &self.tally)?;
        allocations.iter().for_each(|allocation| allocation.submission.store(self.number, Ordering::Relaxed));
        let (words, params) = (self.submission.params.len(), &mut self.submission.params);
        params.extend_from_slice(&dispatch.params);
        params.resize(params.len().next_multiple_of(self.params_alignment), 0);
        Ok(Queued { pipeline: dispatch.pipeline.clone(), group, params: words, grid: dispatch.grid })
    }

    pub fn upload(&mut self, allocation: &Allocation, bytes: &[u8]) -> Result<()> {
        // A write lands before the dispatches of its submission, which may still use what the allocation held.
        if allocation.submission.load(Ordering::Relaxed) == self.number {
            self.submit()?;
        }
        for (start, chunk) in (0..).step_by(MAX_UPLOAD_BYTES).zip(bytes.chunks(MAX_UPLOAD_BYTES)) {
            self.uploads.write(&self.raw, &allocation.raw, start, chunk)?;
            if self.uploads.bytes() >= MAX_UPLOAD_BYTES as u64 {
                self.submit()?;
            }
        }
        Ok(())
    }

    /// Submits, with a copy of `bytes` of `allocation` for the host, or of nothing of interest.
    pub fn download(&mut self, allocation: Option<&Allocation>, start: u64, bytes: u64) -> Result<Read> {
        let transfer = |from, start, bytes| self.staging.transfer(&self.raw, from, start, bytes);
        let data = transfer(allocation.map_or(&self.groups.records, |allocation| &allocation.raw), start, bytes)?;
        let count = self.pass_count.as_ref().map(|count| transfer(&count.allocation.raw, 0, 4)).transpose()?;
        let (bytes, counted) = (data.download.clone(), count.as_ref().map(|count| count.download.clone()));
        self.submission.downloads.extend([Some(data), count].into_iter().flatten());
        self.submit()?;
        let count = counted.zip(self.pass_count.as_ref().map(|count| count.expected));
        Ok(Read { raw: self.raw.clone(), bytes, count })
    }

    /// If there is no room to stage the parameters, the submission stays as it was.
    pub fn submit(&mut self) -> Result<()> {
        if self.submission.dispatches.is_empty() && self.submission.downloads.is_empty() && self.uploads.bytes() == 0 {
            return self.raw.check();
        }
        let (stamp, words) = (self.number as u32, self.submission.params.len());
        let counting = self.pass_count.as_ref().map(|count| (count.adding(stamp), count.allocation.clone()));
        let counting = counting.map(|(dispatch, allocation)| self.queue(&dispatch, &[&allocation])).transpose()?;
        let params = bytemuck::cast_slice(&self.submission.params);
        let staged = self.uploads.write(&self.raw, &self.groups.params, 0, params);
        staged.inspect_err(|_| self.submission.params.truncate(words))?;

        let mut submission = std::mem::take(&mut self.submission);
        self.number += 1;
        self.tally.submits.add(1);
        let raw = self.raw.clone();
        let submitted = raw.scoped(|| {
            let mut encoder = raw.device.create_command_encoder(&Default::default());
            self.uploads.encode(&mut encoder);
            self.encode_passes(&mut encoder, &submission.dispatches, counting.as_ref(), stamp);
            let has_records = submission.records.is_some();
            submission.downloads.splice(..0, submission.records.take());
            submission.downloads.iter().for_each(|transfer| transfer.encode(&mut encoder));
            if has_records {
                encoder.clear_buffer(&self.groups.records, 0, None);
            }
            let index = raw.queue.submit([encoder.finish()]);
            self.uploads.recall();
            submission.downloads.iter().for_each(|transfer| self.staging.map(&raw, transfer));
            index
        });
        // wgpu drops a whole submission for one bad command, and its results would read as zeros.
        let submitted = submitted.map_err(|error| raw.lose(error)).and_then(|index| match index {
            None if !cfg!(target_family = "wasm") => Err(raw.lose("a submit was refused")),
            index => Ok(index),
        });
        if let Err(error) = &submitted {
            submission.downloads.iter().for_each(|transfer| transfer.download.set(Err(error.clone())));
        }
        self.in_flight.extend(submitted?);
        if let Some(profiler) = self.profiler.as_mut().filter(|_| !submission.dispatches.is_empty()) {
            profiler.collect(&raw, &self.staging, submission.dispatches.len() as u32)?;
        }
        match self.in_flight.len() > MAX_IN_FLIGHT {
            true => self.in_flight.pop_front().map_or(Ok(()), |oldest| raw.poll(Some(oldest))),
            false => Ok(()),
        }
    }

    /// `counting` ends each pass, and has one to itself in a submission with no dispatch.
    fn encode_passes(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        all: &[Queued],
        counting: Option<&Queued>,
        stamp: u32,
    ) {
        // Timestamps are taken around a pass, so in a profile each dispatch has its own.
        let passes = all.chunks(if self.profiler.is_some() { 1 } else { MAX_DISPATCHES });
        let empty = counting.filter(|_| all.is_empty()).map(|_| all);
        for (number, dispatches) in (0..).zip(passes.chain(empty)) {
            self.pass_count.iter_mut().for_each(|count| count.expected = count.expected.wrapping_add(stamp));
            self.skipped_pass = self.skipped_pass.and_then(|left| left.checked_sub(1));
            if self.skipped_pass == Some(0) {
                continue;
            }
            let profiler = self.profiler.as_ref().filter(|_| !dispatches.is_empty());
            let timestamp_writes = profiler.map(|profiler| profiler.around(number));
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for Queued { pipeline, group, params, grid } in dispatches.iter().chain(counting) {
                pass.set_pipeline(&pipeline.raw);
                pass.set_bind_group(0, &**group, &[4 * *params as u32]);
                pass.dispatch_workgroups(grid[0], grid[1], grid[2]);
            }
        }
    }

    pub fn start_profile(&mut self) -> Result<()> {
        ensure!(self.profiler.is_none(), Device, "a profile is already being taken");
        self.submit()?;
        self.profiler = Some(Profiler::new(&self.raw, MAX_DISPATCHES as u32)?);
        Ok(())
    }

    pub fn stop_profile(&mut self) -> Result<Option<Profiler>> {
        let submitted = self.submit();
        let profiler = self.profiler.take();
        submitted.map(|()| profiler)
    }
}
