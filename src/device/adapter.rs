//! Choosing an adapter and opening it.

use super::scope::Raw;
use super::{DeviceKind, DeviceOptions, Wanted};
use crate::error::{Result, ensure, error};

pub(super) struct OpenAdapter {
    pub raw: Raw,
    pub name: String,
    pub kind: DeviceKind,
    /// The side of the cooperative matrices that were switched on.
    pub cooperative: Option<usize>,
}

impl OpenAdapter {
    pub fn borrowed(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let limits = device.limits();
        let found = (limits.max_storage_buffers_per_shader_stage, limits.max_compute_invocations_per_workgroup);
        let is_enough = found.0 >= 4 && found.1 >= 256 && limits.max_storage_buffer_binding_size >= 4096;
        ensure!(is_enough, Device, "needs 4 storage buffers and 256 invocations, and the device allows {found:?}");
        let info = device.adapter_info();
        Ok(Self {
            raw: Raw::new(device.clone(), queue.clone()),
            name: name_of(&info),
            kind: kind_of(&info),
            cooperative: None,
        })
    }
}

/// The adapters with compute shaders, best first.
pub(super) async fn list() -> Vec<wgpu::Adapter> {
    // Each device has its own instance: on GL, devices that share one crash when threads use them at once.
    let instance = wgpu::Instance::new(instance_descriptor());
    let mut adapters = if cfg!(target_family = "wasm") {
        // A browser shows one adapter, which is the integrated GPU unless it is asked for another.
        let options = wgpu::RequestAdapterOptions { power_preference: power_preference(), ..Default::default() };
        Vec::from_iter(instance.request_adapter(&options).await.ok())
    } else {
        instance.enumerate_adapters(wgpu::Backends::all()).await
    };
    adapters
        .retain(|adapter| adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS));
    adapters.sort_by_key(|adapter| preference(&adapter.get_info()));
    adapters
}

fn instance_descriptor() -> wgpu::InstanceDescriptor {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    // Without a threshold, Vulkan and Direct3D 12 page past the system's budget instead of failing. The margin is for
    // what the driver allocates by itself, where running out loses the device.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
    descriptor
}

fn power_preference() -> wgpu::PowerPreference {
    wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance)
}

/// The best adapter that `options` allow, or `None` for the host.
pub(super) async fn open(options: &DeviceOptions) -> Result<Option<OpenAdapter>> {
    if let Some(position) = options.adapter {
        let adapters = list().await;
        ensure!(position < adapters.len(), Device, "there is no adapter {position} among {}", adapters.len());
        return request(&adapters[position], options).await.map(Some);
    }
    let kind = match options.wanted {
        Some(Wanted::Cpu | Wanted::References) => return Ok(None),
        Some(Wanted::Adapter(kind)) => Some(kind),
        None => None,
    };
    let named = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let mut adapters = list().await;
    adapters.retain(|adapter| {
        let info = adapter.get_info();
        kind.is_none_or(|kind| kind == kind_of(&info)) && info.name.to_lowercase().contains(&named)
    });

    let mut refusals = String::new();
    for adapter in adapters {
        match request(&adapter, options).await {
            Ok(opened) => return Ok(Some(opened)),
            Err(error) => {
                log::warn!("{error}");
                refusals += &format!("; {error}");
            }
        }
    }
    ensure!(named.is_empty(), Device, "no adapter matches WGPU_ADAPTER_NAME={named:?}{refusals}");
    match kind {
        Some(DeviceKind::Gpu) => Err(error!(Device, "a GPU was asked for, and none was found{refusals}")),
        Some(_) => Err(error!(Device, "a software adapter was asked for, and none was found{refusals}")),
        None => {
            log::warn!("no adapter was found, so ops run on the host");
            Ok(None)
        }
    }
}

pub(super) fn name_of(info: &wgpu::AdapterInfo) -> String {
    let driver = format!("{} {} {}", info.backend, info.driver, info.driver_info);
    format!("{} [{}]", info.name, driver.split_whitespace().collect::<Vec<_>>().join(" ")).trim().into()
}

fn kind_of(info: &wgpu::AdapterInfo) -> DeviceKind {
    if info.device_type == wgpu::DeviceType::Cpu { DeviceKind::Software } else { DeviceKind::Gpu }
}

/// Lower is better: hardware, then any backend before GL, then the kind of GPU that `WGPU_POWER_PREF` favours.
fn preference(info: &wgpu::AdapterInfo) -> (bool, bool, bool) {
    let favoured = match power_preference() {
        wgpu::PowerPreference::LowPower => wgpu::DeviceType::IntegratedGpu,
        _ => wgpu::DeviceType::DiscreteGpu,
    };
    (kind_of(info) != DeviceKind::Gpu, info.backend == wgpu::Backend::Gl, info.device_type != favoured)
}

/// What is switched on wherever the adapter has it.
const OPTIONAL: wgpu::Features = wgpu::Features::TIMESTAMP_QUERY
    .union(wgpu::Features::SUBGROUP)
    .union(wgpu::Features::SHADER_INT64)
    .union(wgpu::Features::SHADER_F16);

const COOPERATIVE: wgpu::Features =
    wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(wgpu::Features::SHADER_F16).union(wgpu::Features::SUBGROUP);

/// The largest square shape that WGSL can name.
fn cooperative(adapter: &wgpu::Adapter) -> Option<usize> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let shapes = adapter.cooperative_matrix_properties();
    let is_listed = |&side: &u32| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [side; 3] && (shape.ab_type, shape.cr_type) == (F16, F32)
        })
    };
    [16, 8].into_iter().find(is_listed).filter(|_| adapter.features().contains(COOPERATIVE)).map(|side| side as usize)
}

async fn request(adapter: &wgpu::Adapter, options: &DeviceOptions) -> Result<OpenAdapter> {
    let info = adapter.get_info();
    let name = name_of(&info);
    let least = match (options.downlevel, options.baseline) {
        (Some(true), _) => Some(wgpu::Limits::downlevel_defaults()),
        (_, baseline) => (baseline == Some(true)).then(wgpu::Limits::defaults),
    };
    let cooperative = cooperative(adapter).filter(|_| options.cooperative == Some(true) && least.is_none());
    let (required_features, required_limits) = match least {
        Some(least) => (wgpu::Features::empty(), least.or_worse_values_from(&adapter.limits())),
        None => (adapter.features() & OPTIONAL, adapter.limits()),
    };
    let mut descriptor =
        wgpu::DeviceDescriptor { label: Some("wspore"), required_features, required_limits, ..Default::default() };
    if cooperative.is_some() {
        descriptor.required_features |= COOPERATIVE;
        // SAFETY: the user has opted in. The one kernel that uses the feature keeps to a shape that the adapter lists,
        // to uniform control flow, and to matrices that are padded to whole tiles.
        #[expect(unsafe_code)]
        let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
        descriptor.experimental_features = consent;
    }
    let (device, queue) =
        adapter.request_device(&descriptor).await.map_err(|error| error!(Device, "{name} did not open: {error}"))?;
    let raw = Raw::new(device, queue);
    raw.watch_for_loss();
    Ok(OpenAdapter { raw, name, kind: kind_of(&info), cooperative })
}
