//! Layers, losses, optimizers, training and files. The expected values in `data/` come from PyTorch and its peers, by
//! the `make_*.py` scripts, and those in `release/` from release 0.1.

mod activations;
mod bags;
mod checkpoints;
mod datasets;
mod dropped;
mod dtypes;
mod files;
mod foreign;
mod layers;
mod lora;
mod losses;
mod metrics;
mod model;
mod npy;
mod optimizers;
mod precision;
mod release;
mod rules;
mod saving;
mod shards;
mod sparse;
mod transforms;
mod volumes;

use std::path::{Path, PathBuf};

use wspore::io::{LoadOptions, TensorFile, load_weights};
use wspore::nn::Module;
use wspore::{DType, Device, Generator, Mode, Tensor};

const MODES: [Mode; 2] = [Mode::Eager, Mode::Graph];

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/training/data").join(name)
}

/// Asserts that the call fails with `Format`, and that its message gives the cause.
#[track_caller]
fn assert_bad_file<T: std::fmt::Debug>(result: wspore::Result<T>, cause: &str) {
    let error = result.expect_err(cause);
    assert!(error.kind() == wspore::ErrorKind::Format && error.message().contains(cause), "{error:?} lacks {cause:?}");
}

/// A generator on a device of the test's own.
fn random() -> Generator {
    Generator::new(0, &Device::auto().unwrap()).unwrap()
}

/// PyTorch's tensor of this name, if there is one.
fn expected(name: &str, device: &Device) -> Option<Tensor> {
    let read = |file| TensorFile::open(data(file)).unwrap().read(name, device).ok();
    read("pytorch.safetensors").or_else(|| read("rules.safetensors"))
}

fn load_expected(prefix: &str, module: &impl Module) {
    let options = LoadOptions::default().strip_prefix(prefix).allow_unexpected(true);
    if !module.named_state().is_empty() {
        load_weights(data("pytorch.safetensors"), module, options).unwrap();
    }
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.to_device(&Device::host()).unwrap().cast(DType::F64).unwrap().to_vec().unwrap()
}

/// Within the conformance tolerance for f32.
#[track_caller]
fn assert_matches(got: &Tensor, name: &str) {
    let want = expected(name, &Device::host()).unwrap_or_else(|| panic!("PyTorch has no {name}"));
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{name}");
    for (got, want) in numbers(got).into_iter().zip(numbers(&want)) {
        assert!(approx::relative_eq!(got, want, epsilon = 1e-5, max_relative = 1e-4), "{name}: {got}, not {want}");
    }
}

/// Within `tolerance`, absolute or relative. An infinity matches only itself.
#[track_caller]
fn assert_close(got: &[f64], want: &[f64], tolerance: f64) {
    assert!(approx::relative_eq!(got, want, epsilon = tolerance, max_relative = tolerance), "{got:?}, not {want:?}");
}
