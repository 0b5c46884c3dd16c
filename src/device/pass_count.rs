//! Finds out whether the driver has dropped work. macOS aborts a command buffer that runs too long, with those around
//! it, and wgpu never asks how one ended, so a read would give whatever its buffer held before. Each pass therefore
//! ends by adding to a count on the device, and each read compares that with the host's.

use std::sync::Arc;

use super::executable::Dispatch;
use super::pipelines::Pipelines;
use super::pool::Allocation;
use super::scope::Raw;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::program::{Fusion, Kernel, Program, Target};
use crate::wgsl::{ParamsHeader, source};

pub(super) struct PassCount {
    dispatch: Dispatch,
    pub allocation: Arc<Allocation>,
    /// What the device's count is, once all that was submitted has run.
    pub expected: u32,
}

impl PassCount {
    pub fn new(raw: &Raw, target: &Target, pipelines: &Pipelines) -> Result<Self> {
        let mut program = Program::new(target);
        let count = program.allocate(&TensorType::new(DType::U32, [1]))?;
        let kernel = Kernel::groups(source!("lib/pass_count.wgsl"), "count_pass", 1, 1);
        program.launch(kernel.param("stamp", 0u32).output("count", &count))?;
        let lowered = program.finish(&[count], Fusion::Off)?;
        let launch = Vec::from_iter(lowered.launches()).remove(0);
        let pipeline = pipelines.get([&launch.shader].into_iter()).remove(0)?;
        let dispatch = Vec::from_iter(Dispatch::split(launch, &pipeline, u64::MAX)).remove(0);
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        Ok(Self { dispatch, allocation: Allocation::new(raw.buffer(256, usage)?, 256), expected: 0 })
    }

    /// The dispatch that adds `stamp` to the count.
    pub fn adding(&self, stamp: u32) -> Dispatch {
        let mut dispatch = self.dispatch.clone();
        dispatch.params[ParamsHeader::WORDS.len()] = stamp;
        dispatch
    }
}
