//! Gathers commands into batches, each one pass and one submit.
//!
//! Batches are bounded in commands and in work, and so is the number in flight. That keeps a driver's watchdog
//! quiet and stops bind groups, staging memory and fault records from piling up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Tally;
use super::executable::Dispatch;
use super::fault::{Fault, RECORD_BYTES};
use super::pipelines::Pipeline;
use super::pool::Block;
use super::profile::Profiler;
use super::readback::{Download, Staging};
use super::scope::Raw;
use crate::error::{Result, ensure};
use crate::kernel::Header;
use crate::program::Target;

const MAX_COMMANDS: usize = 256;
const MAX_IN_FLIGHT: usize = 4;
const PARAMS_BYTES: usize = 256 << 10;
/// Uploads wait in staging memory until their batch has run.
const MAX_UPLOAD_BYTES: usize = 32 << 20;
/// Some drivers map memory for each bind group, and a process may have only 65,530 mappings.
const MAX_BIND_GROUPS: usize = 4096;

enum Command {
    Dispatch {
        pipeline: Arc<Pipeline>,
        group: Arc<wgpu::BindGroup>,
        params: u32,
        grid: [u32; 3],
    },
    Copy {
        from: wgpu::Buffer,
        start: u64,
        to: wgpu::Buffer,
        bytes: u64,
    },
    /// Turns the batch's timestamp queries into numbers.
    Resolve,
}

/// A layout, the size of the parameters, and `(block, start, size)` for each binding.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey(u64, usize, SmallVec<[(u64, u64, u64); 6]>);

/// What has been issued since the last submit.
#[derive(Default)]
struct Batch {
    commands: Vec<Command>,
    params: Vec<u32>,
    work: u64,
    uploaded: usize,
    /// How many dispatches take timestamps.
    timed: u32,
    /// Where the fault records will arrive, and how many there are.
    records: Option<(Arc<Download>, usize)>,
    downloads: Vec<(wgpu::Buffer, u64, Arc<Download>)>,
}

pub(super) struct Stream {
    raw: Raw,
    target: Target,
    tally: Arc<Tally>,
    batch: Batch,
    number: u64,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    groups: FxHashMap<GroupKey, Arc<wgpu::BindGroup>>,
    /// One of each is enough: the queue orders a batch's write after the batch before it.
    params: wgpu::Buffer,
    records: wgpu::Buffer,
    params_alignment: usize,
    staging: Staging,
    profiler: Option<Profiler>,
}

impl Stream {
    pub fn new(raw: Raw, target: Target, tally: Arc<Tally>) -> Result<Self> {
        use wgpu::BufferUsages as Usage;
        let create = |size: usize, usage| raw.buffer(size as u64, usage);
        Ok(Self {
            params: create(PARAMS_BYTES, Usage::UNIFORM | Usage::COPY_DST)?,
            records: create(MAX_COMMANDS * RECORD_BYTES, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)?,
            params_alignment: raw.device.limits().min_uniform_buffer_offset_alignment as usize / 4,
            raw,
            target,
            tally,
            batch: Batch::default(),
            number: 1,
            in_flight: VecDeque::new(),
            groups: FxHashMap::default(),
            staging: Staging::default(),
            profiler: None,
        })
    }

    /// Queues a dispatch on `blocks`, which its windows number. Returns its fault record, if it checks indices.
    pub fn dispatch(&mut self, dispatch: &Dispatch, blocks: &[&Block]) -> Result<Option<Arc<Fault>>> {
        let is_full = self.batch.commands.len() >= MAX_COMMANDS
            || 4 * (self.batch.params.len() + dispatch.params.len()) > PARAMS_BYTES
            || self.batch.work + dispatch.work > self.target.submit_work;
        if is_full {
            self.submit()?;
        }
        let group = self.bind_group(dispatch, blocks)?;
        let batch = &mut self.batch;
        let params = batch.params.len();
        batch.params.extend_from_slice(&dispatch.params);
        batch.params.resize(batch.params.len().next_multiple_of(self.params_alignment), 0);
        batch.work += dispatch.work;
        let (pipeline, grid) = (dispatch.pipeline.clone(), dispatch.grid);
        batch.commands.push(Command::Dispatch { pipeline, group, params: 4 * params as u32, grid });
        self.tally.dispatches.add(1);
        if let Some(profiler) = &mut self.profiler {
            profiler.kernels.push((dispatch.pipeline.source.name.clone(), dispatch.bytes));
            batch.timed += 1;
        }
        Ok(dispatch.checked_op.clone().map(|op| {
            let (records, count) = batch.records.get_or_insert_with(|| (Arc::new(Download::new()), 0));
            batch.params[params + Header::FAULT] = (*count * RECORD_BYTES / 4) as u32;
            *count += 1;
            Fault::pending(op, records.clone(), *count - 1)
        }))
    }

    fn bind_group(&mut self, dispatch: &Dispatch, blocks: &[&Block]) -> Result<Arc<wgpu::BindGroup>> {
        let ranges = dispatch.windows.iter().map(|window| {
            let block = blocks[window.slot];
            block.batch.store(self.number, Ordering::Relaxed);
            (block.id, window.start, window.bytes.unwrap_or(self.target.binding_bytes).min(block.size - window.start))
        });
        let layout = &dispatch.pipeline.layout;
        let key = GroupKey(layout.id, dispatch.params.len(), ranges.collect());
        if let Some(group) = self.groups.get(&key) {
            return Ok(group.clone());
        }
        let range = |buffer, offset, size| wgpu::BufferBinding { buffer, offset, size: wgpu::BufferSize::new(size) };
        let storage =
            dispatch.windows.iter().zip(&key.2).map(|(window, key)| range(&blocks[window.slot].raw, key.1, key.2));
        let buffers = std::iter::once(range(&self.params, 0, 4 * dispatch.params.len() as u64))
            .chain(storage)
            .chain(dispatch.checked_op.as_ref().map(|_| self.records.as_entire_buffer_binding()));
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout.raw, entries: &entries };
        let group = Arc::new(self.raw.scoped(|| self.raw.device.create_bind_group(&descriptor))?);
        self.tally.bind_groups.add(1);
        if self.groups.len() >= MAX_BIND_GROUPS {
            self.groups.clear();
        }
        self.groups.insert(key, group.clone());
        Ok(group)
    }

    /// Drops the bind groups that keep these blocks alive.
    pub fn forget(&mut self, blocks: &[u64]) {
        if !blocks.is_empty() {
            self.groups.retain(|key, _| !key.2.iter().any(|(block, ..)| blocks.contains(block)));
        }
    }

    pub fn upload(&mut self, block: &Block, bytes: &[u8]) -> Result<()> {
        // A write lands before the commands of its batch, which may still use what the block held.
        if block.batch.load(Ordering::Relaxed) == self.number {
            self.submit()?;
        }
        for (start, chunk) in (0..).step_by(MAX_UPLOAD_BYTES).zip(bytes.chunks(MAX_UPLOAD_BYTES)) {
            let (words, tail) = chunk.split_at(chunk.len() / 4 * 4);
            let mut last = [0; 4];
            last[..tail.len()].copy_from_slice(tail);
            self.raw.scoped(|| {
                self.raw.queue.write_buffer(&block.raw, start, words);
                if !tail.is_empty() {
                    self.raw.queue.write_buffer(&block.raw, start + words.len() as u64, &last);
                }
            })?;
            // Even a tiny write has a staging buffer of its own.
            self.batch.uploaded += chunk.len().max(MAX_UPLOAD_BYTES / MAX_COMMANDS);
            if self.batch.uploaded >= MAX_UPLOAD_BYTES {
                self.submit()?;
            }
        }
        Ok(())
    }

    /// Submits, with a copy of `bytes` of `block` for the host, or of nothing of interest.
    pub fn download(&mut self, block: Option<&Block>, start: u64, bytes: u64) -> Result<Arc<Download>> {
        let (to, download) = (self.staging.take(&self.raw, bytes)?, Arc::new(Download::new()));
        let from = block.map_or(&self.records, |block| &block.raw).clone();
        self.batch.commands.push(Command::Copy { from, start, to: to.clone(), bytes });
        self.batch.downloads.push((to, bytes, download.clone()));
        self.submit()?;
        Ok(download)
    }

    pub fn submit(&mut self) -> Result<()> {
        if self.batch.commands.is_empty() && self.batch.uploaded == 0 {
            return self.raw.check();
        }
        if let Some((download, count)) = self.batch.records.clone() {
            let bytes = (count * RECORD_BYTES) as u64;
            let to = self.staging.take(&self.raw, bytes)?;
            self.batch.commands.push(Command::Copy { from: self.records.clone(), start: 0, to: to.clone(), bytes });
            self.batch.downloads.insert(0, (to, bytes, download));
        }
        if let Some(profiler) = self.profiler.as_mut().filter(|_| self.batch.timed > 0) {
            let (bytes, download) = (16 * u64::from(self.batch.timed), Arc::new(Download::new()));
            let to = self.staging.take(&self.raw, bytes)?;
            self.batch.commands.push(Command::Resolve);
            self.batch.commands.push(Command::Copy {
                from: profiler.resolved.clone(),
                start: 0,
                to: to.clone(),
                bytes,
            });
            self.batch.downloads.push((to, bytes, download.clone()));
            profiler.ticks.push(download);
        }
        let batch = std::mem::take(&mut self.batch);
        self.number += 1;
        self.tally.submits.add(1);
        let submitted = self.raw.scoped(|| {
            self.raw.queue.write_buffer(&self.params, 0, bytemuck::cast_slice(&batch.params));
            let index = self.raw.queue.submit([self.encode(&batch)]);
            for (buffer, bytes, download) in &batch.downloads {
                self.staging.map(&self.raw, buffer.clone(), *bytes, download.clone());
            }
            index
        });
        // wgpu drops a whole batch for one bad command, and its results would read as zeros.
        let submitted = submitted.map_err(|error| self.raw.lose(error));
        let submitted = submitted.and_then(|index| match index {
            None if !cfg!(target_family = "wasm") => Err(self.raw.lose("a submit was refused")),
            index => Ok(index),
        });
        if let Err(error) = &submitted {
            batch.downloads.iter().for_each(|(.., download)| download.set(Err(error.clone())));
        }
        self.in_flight.extend(submitted?);
        match self.in_flight.len() > MAX_IN_FLIGHT {
            true => self.in_flight.pop_front().map_or(Ok(()), |oldest| self.raw.poll(Some(oldest))),
            false => Ok(()),
        }
    }

    fn encode(&self, batch: &Batch) -> wgpu::CommandBuffer {
        let mut encoder = self.raw.device.create_command_encoder(&Default::default());
        // Timestamps are taken around a pass, so in a profile each dispatch has its own.
        let share_a_pass = |a: &Command, b: &Command| {
            matches!((a, b), (Command::Dispatch { .. }, Command::Dispatch { .. })) && self.profiler.is_none()
        };
        let mut queries = 0..;
        for run in batch.commands.chunk_by(share_a_pass) {
            match (run, &self.profiler) {
                ([Command::Copy { from, start, to, bytes }], _) => {
                    encoder.copy_buffer_to_buffer(from, *start, to, 0, *bytes)
                }
                ([Command::Resolve], Some(profiler)) => {
                    encoder.resolve_query_set(&profiler.queries, 0..2 * batch.timed, &profiler.resolved, 0);
                }
                (dispatches, profiler) => {
                    let timestamp_writes = profiler.as_ref().map(|profiler| wgpu::ComputePassTimestampWrites {
                        query_set: &profiler.queries,
                        beginning_of_pass_write_index: queries.next(),
                        end_of_pass_write_index: queries.next(),
                    });
                    let mut pass =
                        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
                    for command in dispatches {
                        if let Command::Dispatch { pipeline, group, params, grid } = command {
                            pass.set_pipeline(&pipeline.raw);
                            pass.set_bind_group(0, &**group, &[*params]);
                            pass.dispatch_workgroups(grid[0], grid[1], grid[2]);
                        }
                    }
                }
            }
        }
        if batch.records.is_some() {
            encoder.clear_buffer(&self.records, 0, None);
        }
        encoder.finish()
    }

    pub fn start_profile(&mut self) -> Result<()> {
        ensure!(self.profiler.is_none(), Device, "a profile is already being taken");
        self.submit()?;
        self.profiler = Some(Profiler::new(&self.raw, MAX_COMMANDS as u32)?);
        Ok(())
    }

    pub fn stop_profile(&mut self) -> Result<Option<Profiler>> {
        let submitted = self.submit();
        let profiler = self.profiler.take();
        submitted.map(|()| profiler)
    }
}
