//! A device with an adapter.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::adapter::Opened;
use super::executable::{Dispatch, Executable};
use super::pipelines::Pipelines;
use super::pool::{Block, Pool};
use super::readback::Download;
use super::scope::Raw;
use super::stream::Stream;
use super::{Buffer, DeviceKind, DeviceOptions, Fault, Profile, ShaderSource, Tally, Wait};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::layout::TensorType;
use crate::program::{Schedule, Target, Tiles};
use crate::sync::lock;

pub(crate) struct Gpu {
    pub target: Target,
    pub verifies: bool,
    poison: bool,
    /// On GL even waiting is done under this lock, because a thread that finds the driver busy for long panics.
    state: Arc<Mutex<State>>,
}

struct State {
    raw: Raw,
    pool: Arc<Pool>,
    pipelines: Pipelines,
    stream: Stream,
    tally: Arc<Tally>,
    budget: u64,
}

/// What running an [`Executable`] gives.
pub(crate) struct Run {
    pub results: SmallVec<[Arc<Buffer>; 2]>,
    /// Each with the op that it came from.
    pub faults: Vec<(usize, Arc<Fault>)>,
}

pub(super) fn target(limits: &wgpu::Limits, kind: DeviceKind, options: &DeviceOptions) -> Target {
    let is_software = kind == DeviceKind::Software;
    // Rounded down, so that padding never takes a buffer or a binding past its limit.
    let whole = |bytes: u64| bytes / 256 * 256;
    Target {
        tiles: options.tiles.unwrap_or(if is_software { Tiles::Software } else { Tiles::Hardware }),
        bindings: limits.max_storage_buffers_per_shader_stage as usize,
        binding_bytes: whole(limits.max_storage_buffer_binding_size.min(options.binding_bytes.unwrap_or(u64::MAX))),
        binding_alignment: limits.min_storage_buffer_offset_alignment.into(),
        buffer_bytes: whole(limits.max_buffer_size),
        submit_work: if is_software { 1 << 31 } else { 1 << 36 },
        long_words: false,
        subgroup: None,
        cooperative: None,
    }
}

impl Gpu {
    pub(super) fn new(opened: &Opened, options: &DeviceOptions, tally: Arc<Tally>) -> Result<Self> {
        let raw = opened.raw.clone();
        let has_long_words = raw.device.features().contains(wgpu::Features::SHADER_INT64);
        let target = target(&raw.device.limits(), opened.kind, options);
        let target = Target {
            long_words: has_long_words && target.tiles == Tiles::Software,
            subgroup: opened.subgroup(),
            cooperative: opened.cooperative,
            ..target
        };
        let state = State {
            pool: Pool::new(target.buffer_bytes, tally.clone()),
            pipelines: Pipelines::default(),
            stream: Stream::new(raw.clone(), target.clone(), tally.clone())?,
            raw,
            tally,
            budget: options.memory_budget.unwrap_or(u64::MAX),
        };
        Ok(Self {
            target,
            verifies: options.verify == Some(true),
            poison: options.poison,
            state: Arc::new(Mutex::new(state)),
        })
    }

    pub fn upload(&self, bytes: &[u8]) -> Result<Arc<Buffer>> {
        let mut state = lock(&self.state);
        let buffer = state.allocate(bytes.len() as u64)?;
        if self.poison {
            state.poison(&buffer.block)?;
        }
        state.stream.upload(&buffer.block, bytes)?;
        Ok(Arc::new(buffer))
    }

    /// Builds the pipelines of `schedule`. `name` gives the name of the op with a launch's origin.
    pub fn prepare<'a>(&self, schedule: Schedule, name: impl Fn(usize) -> &'a str) -> Result<Executable> {
        let state = &mut *lock(&self.state);
        let mut dispatches = Vec::with_capacity(schedule.launches.len());
        for (step, launch) in schedule.launches.iter().enumerate() {
            let pipeline = state.pipelines.get(&launch.shader, &state.raw, &state.tally)?;
            let checked_op = launch.shader.checks_indices().then(|| Arc::from(name(launch.origins[0])));
            let first = dispatches.len();
            let parts = Dispatch::split(launch, &pipeline, self.target.submit_work);
            dispatches.extend(parts.map(|part| Dispatch { checked_op: checked_op.clone(), ..part }));
            if self.poison {
                dispatches[first].poisoned =
                    schedule.births.iter().filter(|birth| birth.0 == step).map(|birth| birth.1).collect();
            }
        }
        Ok(Executable { dispatches, buffers: schedule.buffers, results: schedule.results })
    }

    /// Queues `executable`. Its scratch buffers go back to the pool at once.
    pub fn run(&self, executable: &Executable, inputs: &[&Arc<Buffer>]) -> Result<Run> {
        let mut state = lock(&self.state);
        state.raw.check()?;
        let fresh = executable.buffers.iter().map(|&bytes| state.allocate(bytes).map(Arc::new));
        let fresh = fresh.collect::<Result<SmallVec<[_; 4]>>>()?;
        let buffers: SmallVec<[_; 8]> = inputs.iter().copied().chain(&fresh).collect();
        let blocks: SmallVec<[_; 8]> = buffers.iter().map(|buffer| &*buffer.block).collect();
        let mut faults = Vec::new();
        for dispatch in &executable.dispatches {
            dispatch.poisoned.iter().try_for_each(|&buffer| state.poison(blocks[buffer]))?;
            faults.extend(state.stream.dispatch(dispatch, &blocks)?.map(|fault| (dispatch.origin, fault)));
        }
        Ok(Run { results: executable.results.iter().map(|&result| buffers[result].clone()).collect(), faults })
    }

    /// Starts the work queued so far.
    pub fn submit(&self) -> Result<()> {
        lock(&self.state).stream.submit()
    }

    /// The bytes of `buffer` in `range`, once the work issued so far has run.
    pub async fn read(&self, buffer: &Buffer, range: Range<u64>, wait: Wait) -> Result<Vec<u8>> {
        let skipped = range.start % 4;
        let (start, length) = (range.start - skipped, (range.end - range.start) as usize);
        let download =
            self.download(Some(&buffer.block), start, (range.end - start).max(1).next_multiple_of(4), wait)?;
        let bytes = download.wait().await.as_ref().map_err(Clone::clone)?;
        Ok(bytes[skipped as usize..][..length].to_vec())
    }

    pub(super) async fn synchronize(&self, wait: Wait) -> Result<()> {
        self.download(None, 0, 4, wait)?.wait().await.clone().map(drop)
    }

    fn download(&self, block: Option<&Block>, start: u64, bytes: u64, wait: Wait) -> Result<Arc<Download>> {
        let (download, raw) = {
            let mut state = lock(&self.state);
            (state.stream.download(block, start, bytes)?, state.raw.clone())
        };
        let (state, awaited) = (self.state.clone(), download.clone());
        let drive = move || {
            let _alone = raw.is_gl.then(|| lock(&state));
            if let Err(error) = raw.poll(None) {
                awaited.set(Err(error));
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
        Ok(download)
    }

    /// An application's buffer as the storage of a tensor of `ty`.
    pub fn adopt(&self, buffer: &wgpu::Buffer, ty: &TensorType) -> Result<Arc<Buffer>> {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        ensure!(buffer.usage().contains(usage), Argument, "the buffer needs {usage:?}, and has {:?}", buffer.usage());
        let size = ty.bytes().max(1).next_multiple_of(4 * ty.dtype.size() as u64);
        ensure!(buffer.size() >= size, Argument, "{ty} needs a buffer of {size} bytes, and this has {}", buffer.size());
        let mut state = lock(&self.state);
        state.shrink_pool(u64::MAX);
        // A buffer that cannot be used would spoil a whole batch later, so it is tried in a submit of its own.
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
        self.submit().map(|()| buffer.block.raw.clone())
    }

    pub(super) fn handles(&self) -> (wgpu::Device, wgpu::Queue) {
        let raw = &lock(&self.state).raw;
        (raw.device.clone(), raw.queue.clone())
    }

    pub(super) fn trim(&self) {
        lock(&self.state).shrink_pool(0);
    }

    pub(super) fn start_profile(&self) -> Result<()> {
        lock(&self.state).stream.start_profile()
    }

    pub(super) async fn finish_profile(&self) -> Result<Profile> {
        let profiler = lock(&self.state).stream.stop_profile()?;
        self.synchronize(Wait::Here).await?;
        profiler.ok_or_else(|| error!(Device, "no profile is being taken"))?.finish().await
    }

    pub(super) fn shaders(&self) -> Vec<ShaderSource> {
        lock(&self.state).pipelines.sources()
    }
}

impl State {
    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        if let Some(buffer) = self.pool.reuse(bytes) {
            return self.raw.check().map(|()| buffer);
        }
        let (size, live, budget) = (self.pool.size_class(bytes), self.tally.live_bytes.get(), self.budget);
        self.shrink_pool(self.pool.cap().min(budget).saturating_sub(size));
        let fits = live + size <= budget;
        ensure!(fits, OutOfMemory, "no room for {size} bytes beside the {live} in use, within the budget of {budget}");
        match self.pool.create(&self.raw, bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                // The driver frees a buffer only once the work that uses it has run.
                self.shrink_pool(0);
                self.stream.submit()?;
                self.raw.poll(None)?;
                let failed =
                    |_| error!(OutOfMemory, "the device has no room for {size} bytes beside the {live} in use");
                self.pool.create(&self.raw, bytes).map_err(failed)
            }
            created => created,
        }
    }

    fn shrink_pool(&mut self, bytes: u64) {
        self.stream.forget(&[self.pool.shrink_to(bytes), self.pool.drop_retired()].concat());
    }

    fn poison(&mut self, block: &Block) -> Result<()> {
        // A NaN as f32, and twice as f16 or bf16.
        self.stream.upload(block, &0x7fc1_7fc1_u32.to_le_bytes().repeat(block.size as usize / 4))
    }
}
