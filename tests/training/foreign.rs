//! Weight files that PyTorch, MindSpore and NumPy wrote, by `make_foreign.py`.

use std::fs;
use std::path::{Path, PathBuf};

use wspore::io::{LoadOptions, TensorFile, load_npy, load_weights};
use wspore::nn::{self, BatchNorm, Cell, Embedding, LayerNorm, Linear, Module, Prelu, Sequential};
use wspore::{DType, Device, Generator, Parameter, Result, Tensor};

use crate::{assert_bad_file, assert_close, data, numbers, random};

fn foreign(name: &str) -> PathBuf {
    data("foreign").join(name)
}

fn strict() -> LoadOptions {
    LoadOptions::default()
}

fn on_host() -> Result<Generator> {
    Generator::new(0, &Device::host())
}

fn net(random: &Generator) -> Result<Sequential> {
    let device = random.device();
    let net = Sequential::new().then(Embedding::new(5, 4, random)?).then(Linear::new(4, 3, random)?);
    let net = net.then(BatchNorm::new(3, device)?).then(Prelu::new(1, device)?).then(LayerNorm::new([3], device)?);
    net.set_training(false);
    Ok(net)
}

/// Loads a fresh network, and compares its output with that of the `library` that saved it.
fn check_on(random: &Generator, path: &Path, options: LoadOptions, library: &str) -> Result<()> {
    let net = net(random)?;
    load_weights(path, &net, options)?;
    let got = net.construct(&Tensor::new([3], [0, 3, 4], random.device())?)?;
    let want = load_npy(foreign(&format!("{library}_output.npy")), &Device::host())?;
    assert_close(&numbers(&got), &numbers(&want), 1e-4);
    Ok(())
}

fn check(name: &str, options: LoadOptions) -> Result<()> {
    check_on(&on_host()?, &foreign(name), options, if name.ends_with(".ckpt") { "mindspore" } else { "torch" })
}

fn read(file: &mut TensorFile, name: &str) -> Result<Vec<f64>> {
    Ok(numbers(&file.read(name, &Device::host())?))
}

#[test]
fn a_state_dict_gives_pytorchs_results_however_it_was_saved() -> Result<()> {
    let names = ["legacy.bin", "parameters.pth", "nested.pt", "no_checksums.pt", "deflated.pt"];
    names.into_iter().try_for_each(|name| check(name, strict()))?;
    check("pytorch_model.bin.index.json", strict())?;
    check_on(&random(), &foreign("net.pt"), strict(), "torch")
}

#[test]
fn a_checkpoint_gives_its_model_when_asked_and_its_plain_values_as_metadata() -> Result<()> {
    for name in ["checkpoint_2.pt", "checkpoint_4.pt", "checkpoint_5.pt"] {
        assert_bad_file(check(name, strict()), "select(\"model.module\")");
        assert_bad_file(check(name, strict().strip_prefix("model.module")), "unexpected: optimizer.state.0.step");
        check(name, strict().select("model").strip_prefix("module"))?;
        check(name, strict().strip_prefix("model.module.").allow_unexpected(true))?;

        let mut file = TensorFile::open(foreign(name))?;
        let keys = ["epoch", "best", "step", "args.name", "args.resume", "optimizer.param_groups.0.lr"];
        assert_eq!(keys.map(|key| file.metadata(key)), ["3", "0.75", "-7", "é", "None", "0.1"].map(Some), "{name}");
        assert_eq!(read(&mut file, "optimizer.state.0.step")?, [1.0]);
        assert_eq!(read(&mut file, "confusion")?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!(read(&mut file, "history.empty")?.is_empty());
    }
    Ok(())
}

#[test]
fn one_of_two_state_dicts_must_be_chosen() -> Result<()> {
    assert_bad_file(check("two_models.pt", strict().allow_unexpected(true)), r#"each of ["ema", "model"]"#);
    assert_bad_file(check("two_models.pt", strict().select("best")), "missing: 0.weight");
    check("two_models.pt", strict().select("ema"))
}

#[test]
fn mindspores_names_load_and_give_its_results() -> Result<()> {
    check("net.ckpt", strict())?;
    assert_bad_file(check("checked.ckpt", strict()), "unexpected: epoch_num, lr");
    check("checked.ckpt", strict().skip("epoch_num").skip("lr"))?;
    let mut file = TensorFile::open(foreign("checked.ckpt"))?;
    assert_eq!((read(&mut file, "lr")?, file.metadata("note")), (vec![0.5], Some("é spore")));
    assert_eq!(file.read("epoch_num", &Device::host())?.rank(), 0);
    Ok(())
}

#[test]
fn a_sliced_parameter_is_joined_as_it_is_rounded() -> Result<()> {
    for dtype in [DType::F32, DType::F16] {
        let layer = nn::with_dtype(dtype, || Linear::new(30, 20, &on_host()?))?.without_bias();
        load_weights(foreign("sliced.ckpt"), &layer, strict())?;
        assert_eq!(numbers(&layer.weight.value()), (0..600).map(f64::from).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn every_dtype_reads_from_every_format() -> Result<()> {
    let device = Device::auto()?;
    for name in
        ["dtypes.pt", "legacy_dtypes.pt", "dtypes.ckpt", "dtypes.npz", "compressed.npz", "zip64.npz", "dtypes.pkl"]
    {
        let mut file = TensorFile::open(foreign(name))?;
        for &dtype in DType::ALL.iter().filter(|&&dtype| (name, dtype) != ("dtypes.pkl", DType::BF16)) {
            let got = file.read(dtype.name(), &device)?;
            let want = Tensor::arange(0, 6, 1, &Device::host())?.cast(dtype)?.to_bytes()?;
            assert_eq!((got.dtype(), got.shape(), got.to_bytes()?), (dtype, &[2, 3][..], want), "{name}");
        }
    }
    Ok(())
}

#[test]
fn views_of_a_shared_storage_read_as_their_dense_copies_do() -> Result<()> {
    let (host, mut copies) = (Device::host(), TensorFile::open(foreign("views.safetensors"))?);
    for path in ["views.pt", "legacy_views.pt"].map(foreign) {
        let mut file = TensorFile::open(&path)?;
        assert_eq!(file.names().len(), copies.names().len());
        for name in copies.names() {
            let (got, want) = (file.read(&name, &host)?, copies.read(&name, &host)?);
            assert_eq!(
                (got.dtype(), got.shape(), numbers(&got)),
                (want.dtype(), want.shape(), numbers(&want)),
                "{name}"
            );
        }
    }
    let narrow = Parameter::new(Tensor::zeros([2, 3, 4], DType::BF16, &host)?)?;
    load_weights(foreign("tensor.pt"), &narrow, strict())?;
    assert_eq!(numbers(&narrow.value()), read(&mut copies, "whole")?);
    Ok(())
}

#[test]
fn a_tensor_that_cannot_be_read_says_why_and_is_not_overlooked() -> Result<()> {
    let layer = Linear::new(1, 1, &on_host()?)?.without_bias();
    for (file, name, cause) in [
        ("unreadable.pt", "complex", "torch.complex64"),
        ("unreadable.pt", "float8", "torch.float8_e4m3fn"),
        ("unreadable.pt", "sparse", "to_dense()"),
        ("unreadable.pt", "quantised", "dequantize()"),
        ("unreadable.pt", "meta", "no data"),
        ("unreadable.pt", "negated", "resolve_neg()"),
        ("unreadable.pt", "objects", "\"O8\""),
        ("labelled.npz", "labels", "<U1"),
    ] {
        assert_bad_file(read(&mut TensorFile::open(foreign(file))?, name), cause);
        assert_bad_file(load_weights(foreign(file), &layer, strict()), name);
        load_weights(foreign(file), &layer, strict().allow_unexpected(true))?;
        assert_eq!(numbers(&layer.weight.value()), [1.0]);
    }
    Ok(())
}

#[test]
fn an_unknown_class_is_named_and_is_only_data_if_it_is_allowed() -> Result<()> {
    let layer = Linear::new(1, 1, &on_host()?)?.without_bias();
    let (lenient, allowed) = (strict().allow_unexpected(true), strict().allow_unknown_classes(true));
    assert_bad_file(load_weights(foreign("own_class.pt"), &layer, lenient.clone()), "__main__.Settings");
    assert_bad_file(load_weights(foreign("program.pt"), &layer, lenient), "posix.mkdir");
    load_weights(foreign("program.pt"), &layer, allowed.clone())?;
    assert!(!Path::new("made-by-a-pickle").exists());

    let mut file = TensorFile::open_with(foreign("own_class.pt"), allowed)?;
    assert_eq!((read(&mut file, "settings.scale")?, file.metadata("settings.depth")), (vec![2.0], Some("2")));
    Ok(())
}

#[test]
fn the_contents_tell_the_format() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (name, alias, library) in
        [("net.pt", "a.ckpt", "torch"), ("legacy.bin", "a.json", "torch"), ("net.ckpt", "a.pt", "mindspore")]
    {
        fs::copy(foreign(name), folder.path().join(alias)).unwrap();
        check_on(&on_host()?, &folder.path().join(alias), strict(), library)?;
    }
    fs::write(folder.path().join("index"), r#"{"weight_map": {"1.bias": "a.ckpt"}}"#).unwrap();
    check_on(&on_host()?, &folder.path().join("index"), strict(), "torch")
}

#[test]
fn what_is_no_file_of_weights_is_refused_by_its_cause() {
    for (name, cause) in [
        ("whole_model.pt", "whole pickled model, with the class torch.nn.modules.linear.Linear"),
        ("legacy_whole_model.pt", "whole pickled model"),
        ("script.pt", "TorchScript"),
        ("encrypted.ckpt", "encrypted"),
    ] {
        assert_bad_file(TensorFile::open(foreign(name)), cause);
    }
    let file = tempfile::Builder::new().suffix(".bin").tempfile().unwrap();
    for (bytes, cause) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"[..], "git lfs pull"),
        (b"\n\n\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (&[&[b'a'; 257][..], b"ustar"].concat(), "tar archive"),
        (&fs::read(foreign("legacy.bin")).unwrap().repeat(2), "bytes follow"),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_bad_file(TensorFile::open(&file), cause);
    }
}

#[test]
fn a_cut_download_is_refused_as_such() {
    for name in ["net.pt", "legacy.bin", "checkpoint_5.pt", "sliced.ckpt", "compressed.npz", "dtypes.pkl"] {
        let (whole, file) = (fs::read(foreign(name)).unwrap(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, &whole).unwrap();
        // Every length of one, to fall between two of its slices too.
        for length in (0..whole.len()).rev().step_by(if name == "sliced.ckpt" { 1 } else { 37 }) {
            file.as_file().set_len(length as u64).unwrap();
            assert_bad_file(TensorFile::open(&file), "cut short");
        }
    }
}

#[test]
fn a_changed_weight_fails_the_checksum() -> Result<()> {
    for name in ["net.pt", "checked.ckpt"] {
        let bias = TensorFile::open(foreign(name))?.read("1.bias", &Device::host())?.to_bytes()?;
        let (mut bytes, file) = (fs::read(foreign(name)).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let at = bytes.windows(bias.len()).position(|window| window == bias).unwrap();
        bytes[at] ^= 1;
        fs::write(&file, bytes).unwrap();
        assert_bad_file(load_weights(&file, &net(&on_host()?)?, strict().allow_unexpected(true)), "checksum");
    }
    Ok(())
}
