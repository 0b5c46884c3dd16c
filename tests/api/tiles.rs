//! Every shape of tile against the host, and the tuner's file that chooses among them.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use wspore::{ConvOptions, DType, Device, DeviceOptions, ErrorKind, Generator, Result, Tensor, Tiles, doctor, grad};

use crate::{device, has_adapter};

/// Options whose tuning file has an entry, which chooses nothing yet.
fn tuned(path: &Path, tiles: Tiles) -> Result<DeviceOptions> {
    let options = DeviceOptions::default().tiles(tiles).tuning(path);
    let report = doctor::tune(options.clone(), Duration::ZERO)?.to_string();
    assert_eq!(report.matches("out of time").count(), 3, "{report}");
    Ok(options)
}

fn edit(path: &Path, choices: Value) {
    let mut entries: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    entries.values_mut().for_each(|entry| *entry = choices.clone());
    std::fs::write(path, Value::Object(entries).to_string()).unwrap();
}

fn product_shader(options: &DeviceOptions) -> Result<String> {
    let device = Device::new(options.clone())?;
    let x = Tensor::ones([72, 72], DType::F32, &device)?;
    assert_eq!(x.matmul(&x)?.to_vec::<f32>()?, [72.0; 72 * 72]);
    Ok(device
        .shaders()
        .into_iter()
        .filter(|shader| shader.name.starts_with("product"))
        .map(|shader| shader.wgsl)
        .collect())
}

#[test]
fn every_shape_of_tile_multiplies_as_the_host_does() -> Result<()> {
    if !has_adapter(&device()) {
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        (Tiles::Hardware, 1, DType::F16, [136, 72, 80]),
        (Tiles::Hardware, 1, DType::F32, [67, 21, 132]),
        (Tiles::Hardware, 2, DType::F32, [132, 20, 68]),
        (Tiles::Software, 0, DType::F32, [20, 12, 36]),
        (Tiles::Software, 2, DType::F32, [28, 12, 36]),
    ];
    for (tiles, choice, dtype, [rows, depth, columns]) in cases {
        let path = folder.path().join("tiles.json");
        let options = tuned(&path, tiles)?;
        edit(&path, json!([choice, choice, choice]));
        let random = Generator::new(0, &Device::new(options.verify(true).poison(true))?)?;
        let factors =
            (random.normal([rows, depth], 0.0, 1.0, dtype)?, random.normal([depth, columns], 0.0, 1.0, dtype)?);
        // The gradients are the other transpositions. Verification compares each with the host.
        grad(|(a, b): (Tensor, Tensor)| a.matmul(&b)?.square())(factors)?;
    }
    Ok(())
}

#[test]
fn aligned_convolutions_move_vectors_and_agree_with_the_host() -> Result<()> {
    for (dtype, kernel, is_cooperative) in [(DType::F32, 1, false), (DType::F16, 1, true), (DType::F16, 3, true)] {
        let options = DeviceOptions::default().tiles(Tiles::Hardware).cooperative(is_cooperative);
        let random = Generator::new(0, &Device::new(options.verify(true).poison(true))?)?;
        let draw = |shape| random.normal(shape, 0.0, 0.3, dtype);
        let convolve = |(x, w): (Tensor, Tensor)| x.conv2d(&w, ConvOptions::default().padding(kernel / 2))?.square();
        grad(convolve)((draw([3, 48, 4, 6])?, draw([56, 48, kernel, kernel])?))?;
        let shaders = random.device().shaders();
        assert!(
            !has_adapter(random.device()) || shaders.iter().any(|shader| shader.wgsl.contains("fn store_quad_of_sums"))
        );
    }
    Ok(())
}

#[test]
fn a_stale_or_damaged_file_is_ignored_and_other_entries_are_kept() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/tiles.json");
    let refusal = |options| doctor::tune(options, Duration::ZERO).unwrap_err().kind();
    assert_eq!(refusal(DeviceOptions::default()), ErrorKind::Argument);
    if !has_adapter(&device()) {
        return Ok(());
    }
    assert_eq!(refusal(DeviceOptions::default().tuning(folder.path())), ErrorKind::Io);
    let usual = product_shader(&DeviceOptions::default().tiles(Tiles::Software))?;
    let options = tuned(&path, Tiles::Software)?;
    edit(&path, json!([0, 0, 0]));
    drop(tuned(&path, Tiles::Hardware)?);
    assert_ne!(product_shader(&options)?, usual);

    let good = std::fs::read_to_string(&path).unwrap();
    for text in [&good.replace("wspore ", "wspore 0."), &good[..good.len() / 2], "", "[0, 0, 0]"] {
        std::fs::write(&path, text).unwrap();
        assert_eq!(product_shader(&options)?, usual, "{text}");
    }
    for choices in [json!([0, 0, 3]), json!([0, 0]), json!("0")] {
        std::fs::write(&path, &good).unwrap();
        edit(&path, choices);
        assert_eq!(product_shader(&options)?, usual);
    }
    Ok(())
}
