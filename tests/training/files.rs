use std::fs;

use wspore::io::{LoadOptions, TensorFile, load_npy, load_weights, save_npy, save_tensors, save_weights};
use wspore::nn::{Linear, Module};
use wspore::{DType, Device, ErrorKind, Result, Tensor};

use crate::{data, numbers, random};

#[test]
fn every_dtype_and_odd_shape_comes_back_from_both_formats() -> Result<()> {
    let (device, folder) = (Device::auto()?, tempfile::tempdir().unwrap());
    let (named, array) = (folder.path().join("all.safetensors"), folder.path().join("one.npy"));
    let mut tensors = Vec::new();
    for (&dtype, shape) in
        DType::ALL.iter().flat_map(|dtype| [&[][..], &[0, 2], &[3], &[3, 1, 5]].map(|shape| (dtype, shape)))
    {
        let bytes: Vec<_> = (0..shape.iter().product::<usize>() * dtype.size()).map(|at| (37 * at) as u8).collect();
        tensors.push((format!("{dtype} é\"{shape:?}"), Tensor::from_bytes(shape, dtype, &bytes, &device)?.flip(..)?));
    }
    save_tensors(&named, tensors.clone())?;
    let mut file = TensorFile::open(&named)?;
    assert_eq!(file.names().len(), tensors.len());
    for (name, want) in &tensors {
        save_npy(&array, want)?;
        for got in [file.read(name, &device)?, load_npy(&array, &device)?] {
            assert_eq!((got.dtype(), got.shape(), got.to_bytes()?), (want.dtype(), want.shape(), want.to_bytes()?));
        }
    }
    Ok(())
}

#[test]
fn weights_load_under_a_prefix_in_another_float_width_and_by_either_tied_name() -> Result<()> {
    let (random, file) = (random(), tempfile::NamedTempFile::new().unwrap());
    let first = Linear::new(2, 1, &random)?;
    let net = [Linear::from_parameters(first.weight.clone(), None), first];
    let stored = |shape: &[usize], dtype| Tensor::full(shape, 1.5f32, random.device())?.cast(dtype);
    save_tensors(
        file.path(),
        [("module.1.weight", stored(&[1, 2], DType::BF16)?), ("module.1.bias", stored(&[1], DType::F64)?)],
    )?;
    load_weights(file.path(), &net, LoadOptions::default().strip_prefix("module."))?;
    assert_eq!(
        net.parameters().iter().flat_map(|parameter| parameter.value().to_vec::<f32>().unwrap()).collect::<Vec<_>>(),
        [1.5; 3]
    );

    // Allowing for both must not let a wrong prefix load nothing in silence.
    let lenient = LoadOptions::default().allow_missing(true).allow_unexpected(true);
    assert_eq!(load_weights(file.path(), &net, lenient).unwrap_err().kind(), ErrorKind::Format);
    Ok(())
}

#[test]
fn a_skipped_head_may_differ_and_stays_as_it_was() -> Result<()> {
    let (random, file) = (random(), tempfile::NamedTempFile::new().unwrap());
    let layers = |classes| (0..12).map(|at| Linear::new(2, if at == 1 { classes } else { 2 }, &random)).collect();
    let (old, new): (Result<Vec<_>>, Result<Vec<_>>) = (layers(3), layers(5));
    let (old, new) = (old?, new?);
    save_weights(file.path(), &[&old])?;
    let head = numbers(&new[1].weight.value());
    load_weights(file.path(), &new, LoadOptions::default().strip_prefix("0").skip("1"))?;
    assert_eq!(numbers(&new[1].weight.value()), head);
    // Its name only starts as the head's does.
    assert_eq!(numbers(&new[11].weight.value()), numbers(&old[11].weight.value()));
    let misspelt = load_weights(file.path(), &old, LoadOptions::default().strip_prefix("0").skip("one")).unwrap_err();
    assert!(misspelt.message().ends_with("to be skipped, but in neither: one"), "{misspelt}");
    Ok(())
}

#[test]
fn every_misfit_is_reported_at_once_and_the_model_stays_as_it_was() -> Result<()> {
    let (random, file) = (random(), tempfile::NamedTempFile::new().unwrap());
    let net = [Linear::new(2, 1, &random)?, Linear::new(1, 1, &random)?];
    let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, random.device()).unwrap();
    let (fitting, turned) = (zeros(&[1, 2], DType::F32), zeros(&[2, 1], DType::F32));
    save_tensors(
        file.path(),
        [("0.weight", fitting), ("0.bias", zeros(&[1], DType::I32)), ("1.weight", turned.clone()), ("extra", turned)],
    )?;
    let before = numbers(&net[0].weight.value());
    let message = load_weights(file.path(), &net, LoadOptions::default()).unwrap_err().to_string();
    let report = "missing: 1.bias\n  unexpected: extra\n  misshapen: 0.bias is i32[1], not f32[1], 1.weight is f32[2, 1], not f32[1, 1]";
    assert!(message.ends_with(report), "{message}");
    assert_eq!(numbers(&net[0].weight.value()), before);
    Ok(())
}

#[test]
fn a_save_that_fails_midway_leaves_the_old_file_whole_and_no_other() -> Result<()> {
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let path = folder.path().join("net.safetensors");
    save_weights(&path, &Linear::new(2, 2, &random)?)?;
    let old = fs::read(&path).unwrap();
    let large = Tensor::full([100_000], 1f32, random.device())?;
    let spoilt = large.gather(&Tensor::full([1], 100_000, random.device())?, 0)?;
    assert_eq!(save_tensors(&path, [("good", large), ("spoilt", spoilt)]).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(folder.path()).unwrap().count()), (old, 1));
    Ok(())
}

#[test]
fn truncated_foreign_and_boastful_safetensors_files_are_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let whole = fs::read(data("checkpoint-format-1.safetensors")).unwrap();
    let with_header = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let cases = [
        (Vec::new(), "cut short"),
        (whole[..100].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        ([&whole[..], b"x"].concat(), "bytes to spare"),
        (b"PK\x03\x04 an archive".to_vec(), "convert a PyTorch"),
        (fs::read(data("fortran.npy")).unwrap(), "load_npy"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "not a safetensors file"),
        (with_header(r#"{"a":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}"#), "cut short"),
        (with_header(r#"{"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}"#), "not valid"),
    ];
    for (bytes, wanted) in cases {
        fs::write(file.path(), bytes).unwrap();
        let error = TensorFile::open(file.path()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Format && error.to_string().contains(wanted),
            "{error} should say {wanted:?}"
        );
    }
    assert_eq!(TensorFile::open(data("")).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(TensorFile::open(data("absent")).unwrap_err().kind(), ErrorKind::Io);
}

/// `.ci/run` installs the two packages and runs this.
#[test]
#[ignore = "needs Python with numpy and safetensors"]
fn python_reads_what_we_write() -> Result<()> {
    const CHECK: &str = r#"
import numpy as np, safetensors, safetensors.numpy, sys
folder = sys.argv[1]
named = dict(safetensors.deserialize(open(f"{folder}/all.safetensors", "rb").read()))
assert len(named) == 13
for name, entry in named.items():
    array = np.load(f"{folder}/{name}.npy")
    assert (entry["dtype"], entry["shape"], entry["data"]) == (name.upper(), list(array.shape), array.tobytes())
    if name == "bf16":
        array = (array.view("<u2").astype("<u4") << 16).view("<f4")
    assert (array == np.arange(6).reshape(2, 3).T.astype(array.dtype)).all(), name
assert np.load(f"{folder}/scalar.npy").shape == () and np.load(f"{folder}/empty.npy").shape == (0,)
assert safetensors.numpy.load_file(f"{folder}/net.safetensors")["weight"].shape == (2, 3)
"#;
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let (path, ramp) = (|name: &str| folder.path().join(name), Tensor::arange(0, 6, 1, random.device())?);
    let tensors =
        DType::ALL.iter().map(|&dtype| Ok((dtype.name(), ramp.cast(dtype)?.reshape([2, 3])?.transpose(0, 1)?)));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    save_tensors(path("all.safetensors"), tensors.clone())?;
    for (name, tensor) in tensors.into_iter().chain([("scalar", ramp.sum(..)?), ("empty", ramp.narrow(..0, 0)?)]) {
        save_npy(path(&format!("{name}.npy")), &tensor)?;
    }
    save_weights(path("net.safetensors"), &Linear::new(3, 2, &random)?)?;
    let output = std::process::Command::new("python3").args(["-c", CHECK]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
