//! A device with an adapter.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::adapter::OpenAdapter;
use super::executable::{Dispatch, Executable};
use super::pass_count::PassCount;
use super::pipelines::Pipelines;
use super::pool::{Allocation, Pool};
use super::readback::Read;
use super::scope::Raw;
use super::submitter::Submitter;
use super::target::{Abilities, facts};
use super::{Buffer, DeviceOptions, Fault, Profile, ShaderSource, Tally, Wait};
use crate::error::{ErrorKind, Result, Within, ensure, error};
use crate::layout::TensorType;
use crate::program::{Lowered, Target};
use crate::sync::{lock, next_id};

/// Far more than a training step takes, so that a loop keeps the buffers it comes back to.
const SUBMISSIONS_PER_LOOK: u64 = 1024;

pub(crate) struct Gpu {
    pub target: Target,
    pub verifies: bool,
    poison: bool,
    is_gl: bool,
    pipelines: Pipelines,
    /// On GL even waiting and compiling are done under this lock, because a thread that finds the driver busy for long
    /// panics.
    state: Arc<Mutex<Locked>>,
}

struct Locked {
    raw: Raw,
    pool: Arc<Pool>,
    submitter: Submitter,
    tally: Arc<Tally>,
    budget: u64,
    /// The submission and the time of the last look for stale buffers.
    last_look: (u64, u64),
}

/// What running an [`Executable`] gives.
pub(crate) struct Issued {
    pub results: SmallVec<[Arc<Buffer>; 2]>,
    /// Each with the op that it came from.
    pub faults: Vec<(usize, Arc<Fault>)>,
}

impl Gpu {
    pub(super) fn new(opened: &OpenAdapter, options: &DeviceOptions, tally: Arc<Tally>) -> Result<Self> {
        let raw = opened.raw.clone();
        let target = Abilities::of(&raw.device, opened.cooperative).target(options);
        let pipelines = Pipelines::new(raw.clone(), tally.clone(), options.clone());
        let mut submitter = Submitter::new(raw.clone(), &target, tally.clone())?;
        // Other backends report lost work. Tests count passes too, so that this runs without a Mac.
        if raw.device.adapter_info().backend == wgpu::Backend::Metal || options.poison || options.skipped_pass.is_some()
        {
            submitter.pass_count = Some(PassCount::new(&raw, &target, &pipelines)?);
        }
        submitter.skipped_pass = options.skipped_pass;
        let (is_gl, budget) = (raw.is_gl, options.memory_budget.unwrap_or(u64::MAX));
        let pool = Pool::new(target.buffer_bytes, tally.clone());
        let state = Arc::new(Mutex::new(Locked { raw, pool, submitter, tally, budget, last_look: (0, 0) }));
        Ok(Self { target, verifies: options.verify == Some(true), poison: options.poison, is_gl, pipelines, state })
    }

    pub fn upload(&self, bytes: &[u8]) -> Result<Arc<Buffer>> {
        let mut state = lock(&self.state);
        let buffer = state.allocate(bytes.len() as u64)?;
        if self.poison {
            state.poison(&buffer.allocation)?;
        }
        state.with_room(bytes.len() as u64, |state| state.submitter.upload(&buffer.allocation, bytes))?;
        Ok(Arc::new(buffer))
    }

    /// Builds the pipelines of `lowered`. `name` gives the name of the op with that index.
    pub fn prepare<'a>(&self, lowered: Lowered, name: impl Fn(usize) -> &'a str) -> Result<Executable> {
        let _alone = self.is_gl.then(|| lock(&self.state));
        let pipelines = self.pipelines.get(lowered.launches.iter().map(|launch| &launch.shader));
        let mut dispatches = Vec::with_capacity(lowered.launches.len());
        for (step, (launch, pipeline)) in lowered.launches.iter().zip(pipelines).enumerate() {
            let op = name(launch.op_indices[0]);
            let checked_op = launch.shader.checks_indices().then(|| Arc::from(op));
            let (first, pipeline) = (dispatches.len(), pipeline.within(op)?);
            let parts = Dispatch::split(launch, &pipeline, self.target.submit_work);
            dispatches.extend(parts.map(|part| Dispatch { checked_op: checked_op.clone(), ..part }));
            if self.poison {
                dispatches[first].poisoned =
                    lowered.births.iter().filter(|birth| birth.0 == step).map(|birth| birth.1).collect();
            }
        }
        Ok(Executable { dispatches, buffers: lowered.buffers, results: lowered.results })
    }

    /// Queues `executable`. Its scratch buffers go back to the pool at once.
    pub fn run(&self, executable: &Executable, inputs: &[&Arc<Buffer>]) -> Result<Issued> {
        let mut state = lock(&self.state);
        state.raw.check()?;
        let fresh = executable.buffers.iter().map(|&bytes| state.allocate(bytes).map(Arc::new));
        let fresh = fresh.collect::<Result<SmallVec<[_; 4]>>>()?;
        let buffers: SmallVec<[_; 8]> = inputs.iter().copied().chain(&fresh).collect();
        let allocations: SmallVec<[_; 8]> = buffers.iter().map(|buffer| &*buffer.allocation).collect();
        let mut faults = Vec::new();
        for dispatch in &executable.dispatches {
            dispatch.poisoned.iter().try_for_each(|&buffer| state.poison(allocations[buffer]))?;
            faults.extend(state.submitter.dispatch(dispatch, &allocations)?.map(|fault| (dispatch.op_index, fault)));
        }
        Ok(Issued { results: executable.results.iter().map(|&result| buffers[result].clone()).collect(), faults })
    }

    /// Starts the work queued so far.
    pub fn submit(&self) -> Result<()> {
        lock(&self.state).submitter.submit()
    }

    /// The bytes of `buffer` in `range`, once the work issued so far has run.
    pub async fn read(&self, buffer: &Buffer, range: Range<u64>, wait: Wait) -> Result<Vec<u8>> {
        let skipped = range.start % 4;
        let (start, length) = (range.start - skipped, (range.end - range.start) as usize);
        let read =
            self.download(Some(&buffer.allocation), start, (range.end - start).max(1).next_multiple_of(4), wait)?;
        Ok(read.wait().await?[skipped as usize..][..length].to_vec())
    }

    pub(super) async fn synchronize(&self, wait: Wait) -> Result<()> {
        self.download(None, 0, 4, wait)?.wait().await.map(drop)
    }

    fn download(&self, allocation: Option<&Allocation>, start: u64, bytes: u64, wait: Wait) -> Result<Read> {
        let read = lock(&self.state).with_room(bytes, |state| state.submitter.download(allocation, start, bytes))?;
        let (state, Read { raw, bytes, count }) = (self.state.clone(), read.clone());
        let drive = move || {
            let _alone = raw.is_gl.then(|| lock(&state));
            if let Err(error) = raw.poll(None) {
                count.inspect(|(count, _)| count.set(Err(error.clone())));
                bytes.set(Err(error));
            }
        };
        match wait {
            Wait::Here => drive(),
            Wait::Elsewhere if cfg!(target_family = "wasm") => {}
            Wait::Elsewhere => {
                std::thread::Builder::new()
                    .spawn(drive)
                    .map_err(|error| error!(Device, "no thread to wait on: {error}"))?;
            }
        }
        Ok(read)
    }

    /// An application's buffer as the storage of a tensor of `ty`.
    pub fn adopt(&self, buffer: &wgpu::Buffer, ty: &TensorType) -> Result<Arc<Buffer>> {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        ensure!(buffer.usage().contains(usage), Argument, "the buffer needs {usage:?}, and has {:?}", buffer.usage());
        let size = ty.bytes().max(1).next_multiple_of(4 * ty.dtype.size() as u64);
        ensure!(buffer.size() >= size, Argument, "{ty} needs a buffer of {size} bytes, and this has {}", buffer.size());
        let mut state = lock(&self.state);
        state.shrink_pool(u64::MAX);
        // A buffer that cannot be used would spoil a whole submission later, so it is tried in a submit of its own.
        let (raw, scratch) = (&state.raw, state.raw.buffer(4, wgpu::BufferUsages::COPY_DST)?);
        raw.scoped(|| {
            let mut encoder = raw.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, 0, &scratch, 0, 4);
            raw.queue.submit([encoder.finish()])
        })?;
        Ok(Arc::new(state.pool.adopt(buffer.clone(), size, ty.bytes())))
    }

    /// Hands `buffer` to the application, for good.
    pub fn release(&self, buffer: &Buffer) -> Result<wgpu::Buffer> {
        buffer.is_shared.store(true, Ordering::Relaxed);
        self.submit().map(|()| buffer.allocation.raw.clone())
    }

    pub(super) fn handles(&self) -> (wgpu::Device, wgpu::Queue) {
        let raw = &lock(&self.state).raw;
        (raw.device.clone(), raw.queue.clone())
    }

    pub fn facts(&self) -> [(&'static str, String); 5] {
        facts(&self.handles().0.adapter_info(), &self.target)
    }

    pub(super) fn trim(&self) {
        lock(&self.state).shrink_pool(0);
    }

    pub(super) fn start_profile(&self) -> Result<()> {
        lock(&self.state).submitter.start_profile()
    }

    pub(super) async fn finish_profile(&self) -> Result<Profile> {
        let profiler = lock(&self.state).submitter.stop_profile()?;
        self.synchronize(Wait::Here).await?;
        profiler.ok_or_else(|| error!(Device, "no profile is being taken"))?.finish().await
    }

    pub(super) fn shaders(&self) -> Vec<ShaderSource> {
        self.pipelines.sources()
    }
}

impl Locked {
    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        self.drop_stale();
        if let Some(buffer) = self.pool.reuse(bytes) {
            return self.raw.check().map(|()| buffer);
        }
        let (size, live, budget) = (self.pool.size_class(bytes), self.tally.live_bytes.get(), self.budget);
        self.shrink_pool(self.pool.cap().min(budget).saturating_sub(size));
        let fits = live + size <= budget;
        ensure!(fits, OutOfMemory, "no room for {size} bytes beside the {live} in use, within the budget of {budget}");
        self.with_room(size, |state| state.pool.create(&state.raw, bytes))
    }

    /// Runs `work`, which needs `bytes`. If memory runs out, frees all that can be and runs it again.
    fn with_room<T>(&mut self, bytes: u64, work: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let is_full = |outcome: &Result<T>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
        let mut outcome = work(self);
        if is_full(&outcome) {
            // The driver frees a buffer only once the work that uses it has run.
            self.shrink_pool(0);
            self.raw.poll(None)?;
            self.submitter.submit()?;
            self.raw.poll(None)?;
            outcome = work(self);
        }
        let live = self.tally.live_bytes.get();
        ensure!(!is_full(&outcome), OutOfMemory, "the device has no room for {bytes} bytes beside the {live} in use");
        outcome
    }

    /// Now and then, frees the buffers that have been idle since the time before, so that one large job does not pin
    /// its memory for good.
    fn drop_stale(&mut self) {
        let (submission, time) = self.last_look;
        if self.submitter.number >= submission + SUBMISSIONS_PER_LOOK {
            self.last_look = (self.submitter.number, next_id());
            self.shrink_pool(self.tally.reserved_bytes.get().saturating_sub(self.pool.stale_bytes(time)));
        }
    }

    fn shrink_pool(&mut self, bytes: u64) {
        self.submitter.groups.forget(&[self.pool.shrink_to(bytes), self.pool.drop_retired()].concat());
    }

    fn poison(&mut self, allocation: &Allocation) -> Result<()> {
        // A NaN as f32, and twice as f16 or bf16.
        self.submitter.upload(allocation, &0x7fc1_7fc1_u32.to_le_bytes().repeat(allocation.size as usize / 4))
    }
}
