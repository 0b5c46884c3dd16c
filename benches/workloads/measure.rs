//! Running one workload in one mode.

use wspore::wgpu::Features;
use wspore::{Device, Mode, Profile, jit};

use crate::check::Expected;
use crate::common::Outcome;
use crate::common::data::Elements;
use crate::common::options::Options;
use crate::common::suite::Workload;
use crate::common::timing::{calls_per_sample, median, timed, warm_ms};
use crate::programs::{prepare, upload};

pub struct Row<'a> {
    pub workload: &'a Workload,
    pub mode: Mode,
    pub cold_ms: f64,
    pub warm_ms: f64,
    /// What a warm call costs the calling thread, up to and including the submit.
    pub issue_ms: f64,
    /// For each warm call, rounded up.
    pub dispatches: u64,
    pub allocations: u64,
    pub pipelines: u64,
    /// The most in use during a warm call, with its operands, weights and optimizer state.
    pub peak_bytes: Option<u64>,
    pub profile: Option<Profile>,
}

pub fn measure<'a>(
    workload: &'a Workload,
    mode: Mode,
    elements: &[Elements],
    expected: &Expected,
    options: &Options,
) -> Outcome<Row<'a>> {
    // A new device has no pipelines and an empty pool.
    let device = Device::auto()?;
    let (program, arguments) = prepare(workload.op, upload(workload, elements, &device)?, options)?;
    let program = jit(program).mode(mode).strict(true);
    let call = || program.call(arguments.clone());
    device.synchronize()?;

    let (first, cold_ms) = timed(|| {
        let results = call()?;
        device.synchronize()?;
        Ok(results)
    })?;
    expected.check(0, &first)?;
    drop(first);
    // In graph mode this is the first replay.
    expected.check(1, &call()?)?;

    let mut issue_ms = Vec::new();
    let mut sample = |calls: usize| {
        // Only the first call finds the device idle, and so cannot be kept waiting by the one before it.
        issue_ms.push(timed(|| Ok(call().and_then(|_| device.flush())?))?.1);
        (1..calls).try_for_each(|_| call().map(drop))?;
        Ok(device.synchronize()?)
    };
    // A step that cannot update in place alternates between two sets of buffers, which takes another call to settle.
    sample(calls_per_sample(options.size))?;
    let before = device.counters();
    let warm_ms = warm_ms(options, &mut sample)?;
    let after = device.counters();

    let issue_ms = issue_ms.split_off(1);
    let calls = (issue_ms.len() * calls_per_sample(options.size)) as u64;
    let profile = profile(&device, call)?;
    if options.profile && profile.is_none() {
        return Err("--profile needs an adapter with timestamp queries".into());
    }
    Ok(Row {
        workload,
        mode,
        cold_ms,
        warm_ms,
        issue_ms: median(issue_ms),
        dispatches: (after.dispatches - before.dispatches).div_ceil(calls),
        allocations: (after.allocations - before.allocations).div_ceil(calls),
        pipelines: after.pipelines,
        peak_bytes: profile.as_ref().map(Profile::peak_bytes),
        profile: profile.filter(|_| options.profile),
    })
}

/// The profile of a call, on a device that can take one. The device's own peak would be that of the first call.
pub fn profile<T>(device: &Device, call: impl FnOnce() -> wspore::Result<T>) -> Outcome<Option<Profile>> {
    let has_queries = device.wgpu().is_some_and(|(raw, _)| raw.features().contains(Features::TIMESTAMP_QUERY));
    Ok(has_queries.then(|| device.profile(call)).transpose()?.map(|(_, profile)| profile))
}
