//! What release 0.1 stored still opens whole, and training goes on from it as it did then. The script `write` made
//! `files/` with the release's own code.

mod programs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wspore::io::{LoadOptions, TensorFile, load_npy, load_weights, save_weights};
use wspore::{DType, Device, Generator, Mode, Result, Tensor};

use self::programs::{Layers, RULES, Run, STEPS, array};
use crate::numbers;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/training/release/files").join(name)
}

/// Within the conformance tolerance for f32, since the release ran on the host.
#[track_caller]
fn assert_losses(got: &Tensor, name: &str) -> Result<()> {
    let (got, want) = (numbers(got), TensorFile::open(stored("losses.safetensors"))?.read(name, &Device::host())?);
    let want = numbers(&want);
    assert!(
        approx::relative_eq!(&got[..], &want[..], epsilon = 1e-5, max_relative = 1e-4),
        "{name}: the losses are {got:?}, and the release's were {want:?}"
    );
    Ok(())
}

/// Every tensor of the stored file comes out of `save` again, with its name, type and bytes. The `safetensors` crate
/// reads both files, so that a fault in our reader cannot cancel out.
#[track_caller]
fn assert_loaded_whole(name: &str, save: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let contents = |path: &Path| -> BTreeMap<_, _> {
        let bytes = std::fs::read(path).unwrap();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        tensors.map(|(key, view)| (key, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))).collect()
    };
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join(name))?;
    let mut saved = contents(&folder.path().join(name));
    // Format 1 has these counts as one tensor, in the module's order.
    let count = |name: &str| Some(saved.get(&format!("optimizer.updates.{name}"))?.2.clone());
    let counts = ["0.weight", "1.weight", "1.bias", "4.weight", "4.bias"].map(count).into_iter().flatten().flatten();
    saved.insert("optimizer.updates".into(), (safetensors::Dtype::I32, vec![5], counts.collect()));
    for (key, want) in contents(&stored(name)) {
        assert_eq!(saved.get(&key), Some(&want), "{key} of {name}");
    }
    Ok(())
}

#[test]
fn training_resumes_from_each_checkpoint_to_the_same_losses() -> Result<()> {
    let (host, device) = (Device::host(), Device::auto()?);
    for rule in RULES {
        // Every fused step has shaders of its own to compile, so the adapter replays only one rule.
        let replaying = if rule == "adamw" { &device } else { &host };
        for (mode, device) in [(Mode::Eager, &device), (Mode::Graph, replaying)] {
            let (run, file) = (Run::new(rule, 3, device)?, format!("{rule}.safetensors"));
            run.checkpoint().load(stored(&file))?;
            assert_loaded_whole(&file, |path| run.checkpoint().save(path))?;
            assert_losses(&run.train(STEPS, mode)?, rule)?;
        }
    }
    Ok(())
}

#[test]
fn training_goes_on_from_a_weight_file_to_the_same_losses() -> Result<()> {
    // A weight file holds no generator for the batches, so this is the seed that the release went on with.
    let run = Run::new("adamw", 2, &Device::host())?;
    load_weights(stored("net.safetensors"), &run.net, LoadOptions::default())?;
    assert_loaded_whole("net.safetensors", |path| save_weights(path, &run.net))?;
    assert_losses(&run.train(STEPS, Mode::Eager)?, "net")
}

#[test]
fn the_weights_of_every_layer_load_whole() -> Result<()> {
    let layers = Layers::new(&Generator::new(3, &Device::host())?)?;
    load_weights(stored("layers.safetensors"), &layers, LoadOptions::default())?;
    assert_loaded_whole("layers.safetensors", |path| save_weights(path, &layers))
}

#[test]
fn arrays_of_every_dtype_load_whole() -> Result<()> {
    use DType::*;
    let device = Device::auto()?;
    // The release's dtypes, which a later `DType::ALL` may outgrow.
    for dtype in [F32, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool] {
        let (got, want) = (load_npy(stored(&format!("{dtype}.npy")), &device)?, array(dtype)?);
        assert_eq!((got.dtype(), got.shape(), got.to_bytes()?), (dtype, want.shape(), want.to_bytes()?));
    }
    Ok(())
}
