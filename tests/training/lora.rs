//! LoRA against PEFT, whose adapter and results `make_lora.py` writes.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use wspore::io::*;
use wspore::nn::*;
use wspore::optim::{Optimizer, Sgd};
use wspore::{DType, Device, ErrorKind, Generator, Mode, Quantization, Quantized, Result, Tensor, f16, jit};

use crate::{data, numbers, random};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

struct Net<Packed, Head> {
    packed: Packed,
    attention: MultiheadAttention,
    head: Head,
}

wspore::module!([Packed: Module, Head: Module] Net<Packed, Head> { packed, attention, head });

impl<Packed: Cell<Output = Tensor>, Head: Cell<Output = Tensor>> Cell for Net<Packed, Head> {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.packed.construct(x)?;
        let x = (&x + self.attention.construct(&x))?;
        self.head.construct(&self.attention.attend(&x, &x.narrow(1.., 1)?.tanh()?, None)?)
    }
}

/// PyTorch's base, with adapters that are not trained, and whose alphas are not the file's.
fn net(random: &Generator) -> Result<Net<Lora<QuantizedLinear>, Lora>> {
    let dense = Net {
        packed: Linear::new(32, 8, random)?,
        attention: MultiheadAttention::new(8, 2, random)?.lora(2, 1.0, random)?,
        head: Lora::new(Linear::new(8, 5, random)?, 3, 1.0, random)?,
    };
    let options = LoadOptions::default().strip_prefix("base").allow_missing(true).allow_unexpected(true);
    load_weights(data("lora/expected.safetensors"), &dense, options)?;
    let block = |row: &[f64]| {
        let codes = row.iter().map(|weight| (weight * 512.0) as i8 as u8);
        f16::from_f32(1.0 / 512.0).to_le_bytes().into_iter().chain(codes).collect::<Vec<_>>()
    };
    let bytes: Vec<_> = numbers(&dense.packed.weight.value()).chunks(32).flat_map(block).collect();
    let weight = Quantized::from_bytes([8, 32], Quantization::Q8_0, &bytes, random.device())?;
    let packed = Lora::new(QuantizedLinear::new(weight, dense.packed.bias)?, 2, 1.0, random)?;
    Ok(Net { packed, attention: dense.attention, head: dense.head })
}

fn tuned(random: &Generator) -> Result<Net<Lora<QuantizedLinear>, Lora>> {
    let net = net(random)?;
    load_adapter(data("lora"), &net, LoadOptions::default())?;
    Ok(net)
}

fn peft(name: &str, device: &Device) -> Result<Tensor> {
    TensorFile::open(data("lora/expected.safetensors"))?.read(name, device)
}

/// Within the conformance tolerance for f32.
#[track_caller]
fn assert_as_peft(got: &Tensor, name: &str) {
    let want = peft(name, &Device::host()).unwrap();
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{name}");
    for (got, want) in numbers(got).into_iter().zip(numbers(&want)) {
        assert!(approx::relative_eq!(got, want, epsilon = 1e-5, max_relative = 1e-4), "{name}: {got}, not {want}");
    }
}

fn state(module: &impl Module) -> Vec<Vec<u8>> {
    module.named_state().iter().map(|(_, parameter)| parameter.value().to_bytes().unwrap()).collect()
}

/// PEFT's adapter, with these settings changed.
fn edited(changes: &Value) -> TempDir {
    let folder = tempdir().unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(data("lora").join(CONFIG)).unwrap()).unwrap();
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(folder.path().join(CONFIG), format!("\u{feff}{config:#}").replace('\n', "\r\n")).unwrap();
    fs::copy(data("lora").join(WEIGHTS), folder.path().join(WEIGHTS)).unwrap();
    folder
}

fn on_host() -> Generator {
    Generator::new(0, &Device::host()).unwrap()
}

#[test]
fn results_gradients_and_merged_weights_are_pefts() -> Result<()> {
    let random = random();
    let (x, seed) = (peft("x", random.device())?, peft("seed", random.device())?);
    for mode in [Mode::Eager, Mode::Graph] {
        let (net, context) = (net(&random)?, Context::new(random.device()).mode(mode));
        let forward = context.compile(&net).strict(true);
        let backward = context.compile(GradOperation::inputs_and_parameters(&net).with_output_gradients()).strict(true);
        // Recorded first, so that a replay must follow the alphas that are loaded.
        forward.call(x.clone())?;
        backward.call((x.clone(), seed.clone()))?;
        load_adapter(data("lora"), &net, LoadOptions::default())?;

        assert_as_peft(&forward.call(x.clone())?, "y");
        let (slope, gradients) = backward.call((x.clone(), seed.clone()))?;
        assert_as_peft(&slope, "grad.x");
        assert_eq!(gradients.iter().len(), 8);
        for (name, factor) in net.named_parameters().iter().filter(|(name, _)| name.contains("lora_")) {
            assert_as_peft(gradients.get(factor).unwrap(), &format!("grad.{name}"));
        }
    }

    let net = tuned(&random)?;
    let before = state(&net);
    let merged =
        Net { packed: net.packed.merge(DType::F32)?, attention: net.attention.merge()?, head: net.head.merge()? };
    assert_eq!(merged.named_state().len(), 8);
    merged.named_state().iter().for_each(|(name, weight)| assert_as_peft(&weight.value(), &format!("merged.{name}")));
    assert_as_peft(&merged.construct(&x)?, "y");
    assert_eq!(state(&net), before);
    Ok(())
}

#[test]
fn decoding_goes_through_the_adapters() -> Result<()> {
    let random = on_host();
    let attention = tuned(&random)?.attention.causal(true);
    let x = random.normal([2, 3, 8], 0.0, 1.0, DType::F32)?;
    let (decoded, whole) = (attention.decode(&x, &attention.cache(2, 3)?)?, attention.merge()?.construct(&x)?);
    assert!(numbers(&(decoded - whole)?).iter().all(|error| error.abs() < 1e-5));
    Ok(())
}

#[test]
fn a_half_base_starts_unchanged_and_trains_only_f32_factors() -> Result<()> {
    let random = random();
    let layer = with_dtype(DType::BF16, || Lora::new(Linear::new(8, 4, &random)?, 2, 4.0, &random))?;
    assert_eq!([layer.adapter.a().dtype(), layer.adapter.b().dtype()], [DType::F32; 2]);
    let x = random.normal([6, 8], 0.0, 1.0, DType::BF16)?;
    assert_eq!(layer.construct(&x)?.to_bytes()?, layer.base.construct(&x)?.to_bytes()?);

    let (base, optimizer) = (state(&layer.base), Optimizer::new(&layer, Sgd::new(0.1))?);
    let step = jit(|x: Tensor| {
        let (loss, gradients) = layer.value_and_grad(|layer| layer.construct(&x)?.cast(DType::F32)?.abs()?.mean(..))?;
        optimizer.step(&gradients)?;
        Ok(loss)
    });
    let losses = (0..20).map(|_| step.call(x.clone())?.item()).collect::<Result<Vec<f32>>>()?;
    assert!(losses[19] < 0.9 * losses[0], "{losses:?}");
    assert_eq!((state(&layer.base), layer.merge()?.weight.dtype()), (base, DType::BF16));
    Ok(())
}

#[test]
fn autocast_narrows_the_results_and_keeps_f32_gradients() -> Result<()> {
    let random = on_host();
    let (net, x) = (tuned(&random)?, peft("x", random.device())?);
    let ((_, y), gradients) = net.value_and_grad_with_aux(|net| {
        let y = wspore::autocast(DType::F16, || net.construct(&x))?;
        Ok((y.cast(DType::F32)?.sum(..)?, y))
    })?;
    assert!(y.dtype() == DType::F16 && gradients.iter().all(|(_, gradient)| gradient.dtype() == DType::F32));
    let errors = (y.cast(DType::F32)? - peft("y", random.device())?)?;
    assert!(numbers(&errors).iter().all(|error| error.abs() < 0.05));
    Ok(())
}

#[test]
fn dropout_reaches_only_the_adapter_and_only_in_train_mode() -> Result<()> {
    let random = on_host();
    let (plain, x) = (tuned(&random)?.head, random.normal([4, 8], 0.0, 1.0, DType::F32)?);
    let dropped = plain.clone().dropout(1.0, &random)?;
    assert_eq!(numbers(&dropped.construct(&x)?), numbers(&plain.base.construct(&x)?));
    dropped.set_training(false);
    assert_eq!(numbers(&dropped.construct(&x)?), numbers(&plain.construct(&x)?));
    Ok(())
}

#[test]
fn nothing_of_the_weights_size_is_formed() -> Result<()> {
    let random = random();
    let layer = Lora::new(Linear::new(512, 512, &random)?, 2, 4.0, &random)?;
    let x = random.normal([6, 512], 0.0, 1.0, DType::F32)?;
    layer.value_and_grad(|layer| layer.construct(&x)?.sum(..))?;
    assert!(random.device().counters().peak_bytes < 512 * 512 * 4 * 3 / 2);
    Ok(())
}

#[test]
fn an_adapter_is_saved_alone_under_pefts_names() -> Result<()> {
    let (random, folder) = (on_host(), tempdir().unwrap());
    let (trained, fresh, path) = (tuned(&random)?, net(&random)?, folder.path().join("runs/first"));
    save_adapter(&path, &trained, AdapterOptions::default().base_model("a/b"))?;
    let names = |folder: &Path| TensorFile::open(folder.join(WEIGHTS)).map(|file| file.names());
    assert_eq!(names(&path)?, names(&data("lora"))?);
    let config: Value = serde_json::from_slice(&fs::read(path.join(CONFIG)).unwrap()).unwrap();
    assert_eq!(config["target_modules"], json!(["attention", "head", "packed"]));
    assert_eq!(config["base_model_name_or_path"], "a/b");
    load_adapter(&path, &fresh, LoadOptions::default())?;
    assert_eq!(state(&fresh), state(&trained));

    // A layer that is the whole module has no name.
    let other = net(&random)?.head;
    save_adapter(&path, &trained.head, AdapterOptions::default())?;
    load_adapter(&path, &other, LoadOptions::default())?;
    assert_eq!(state(&other), state(&trained.head));
    Ok(())
}

#[test]
fn an_older_pefts_output_projection_counts_twice_as_it_does_there() -> Result<()> {
    let x = Tensor::full([8], 1f32, &Device::host())?;
    let update = |version: Value| {
        let adapters = read_adapter(edited(&json!({"peft_version": version})), x.device())?;
        adapters["attention.base_layer.out_proj"].construct(&x)?.sum(..)?.item::<f32>()
    };
    let once = update(json!("0.22.0"))?;
    for (version, times) in [(json!(null), 2.0), (json!("0.21.1"), 2.0), (json!("0.21.1.dev0@abc"), 1.0)] {
        assert_eq!(update(version)?, times * once);
    }
    Ok(())
}

#[test]
#[ignore = "needs an interpreter with PEFT in PEFT_PYTHON"]
fn peft_loads_what_we_save() -> Result<()> {
    let folder = tempdir().unwrap();
    save_adapter(&folder, &tuned(&random())?, AdapterOptions::default())?;
    let mut python = Command::new(std::env::var_os("PEFT_PYTHON").expect("PEFT_PYTHON is not set"));
    let output = python.arg(data("../make_lora.py")).arg(folder.path()).output().unwrap();
    assert_eq!(output.stdout.trim_ascii(), b"PEFT agrees", "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn an_adapter_that_would_give_other_numbers_is_refused_by_name() -> Result<()> {
    let net = net(&on_host())?;
    let before = state(&net);
    let refusal = |folder: &Path| load_adapter(folder, &net, LoadOptions::default()).unwrap_err();
    for (changes, cause) in [
        (json!({"use_dora": true}), "use_dora"),
        (json!({"modules_to_save": ["head"]}), "modules_to_save"),
        (json!({"bias": "all"}), "bias"),
        (json!({"init_lora_weights": "pissa"}), "pissa"),
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"a_later_variant": {"on": 1}}), "a_later_variant"),
        (json!({"alpha_pattern": {"he.*": 1}}), "he.*"),
        (json!({"alpha_pattern": {"head": 1, "^head": 2}}), "two values for head"),
        (json!({"r": 4}), "the rank 4"),
        (json!({"r": 0}), "positive"),
        (json!({"lora_alpha": "16"}), "lora_alpha"),
    ] {
        let error = refusal(edited(&changes).path());
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }

    let folder = edited(&json!({}));
    let (weights, one) = (folder.path().join(WEIGHTS), Tensor::full([2, 32], 1f32, &Device::host())?);
    for (name, cause) in [("packed.lora_embedding_A", "lora_embedding_A"), ("packed.lora_A.weight", "packed.lora_B")] {
        save_tensors(&weights, [(format!("base_model.model.{name}"), one.clone())])?;
        assert!(refusal(folder.path()).to_string().contains(cause));
    }
    assert!(refusal(&weights).to_string().contains("give the folder"));
    assert_eq!(state(&net), before);
    Ok(())
}

#[test]
fn an_adapter_loads_from_the_pickle_of_an_older_peft() -> Result<()> {
    let (folder, pickled) = (edited(&json!({})), net(&on_host())?);
    fs::remove_file(folder.path().join(WEIGHTS)).unwrap();
    fs::copy(data("foreign/adapter_model.bin"), folder.path().join("adapter_model.bin")).unwrap();
    load_adapter(&folder, &pickled, LoadOptions::default())?;
    assert_eq!(state(&pickled), state(&tuned(&on_host())?));
    Ok(())
}

#[test]
fn a_module_of_other_ranks_or_layers_is_refused() -> Result<()> {
    let random = on_host();
    let Net { packed, attention, head } = net(&random)?;
    let other = Net { packed: packed.base, attention, head: Lora::new(head.base, 4, 1.0, &random)? };
    let error = load_adapter(data("lora"), &other, LoadOptions::default()).unwrap_err().to_string();
    assert!(error.contains("unexpected: packed.lora_A") && error.contains("f32[3, 8], not f32[4, 8]"), "{error}");
    load_adapter(data("lora"), &other, LoadOptions::default().skip("packed").skip("head"))?;

    let plain = Linear::new(2, 2, &random)?;
    let errors = [
        Lora::new(plain.clone(), 0, 1.0, &random).err(),
        Lora::new(plain.clone(), 1, f32::NAN, &random).err(),
        other.attention.lora(2, 1.0, &random).err(),
        save_adapter(tempdir().unwrap(), &plain, AdapterOptions::default()).err(),
    ];
    assert_eq!(errors.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::Argument); 4]);
    assert!(plain.weight.is_trainable());
    Ok(())
}
