//! What `wspore::onnx` does beside its operators, whose tests are in tests/onnx.

#[path = "../common/capped.rs"]
mod capped;
mod draft;
mod fusion;
mod loading;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod mutation;
mod running;
mod training;

use std::fmt::Debug;

use wspore::{Device, ErrorKind, Result, Tensor};

fn device() -> Device {
    Device::auto().expect("a device opens")
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, reason: &str) {
    let error = result.expect_err(reason);
    assert!(error.kind() == kind && error.message().contains(reason), "{error:?}");
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor) {
    assert!(got.shape() == want.shape() && got.all_close(want, 1e-4, 1e-5).unwrap(), "{got}, not {want}");
}
