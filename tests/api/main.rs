//! Behaviour that a table of cases cannot hold: errors, counters, threads and state.

mod elementwise;
mod index;
mod layout;
mod linalg;
mod norm;
mod random;

use wspore::{Device, DeviceKind};

/// A device of the test's own, so that its counters are too.
fn device() -> Device {
    Device::auto().expect("a device opens")
}

/// Whether shaders run, and so whether the counters of dispatches and memory move.
fn has_adapter(device: &Device) -> bool {
    device.kind() != DeviceKind::Host
}
