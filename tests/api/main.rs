//! Behaviour that a table of cases cannot hold: errors, counters, threads and state.

mod cache;
#[path = "../common/capped.rs"]
mod capped;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "cpu")]
mod cpu;
mod custom;
mod doctor;
mod draws;
mod drivers;
mod einsum;
mod elementwise;
mod endurance;
mod epilogues;
mod ergonomics;
mod factorizations;
mod fake_quant;
mod faults;
mod fourier;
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
mod mutation;
mod norm;
mod quantized;
mod random;
mod recompute;
mod sampling;
mod scans;
mod special;
mod structure;
mod tape;
mod tensors;
mod tiles;
mod transform_pairs;
mod transforms;
mod vision;
mod vmap;
mod volumes;
mod weight_files;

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

/// Within the conformance tolerance for f32, taken from the largest element.
#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor, what: &str) {
    assert_eq!(got.shape(), want.shape(), "{what}");
    let (got, want) = (floats(got), floats(want));
    let tolerance = 1e-4 * want.iter().fold(0.1, |most, x| x.abs().max(most));
    assert!(got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= tolerance), "{what}: {got:?}, not {want:?}");
}

/// Asserts that the call fails, and that its message gives the reason.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: wspore::Result<T>, kind: wspore::ErrorKind, op: &str, reason: &str) {
    let error = result.expect_err(reason);
    assert!((error.kind(), error.op()) == (kind, op) && error.message().contains(reason), "{error:?}");
}

fn vector<const N: usize>(values: [f32; N], device: &Device) -> Tensor {
    Tensor::new([N], values, device).expect("a vector uploads")
}

#[track_caller]
fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().expect("the tensor reads")
}
