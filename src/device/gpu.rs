//! A device with an adapter.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::adapter::OpenAdapter;
use super::executable::Executable;
use super::ledger::Label;
use super::pass_count::PassCount;
use super::pipelines::Pipelines;
use super::pool::{Allocation, Pool};
use super::readback::Read;
use super::run::{InputBuffer, Issued, Run};
use super::state::DeviceState;
use super::submitter::Submitter;
use super::target::{Abilities, facts};
use super::tuning::TuningFile;
use super::{Buffer, DeviceOptions, Profile, ShaderSource, Tally, Wait};
use crate::error::{Result, ensure, error};
use crate::host::try_to_vec;
use crate::layout::TensorType;
use crate::program::{Fit, Lowered, Target};
use crate::sync::lock;
use crate::wgsl::Shader;

pub(crate) struct Gpu {
    pub target: Target,
    pub verifies: bool,
    pub tuning: Option<TuningFile>,
    is_gl: bool,
    pipelines: Pipelines,
    /// On GL even waiting and compiling are done under this lock, because a thread that finds the driver busy for long
    /// panics.
    state: Arc<Mutex<DeviceState>>,
}

impl Gpu {
    pub(super) fn new(opened: &OpenAdapter, options: &DeviceOptions, tally: Arc<Tally>) -> Result<Self> {
        let raw = opened.raw.clone();
        let mut target = Abilities::of(&raw.device, opened.cooperative).target(options);
        let tuning =
            options.tuning.as_ref().map(|path| TuningFile::new(path, &raw.device.adapter_info(), target.tiles));
        target.choices = options.choices.or_else(|| tuning.as_ref()?.load()).unwrap_or_default();
        let pipelines = Pipelines::new(raw.clone(), tally.clone(), options.clone(), target.clone());
        let mut submitter = Submitter::new(raw.clone(), &target, tally.clone())?;
        // Other backends report lost work. Tests count passes too, so that this runs without a Mac.
        if raw.device.adapter_info().backend == wgpu::Backend::Metal || options.poison || options.skipped_pass.is_some()
        {
            submitter.pass_count = Some(PassCount::new(&raw, &target, &pipelines)?);
        }
        submitter.skipped_pass = options.skipped_pass;
        let (is_gl, pool) = (raw.is_gl, Pool::new(target.buffer_bytes, tally.clone()));
        let state = Arc::new(Mutex::new(DeviceState::new(raw, pool, submitter, tally, options)));
        Ok(Self { target, verifies: options.verify == Some(true), tuning, is_gl, pipelines, state })
    }

    /// A buffer with the elements of a tensor of `ty`.
    pub fn upload(&self, ty: &TensorType, bytes: &[u8], fit: Fit) -> Result<Arc<Buffer>> {
        let mut state = lock(&self.state);
        let buffer = state.allocate(&Label { op: "upload".into(), ty: ty.clone(), fit })?;
        state.poison(&buffer.allocation)?;
        state.with_room(bytes.len() as u64, &"an upload", |state| state.submitter.upload(&buffer.allocation, bytes))?;
        Ok(Arc::new(buffer))
    }

    /// Builds the pipelines of `lowered`. `name` gives the name of the op with that index.
    pub fn prepare<'a>(&self, lowered: Lowered, name: impl Fn(usize) -> &'a str) -> Result<Executable> {
        let _alone = self.is_gl.then(|| lock(&self.state));
        Executable::new(lowered, &self.pipelines, self.target.submit_work, name)
    }

    /// The text that this adapter gets for `shader`.
    pub fn assemble(&self, shader: &Shader) -> String {
        self.pipelines.assemble(shader)
    }

    /// Queues `executable`. If that fails, every input is as it was.
    pub fn run(&self, executable: &Executable, inputs: &[InputBuffer]) -> Result<Issued> {
        Run::all(&mut lock(&self.state), executable, inputs)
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
        try_to_vec(&read.wait().await?[skipped as usize..][..length])
    }

    pub(super) async fn synchronize(&self, wait: Wait) -> Result<()> {
        self.download(None, 0, 4, wait)?.wait().await.map(drop)
    }

    fn download(&self, allocation: Option<&Allocation>, start: u64, bytes: u64, wait: Wait) -> Result<Read> {
        let read = lock(&self.state)
            .with_room(bytes, &"a read", |state| state.submitter.download(allocation, start, bytes))?;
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
        let mut state = lock(&self.state);
        state.submitter.start_profile().map(|()| state.pool.watch_peak())
    }

    pub(super) async fn finish_profile(&self) -> Result<Profile> {
        let (peak, profiler) = {
            let mut state = lock(&self.state);
            (state.pool.take_peak(), state.submitter.stop_profile()?)
        };
        self.synchronize(Wait::Here).await?;
        profiler.ok_or_else(|| error!(Device, "no profile is being taken"))?.finish(peak).await
    }

    pub(super) fn shaders(&self) -> Vec<ShaderSource> {
        self.pipelines.sources()
    }
}
