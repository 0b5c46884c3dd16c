//! Behaviour that a table of cases cannot hold: errors, counters, threads and state.

mod cache;
#[path = "../common/mod.rs"]
mod common;
mod custom;
mod doctor;
mod drivers;
mod elementwise;
mod endurance;
mod epilogues;
mod ergonomics;
mod faults;
mod gguf;
mod gradients;
mod graph_plans;
mod graph_tools;
mod graph_traps;
mod halves;
mod host_memory;
mod index;
mod interop;
mod layout;
mod linalg;
mod memory;
mod misuse;
mod norm;
mod quantized;
mod random;
mod sampling;
mod structure;
mod tape;
mod tensors;
mod tiles;

use wspore::{Device, DeviceKind, Tensor};

/// A device of the test's own, so that its counters are too.
fn device() -> Device {
    Device::auto().expect("a device opens")
}

/// Whether shaders run, and so whether the counters of dispatches and memory move.
fn has_adapter(device: &Device) -> bool {
    device.kind() != DeviceKind::Host
}

/// Whether `Device::profile` works, which needs timestamp queries.
fn can_profile(device: &Device) -> bool {
    device.wgpu().is_some_and(|(raw, _)| raw.features().contains(wspore::wgpu::Features::TIMESTAMP_QUERY))
}

fn vector<const N: usize>(values: [f32; N], device: &Device) -> Tensor {
    Tensor::new([N], values, device).expect("a vector uploads")
}

#[track_caller]
fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().expect("the tensor reads")
}
