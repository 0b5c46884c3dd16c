//! No load loses a value of its file, unless the caller allows that.

use std::fs;

use tempfile::NamedTempFile;
use wspore::io::*;
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{self, Linear, Lora, Module};
use wspore::optim::{Optimizer, Sgd};
use wspore::train::Model;
use wspore::{DType, Device, Generator, Parameter, Result, Tensor};

use crate::{assert_bad_file, data, numbers};

fn strict() -> LoadOptions {
    LoadOptions::default()
}

fn on_host() -> Result<Generator> {
    Generator::new(0, &Device::host())
}

fn parameter(values: &[f64], dtype: DType) -> Result<Parameter> {
    Parameter::new(Tensor::new([values.len()], values, &Device::host())?.cast(dtype)?)
}

fn saved(module: &impl Module) -> Result<NamedTempFile> {
    let file = NamedTempFile::new().unwrap();
    save_weights(&file, module).map(|()| file)
}

#[test]
fn a_tied_parameter_takes_only_equal_values() -> Result<()> {
    let one = parameter(&[0.0, 0.0], DType::F32)?;
    let (tied, first) = ([one.clone(), one.clone()], parameter(&[1.0, f64::NAN], DType::F32)?);
    let untied = [first.clone(), parameter(&[2.0, f64::NAN], DType::F32)?];
    let lenient = strict().allow_missing(true).allow_unexpected(true);
    assert_bad_file(load_weights(saved(&untied)?, &tied, lenient), "tied, but with different values: 0 and 1");
    assert!(nn::copy_state(&untied, &tied).unwrap_err().message().contains("0 and 1"));
    assert_eq!(numbers(&one.value()), [0.0, 0.0]);

    load_weights(saved(&untied)?, &tied, strict().skip("0"))?;
    assert_eq!(numbers(&one.value())[0], 2.0);
    load_weights(saved(&untied)?, &tied, strict().allow_untied(true))?;
    assert_eq!(numbers(&one.value())[0], 1.0);
    for dtype in [DType::F32, DType::BF16] {
        let equal = [first.clone(), parameter(&[1.0, f64::NAN], dtype)?];
        load_weights(saved(&equal)?, &tied, strict())?;
        nn::copy_state(&equal, &tied)?;
    }
    Ok(())
}

#[test]
fn a_number_is_rounded_but_never_to_infinity() -> Result<()> {
    use DType::{BF16, F16, F32, F64};
    for (from, to, large) in [(F32, F16, -65520.0), (BF16, F16, 65536.0), (F64, F32, 1e39), (F32, BF16, 3.4e38)] {
        let (file, target) = (saved(&parameter(&[1.0, large], from)?)?, parameter(&[0.0, 0.0], to)?);
        assert_bad_file(load_weights(&file, &target, strict()), &format!("is too large for {to}"));
        assert_eq!(numbers(&target.value()), [0.0, 0.0]);
        load_weights(&file, &target, strict().allow_overflow(true))?;
        assert_eq!(numbers(&target.value()), [1.0, large * f64::INFINITY]);
        load_weights(saved(&parameter(&[1.000_000_001, f64::INFINITY], from)?)?, &target, strict())?;
        assert_eq!(numbers(&target.value()), [1.0, f64::INFINITY]);
    }
    Ok(())
}

#[test]
fn an_adapter_loses_nothing_either() -> Result<()> {
    let (random, folder) = (on_host()?, tempfile::tempdir().unwrap());
    let new = || Lora::new(Linear::new(1, 1, &random)?, 1, 1.0, &random);
    let layer = new()?;
    save_adapter(&folder, &[new()?, new()?], AdapterOptions::default())?;
    assert_bad_file(load_adapter(&folder, &[&layer, &layer], strict()), "tied, but with different values");

    let large = Tensor::full([1, 1], 1e39, random.device())?;
    let factors = ["A", "B"].map(|factor| (format!("base_model.model.0.lora_{factor}.weight"), large.clone()));
    save_tensors(folder.path().join("adapter_model.safetensors"), factors)?;
    assert_bad_file(read_adapter(&folder, random.device()), "too large for f32");
    load_adapter(&folder, &[&layer], strict().allow_overflow(true))?;
    assert_eq!(numbers(&layer.adapter.a().value()), [f64::INFINITY]);

    fs::write(folder.path().join("adapter_config.json"), r#"{"peft_type": "LORA", "r": 2, "r": 1}"#).unwrap();
    assert_bad_file(read_adapter(&folder, random.device()), "\"r\" comes twice");
    Ok(())
}

#[test]
fn a_name_that_comes_twice_is_an_error_in_every_format() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let write =
        |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).map(|()| folder.path().join(name));
    let safetensors = |[first, second]: [&str; 2]| {
        let entry = |dtype| format!(r#""a":{{"dtype":"{dtype}","shape":[1],"data_offsets":[0,1]}}"#);
        let header = format!("{{{},{}}}", entry(first), entry(second));
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[255]].concat()
    };
    let read = |name| fs::read(data("foreign").join(name)).unwrap();
    let mut npz = read("dtypes.npz");
    while let Some(at) = npz.windows(7).position(|name| name == b"f64.npy") {
        npz[at] = b'u';
    }
    for (path, name, last) in [
        (write("shard", &safetensors(["U8", "I8"])).unwrap(), "a", -1.0),
        (write("sliced", &read("sliced.ckpt").repeat(2)).unwrap(), "weight", 599.0),
        (write("ckpt", &read("dtypes.ckpt").repeat(2)).unwrap(), "i8", 5.0),
        (write("npz", &npz).unwrap(), "u64", 5.0),
        (write("index", br#"{"weight_map": {"a": "other", "a": "shard"}}"#).unwrap(), "a", -1.0),
        (data("foreign/same_name.pt"), "a.b", 1.0),
    ] {
        assert_bad_file(TensorFile::open(&path), "comes twice");
        let mut file = TensorFile::open_with(&path, strict().allow_duplicates(true))?;
        assert_eq!(numbers(&file.read(name, &Device::host())?).last(), Some(&last), "{path:?}");
    }
    assert_eq!(TensorFile::open(write("same", &safetensors(["U8", "U8"])).unwrap())?.names(), ["a"]);
    Ok(())
}

#[test]
fn a_tensor_that_the_index_leaves_out_is_still_seen() -> Result<()> {
    let (folder, layer) = (tempfile::tempdir().unwrap(), Linear::new(1, 1, &on_host()?)?);
    let index = folder.path().join("index.json");
    save_weights(folder.path().join("shard"), &layer)?;
    fs::write(&index, r#"{"weight_map": {"weight": "shard"}}"#).unwrap();
    load_weights(&index, &layer, strict())?;
    assert_bad_file(load_weights(&index, &layer.without_bias(), strict()), "unexpected: bias");
    Ok(())
}

#[test]
fn a_remainder_joins_its_parameter_in_an_f32_build() -> Result<()> {
    let (random, file) = (on_host()?, NamedTempFile::new().unwrap());
    let (narrow, wide) = (parameter(&[1.0], DType::BF16)?, parameter(&[0.0], DType::F32)?);
    let [first, second] = [&narrow, &wide].map(|weight| Optimizer::new(weight, Sgd::new(1.0 / 4096.0)).unwrap());
    first.step(&narrow.value_and_grad(|weight| weight.value().sum(..))?.1)?;
    assert_eq!(numbers(&narrow.value()), [1.0]);
    let move_over = || {
        Checkpoint::new(&narrow, &first, &random).save(&file)?;
        Checkpoint::new(&wide, &second, &random).load(&file).map(|()| numbers(&wide.value()))
    };
    assert_eq!(move_over()?, [1.0 - 1.0 / 4096.0]);

    assert_bad_file(load_weights(saved(&first)?, &second, strict()), "remainder");
    load_weights(saved(&first)?, &second, strict().allow_unexpected(true))?;
    // The optimizer would not use a remainder that another value left either.
    narrow.assign(&narrow.value().zeros_like()?)?;
    assert_eq!(move_over()?, [0.0]);
    Ok(())
}

#[test]
fn a_model_refuses_the_weights_of_a_larger_one() -> Result<()> {
    let (random, checkpoint) = (on_host()?, NamedTempFile::new().unwrap());
    let (larger, net) = (Linear::new(1, 1, &random)?, Linear::new(1, 1, &random)?.without_bias());
    Checkpoint::new(&larger, &Optimizer::new(&larger, Sgd::new(0.1))?, &random).save(&checkpoint)?;
    let optimizer = Optimizer::new(&net, Sgd::new(0.1))?;
    let model: Model = Model::new(&net, |x, y| loss::mse(x, y, Reduction::Mean), &optimizer);
    for file in [&checkpoint, &saved(&larger)?] {
        net.weight.assign(&net.weight.value().zeros_like()?)?;
        assert_bad_file(model.load(file), "bias");
        model.load_with(file, strict().allow_unexpected(true))?;
        assert_eq!(numbers(&net.weight.value()), numbers(&larger.weight.value()));
    }
    let smaller = Checkpoint::new(&net, &optimizer, &random);
    assert_bad_file(smaller.load(&checkpoint), "model.bias");
    smaller.load_with(&checkpoint, strict().allow_unexpected(true))
}
