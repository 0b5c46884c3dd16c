use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use wspore::io::{LoadOptions, TensorFile, load_weights, save_tensors};
use wspore::nn::{Linear, Module};
use wspore::{DType, Device, ErrorKind, Result, Tensor};

use crate::{numbers, random};

fn write_shard(path: PathBuf, names: &[&str]) -> Result<()> {
    let value = |name| {
        let (shape, value) = if name == "weight" { (&[1, 2][..], 2f32) } else { (&[1][..], 3.0) };
        Tensor::full(shape, value, &Device::host()).unwrap().cast(DType::BF16).unwrap()
    };
    save_tensors(path, names.iter().map(|&name| (name, value(name))))
}

/// An index that puts the weight in the shard `a`, and the bias in `shard`.
fn index(shard: &str) -> String {
    json!({"metadata": {"total_size": 6}, "weight_map": {"weight": "a", "bias": shard}}).to_string()
}

fn load(folder: &Path, index: &str, layer: &Linear) -> Result<()> {
    let path = folder.join("model.safetensors.index.json");
    fs::write(&path, index).unwrap();
    load_weights(path, layer, LoadOptions::default())
}

fn values(layer: &Linear) -> Vec<f64> {
    layer.parameters().iter().flat_map(|parameter| numbers(&parameter.value())).collect()
}

#[test]
fn shards_load_and_read_as_one_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    write_shard(path("a"), &["weight"])?;
    write_shard(path("b"), &["bias"])?;
    for index in [index("b"), index("./b"), format!("\u{feff}{}\r\n", index("b"))] {
        let layer = Linear::new(2, 1, &random())?;
        load(folder.path(), &index, &layer)?;
        assert_eq!(values(&layer), [2.0, 2.0, 3.0]);
    }
    let file = TensorFile::open(path("model.safetensors.index.json"))?;
    assert_eq!((file.names(), file.dtype("bias")?), (vec!["weight".into(), "bias".into()], DType::BF16));
    assert_eq!(file.dtype("absent").unwrap_err().kind(), ErrorKind::Format);

    write_shard(path("tensors.json"), &["bias"])?;
    assert_eq!(TensorFile::open(path("tensors.json"))?.names(), ["bias"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_index_and_its_shards_may_be_links_to_blobs_elsewhere() -> Result<()> {
    let (cache, layer) = (tempfile::tempdir().unwrap(), Linear::new(2, 1, &random())?);
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| cache.path().join(name));
    [&blobs, &snapshot].into_iter().try_for_each(fs::create_dir).unwrap();
    for (name, blob) in [("a", "1"), ("b", "2"), ("model.safetensors.index.json", "3")] {
        std::os::unix::fs::symlink(Path::new("../blobs").join(blob), snapshot.join(name)).unwrap();
    }
    write_shard(blobs.join("1"), &["weight"])?;
    write_shard(blobs.join("2"), &["bias"])?;
    load(&snapshot, &index("b"), &layer)?;
    assert_eq!(values(&layer), [2.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn a_bad_shard_or_index_is_an_error_and_the_model_stays_as_it_was() -> Result<()> {
    let (outer, layer) = (tempfile::tempdir().unwrap(), Linear::new(2, 1, &random())?);
    let (folder, outside, before) = (outer.path().join("model"), outer.path().join("outside"), values(&layer));
    fs::create_dir(&folder).unwrap();
    write_shard(outside.clone(), &["bias"])?;
    write_shard(folder.join("a"), &["weight"])?;
    write_shard(folder.join("both"), &["weight", "bias"])?;
    fs::write(folder.join("cut"), fs::read(&outside).unwrap().split_last().unwrap().1).unwrap();
    let cases = [
        (index("absent"), "absent: "),
        (index("cut"), "cut: the file is cut short"),
        (index("a"), "a: the index puts \"bias\" here, but it is not"),
        (index("both"), "both: \"weight\" is in "),
        (index("model.safetensors.index.json"), "not a safetensors file"),
        (index("../outside"), "not a file in the index's folder"),
        (index(outside.to_str().unwrap()), "not a file in the index's folder"),
        (index(""), "not a file in the index's folder"),
        (r#"{"weight_map": {"bias": 1}}"#.into(), "not a file in the index's folder"),
        (r#"{"weight_map": {"weight": "a"}}"#.into(), "missing: bias"),
        (r#"{"weight_map": {}}"#.into(), "no weight_map"),
        ("[]".into(), "no weight_map"),
        (index("b")[..30].into(), "EOF"),
        ("version https://git-lfs.github.com/spec/v1".into(), "git lfs pull"),
    ];
    for (index, wanted) in cases {
        let error = load(&folder, &index, &layer).unwrap_err();
        assert!(error.message().contains(wanted), "{error} should say {wanted:?}");
        assert_eq!(values(&layer), before);
    }
    Ok(())
}
