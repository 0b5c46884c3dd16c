//! What an adapter's limits and features mean for lowering.

use super::DeviceOptions;
use crate::program::{Choices, Target, Tiles};

/// What is known of an open device.
pub(super) struct Abilities {
    pub limits: wgpu::Limits,
    pub features: wgpu::Features,
    pub device_type: wgpu::DeviceType,
    pub is_llvmpipe: bool,
    /// The least and the greatest size of a subgroup.
    pub subgroup_sizes: [u32; 2],
    /// The side of the cooperative matrices that were switched on.
    pub cooperative: Option<usize>,
}

impl Abilities {
    pub fn of(device: &wgpu::Device, cooperative: Option<usize>) -> Self {
        let info = device.adapter_info();
        Self {
            limits: device.limits(),
            features: device.features(),
            device_type: info.device_type,
            is_llvmpipe: info.name.starts_with("llvmpipe"),
            subgroup_sizes: [info.subgroup_min_size, info.subgroup_max_size],
            cooperative,
        }
    }

    /// The least that WebGPU promises.
    pub fn baseline() -> Self {
        let (limits, features) = (wgpu::Limits::defaults(), wgpu::Features::empty());
        Self {
            limits,
            features,
            device_type: wgpu::DeviceType::Other,
            is_llvmpipe: false,
            subgroup_sizes: [4, 128],
            cooperative: None,
        }
    }

    pub fn target(&self, options: &DeviceOptions) -> Target {
        let Self { limits, features, device_type, .. } = self;
        let is_software = *device_type == wgpu::DeviceType::Cpu;
        let tiles = options.tiles.unwrap_or(if is_software { Tiles::Software } else { Tiles::Hardware });
        // Rounded down, so that padding never takes a buffer or a binding past its limit.
        let whole = |bytes: u64| bytes / 256 * 256;
        // Metal has one table for buffers of every kind, and the parameters take an entry of it.
        let beside_params = limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1);
        // A browser wants other WGSL for subgroups than naga does.
        let has_subgroups = features.contains(wgpu::Features::SUBGROUP) && !cfg!(target_family = "wasm");
        Target {
            tiles,
            choices: Choices::default(),
            bindings: limits.max_storage_buffers_per_shader_stage.min(beside_params) as usize,
            binding_bytes: whole(limits.max_storage_buffer_binding_size.min(options.binding_bytes.unwrap_or(u64::MAX))),
            binding_alignment: limits.min_storage_buffer_offset_alignment.into(),
            buffer_bytes: whole(limits.max_buffer_size),
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            // Windows resets a GPU after 2 s. Each of these is a fraction of that for the slowest of its kind, and a
            // GPU of unknown kind, as in a browser, may be integrated.
            submit_work: match device_type {
                wgpu::DeviceType::DiscreteGpu => 1 << 36,
                wgpu::DeviceType::Cpu => 1 << 31,
                _ => 1 << 33,
            },
            long_words: features.contains(wgpu::Features::SHADER_INT64) && tiles == Tiles::Software,
            // Correcting a quotient would triple the time of Adam's update there.
            divides_exactly: self.is_llvmpipe && tiles == Tiles::Software && options.loose != Some(true),
            subgroup_sizes: has_subgroups.then(|| self.subgroup_sizes.map(|size| size as usize)),
            cooperative: self.cooperative,
            in_place: options.in_place != Some(false),
        }
    }
}

/// A device in a few named lines, for a bug report.
pub(super) fn facts(info: &wgpu::AdapterInfo, target: &Target) -> [(&'static str, String); 5] {
    let wgpu::AdapterInfo { name, vendor, device, device_type, driver, driver_info, backend, .. } = info;
    let Target { tiles, bindings, workgroup_bytes, .. } = target;
    let [binding, buffer] = [target.binding_bytes, target.buffer_bytes].map(|bytes| bytes >> 20);
    let features = [
        target.subgroup_sizes.map(|[least, most]| format!("subgroups of {least} to {most}")),
        target.cooperative.map(|side| format!("cooperative matrices of {side} x {side}")),
        target.long_words.then(|| "64-bit words".into()),
    ];
    let features: Vec<_> = features.into_iter().flatten().collect();
    [
        ("adapter", format!("{name} ({device_type:?}, {vendor:04x}:{device:04x})")),
        ("driver", format!("{backend} {driver} {driver_info}").trim().into()),
        (
            "limits",
            format!(
                "{bindings} bindings of {binding} MiB, buffers of {buffer} MiB, {workgroup_bytes} bytes a workgroup"
            ),
        ),
        ("tiles", format!("{tiles:?}").to_lowercase()),
        ("features", if features.is_empty() { "none".into() } else { features.join(", ") }),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What wgpu reports for an Apple GPU.
    fn apple() -> Abilities {
        let limits = wgpu::Limits {
            max_storage_buffers_per_shader_stage: 29,
            max_buffers_and_acceleration_structures_per_shader_stage: 29,
            ..wgpu::Limits::defaults()
        };
        let (features, device_type) = (wgpu::Features::SUBGROUP, wgpu::DeviceType::IntegratedGpu);
        Abilities { limits, features, device_type, subgroup_sizes: [4, 64], ..Abilities::baseline() }
    }

    #[test]
    fn metal_keeps_a_binding_for_the_parameters_and_gets_subgroups() {
        let target = apple().target(&DeviceOptions::default());
        assert_eq!((target.bindings, target.subgroup_sizes), (28, Some([4, 64])));
    }

    #[test]
    fn only_a_discrete_gpu_gets_long_submits() {
        use wgpu::DeviceType::{DiscreteGpu, IntegratedGpu, Other, VirtualGpu};
        let work = |device_type| Abilities { device_type, ..apple() }.target(&DeviceOptions::default()).submit_work;
        assert_eq!([DiscreteGpu, IntegratedGpu, VirtualGpu, Other].map(work), [1 << 36, 1 << 33, 1 << 33, 1 << 33]);
    }
}
