//! The variants that the crate assembles. Ops are called on wgpu's `noop` backend, which takes any features and limits
//! and executes nothing, so a large size costs no more than its buffers.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use wspore::wgpu::{self, Features, Limits, NoopBackendOptions};
use wspore::{DType, Device, DeviceKind, DeviceOptions, ShaderSource, Tensor, Tiles};

use crate::draw::{self, Draw, Size};
use crate::realistic::{Calls, differentiate};
use crate::{parallel, rows, sources};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// A kind of adapter, as far as shaders depend on it.
#[derive(Debug)]
struct Adapter(Tiles, Offer);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Offer {
    /// WebGPU's default limits, with no optional feature.
    Baseline,
    /// Less workgroup memory than that, which products must fit, and so few bindings that operands are packed.
    Downlevel,
    /// Generous limits, 64-bit words, `f16`, and subgroups whose size is between these.
    Features(u32, u32),
    /// Bindings so small that the property tests' tensors take several pages.
    SmallBindings,
}

const ADAPTERS: [Adapter; 6] = [
    Adapter(Tiles::Hardware, Offer::Baseline),
    Adapter(Tiles::Hardware, Offer::Features(4, 64)),
    Adapter(Tiles::Software, Offer::Baseline),
    Adapter(Tiles::Software, Offer::Features(8, 8)),
    Adapter(Tiles::Hardware, Offer::SmallBindings),
    Adapter(Tiles::Hardware, Offer::Downlevel),
];

/// Replaces `folder` with a file for each variant.
pub fn write(folder: &Path) -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let seed = std::env::var("WSPORE_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let mut all = cooperative().map_err(|error| format!("cooperative matrices: {error}"))?;
    for (adapter, shaders) in ADAPTERS.iter().zip(parallel::map(&ADAPTERS, |adapter| adapter.shaders(seed))) {
        all.extend(shaders.map_err(|error| format!("{adapter:?}: {error}"))?);
    }
    let all = sources::distinct(all);
    sources::check_all_are_reached(&all, |_| false)?;
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    std::fs::create_dir_all(folder)?;
    for (number, source) in all.iter().enumerate() {
        std::fs::write(folder.join(format!("{}-{number}.wgsl", source.name.replace('+', "_"))), &source.wgsl)?;
    }
    eprintln!("assembled {} shaders in {:.0?}, into {}", all.len(), start.elapsed(), folder.display());
    Ok(())
}

impl Adapter {
    fn shaders(&self, seed: u64) -> Outcome<Vec<ShaderSource>> {
        let device = self.open()?;
        let (is_baseline, is_downlevel) = (!matches!(self.1, Offer::Features(..)), self.1 == Offer::Downlevel);
        let real = Device::new(lavapipe().tiles(self.0).baseline(is_baseline).downlevel(is_downlevel))?;
        for row in rows::all() {
            // An op that reads a size back must really run.
            let device = if rows::FALL_BACK.contains(&row.name) { &real } else { &device };
            call(&row, device, seed).map_err(|error| format!("{}: {error}", row.name))?;
        }
        if self.1 != Offer::SmallBindings {
            Calls(&device).all()?;
        }
        Ok([device.shaders(), real.shaders()].concat())
    }

    fn open(&self) -> Outcome<Device> {
        let Self(tiles, offer) = *self;
        let generous = Limits {
            max_storage_buffers_per_shader_stage: 24,
            max_compute_workgroup_storage_size: 32 << 10,
            ..Limits::defaults()
        };
        let (required_limits, subgroups) = match offer {
            Offer::Baseline => (Limits::defaults(), None),
            Offer::Downlevel => (Limits::downlevel_defaults(), None),
            Offer::Features(least, most) => (generous, Some((least, most))),
            Offer::SmallBindings => (generous, None),
        };
        let optional = Features::SUBGROUP | Features::SHADER_INT64 | Features::SHADER_F16;
        let required_features = subgroups.map_or(Features::empty(), |_| optional);
        let (subgroup_min_size, subgroup_max_size) = subgroups.unzip();
        let noop = NoopBackendOptions { subgroup_min_size, subgroup_max_size, ..NoopBackendOptions::enabled() };
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::NOOP,
            flags: wgpu::InstanceFlags::empty(),
            backend_options: wgpu::BackendOptions { noop, ..Default::default() },
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (raw, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
        let options = DeviceOptions::default().tiles(tiles).baseline(false).verify(false).native_f16(true);
        let device = Device::from_wgpu(&raw, &queue, options.clone())?;
        if offer != Offer::SmallBindings {
            return Ok(device);
        }
        Ok(Device::from_wgpu(&raw, &queue, options.binding_bytes(draw::small_binding(&device)))?)
    }
}

/// Calls a row of the property tests, and its gradients, in each of its dtypes.
fn call(row: &rows::Row, device: &Device, seed: u64) -> Outcome {
    let mut rng = row.rng(seed);
    for (position, &dtype) in row.dtypes.iter().enumerate() {
        let flavours = [(Size::Large, false), (Size::Small, true), (Size::Large, true), (Size::Small, false)];
        // As in the property tests, only the first dtype meets every flavour.
        let (first, count) = if position == 0 { (0, 4) } else { (rng.usize(..4), 1) };
        for &(size, is_view) in &flavours[first..][..count] {
            let mut draw = Draw { rng: rng.fork(), dtype, size, host: Device::host() };
            let case = (row.build)(&mut draw);
            let moved = case.inputs.iter().map(|x| if is_view { draw.view(x, device) } else { x.to_device(device) });
            let order = if dtype.is_float() && dtype != DType::F64 { case.order } else { 0 };
            differentiate(&|x| (case.run)(x, device), &moved.collect::<Result<Vec<_>, _>>()?, order)?;
        }
    }
    Ok(())
}

/// `check` points wgpu at conda-forge's.
fn lavapipe() -> DeviceOptions {
    DeviceOptions::default().kind(DeviceKind::Software).verify(false)
}

/// Only a device that the crate opens itself has cooperative matrices, so these really run.
fn cooperative() -> Outcome<Vec<ShaderSource>> {
    // Poison also brings in the shaders that only tests and Metal use.
    let device = Device::new(lavapipe().baseline(false).cooperative(true).poison(true))?;
    let x = Tensor::ones([64, 64], DType::F16, &device)?;
    x.matmul(&x)?;
    let mut shaders = device.shaders();
    let small = shaders.iter().find(|shader| shader.wgsl.contains("coop_mat8x8"));
    let mut large =
        small.ok_or(format!("{device} has none; micromamba is needed to install a driver that has"))?.clone();
    // No driver here has NVIDIA's shape, whose shader differs only in these.
    for (from, to) in [
        ("coop_mat8x8", "coop_mat16x16"),
        ("const EDGE = 8u;", "const EDGE = 16u;"),
        ("const STEPS = 8u;", "const STEPS = 16u;"),
        ("const SIDE = 16u;", "const SIDE = 32u;"),
        ("const LANES = 32u;", "const LANES = 128u;"),
    ] {
        if !large.wgsl.contains(from) {
            return Err(format!("{} has no `{from}`", large.name).into());
        }
        large.wgsl = large.wgsl.replace(from, to);
    }
    shaders.push(large);
    Ok(shaders)
}
