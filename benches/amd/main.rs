//! Puts the hot kernels through Mesa's RADV, for `benches/amd.sh`, and prints a line of JSON for each.
//!
//! A card that RADV only pretends to have compiles pipelines, but wgpu cannot open it. So the ops are called on wgpu's
//! `noop` backend, with that card's features and limits, and the shaders that they assemble go to Vulkan directly.

mod cases;
mod radv;

use std::error::Error;

use serde_json::json;
use wspore::{Device, DeviceOptions, Tiles};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let mut cases = cases::all();
    let is_whole_name = cases.iter().any(|case| case.name == filter);
    cases.retain(|case| if is_whole_name { case.name == filter } else { case.name.contains(&filter) });
    if cases.is_empty() {
        return Err(format!("no case's name contains {filter}").into());
    }

    let card = adapter(wgpu::Backends::VULKAN, Default::default())?;
    let (stand_in, queue) = stand_in(&card)?;
    let (compiler, driver) = (radv::Compiler::open()?, card.get_info().driver_info);
    // The probe cannot run here. `v_cvt_f16_f32` rounds to nearest-even, so a real card should pass it.
    let options = DeviceOptions::default().tiles(Tiles::Hardware).verify(false).native_f16(true);
    for case in cases {
        let device = Device::from_wgpu(&stand_in, &queue, options.clone())?;
        for shader in case.shaders(&device).map_err(|error| format!("{}: {error}", case.name))? {
            let radv::Compiled { statistics, code } = compiler.compile(&shader.wgsl)?;
            let (case, kernel) = (&case.name, shader.name);
            let row = json!({"driver": driver, "case": case, "kernel": kernel, "statistics": statistics, "code": code});
            println!("{row}");
        }
    }
    Ok(())
}

fn adapter(backends: wgpu::Backends, noop: wgpu::NoopBackendOptions) -> Outcome<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER,
        backend_options: wgpu::BackendOptions { noop, ..Default::default() },
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    Ok(pollster::block_on(instance.request_adapter(&Default::default()))?)
}

/// A device that offers what `card` does, and executes nothing.
fn stand_in(card: &wgpu::Adapter) -> Outcome<(wgpu::Device, wgpu::Queue)> {
    let (info, required_limits) = (card.get_info(), card.limits());
    let required_features = card.features() - wgpu::Features::all_experimental_mask();
    let noop = wgpu::NoopBackendOptions {
        enable: true,
        limits: Some(required_limits.clone()),
        features: Some(required_features),
        device_type: Some(wgpu::DeviceType::DiscreteGpu),
        subgroup_min_size: Some(info.subgroup_min_size),
        subgroup_max_size: Some(info.subgroup_max_size),
    };
    let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
    Ok(pollster::block_on(adapter(wgpu::Backends::NOOP, noop)?.request_device(&descriptor))?)
}
