//! Each architecture and the compiled step, on small random models.

use std::sync::Arc;

use anyhow::Result;
use pretrained::llama::{Decoder, Llama};
use wspore::io::{TensorFile, save_tensors};
use wspore::nn::SamplingOptions;
use wspore::{DType, Device, Generator, Tensor};

use crate::common::{Expected, adapter, copy, load, source};

pub const NAMES: [&str; 7] = ["llama2", "llama3", "llama-biases", "mistral", "qwen2", "qwen2-window", "qwen3"];

fn greedy(model: &Arc<Llama>, capacity: usize) -> Result<Decoder> {
    let random = Generator::new(0, model.device())?;
    Ok(Decoder::new(model, capacity, SamplingOptions::default().temperature(0.0), &random)?)
}

#[test]
fn each_architecture_gives_transformers_logits() -> Result<()> {
    for name in NAMES {
        let error = Expected::of(name)?.error(&load(name, None)?)?;
        println!("{name}: off by {error:.1e}");
        assert!(error <= 1e-4, "{name} is off by {error}");
    }
    Ok(())
}

#[test]
fn weights_stay_as_stored_unless_a_dtype_is_given() -> Result<()> {
    let (stored, widened) = (load("qwen3", None)?, load("qwen3", Some(DType::F32))?);
    assert!(Expected::of("qwen3")?.error(&widened)? <= 1e-4);
    assert!(widened.bytes() > stored.bytes() * 19 / 10);

    let whole = load("llama-biases", None)?.bytes();
    // Rounding the weights shows in the logits, at about the precision of the type.
    for (dtype, errors) in [(DType::F16, 1e-4..2e-2), (DType::BF16, 1e-3..2e-1)] {
        let narrowed = load("llama-biases", Some(dtype))?;
        let error = Expected::of("llama-biases")?.error(&narrowed)?;
        assert!(errors.contains(&error) && narrowed.bytes() < whole * 6 / 10, "{dtype} is off by {error}");
    }
    Ok(())
}

#[test]
fn a_tied_head_loads_from_either_name_or_both() -> Result<()> {
    let (once, expected) = (load("llama3", None)?.bytes(), Expected::of("llama3")?);
    for keeps_embedding in [true, false] {
        let folder = copy("llama3")?;
        let path = folder.path().join("model.safetensors");
        let mut file = TensorFile::open(&path)?;
        let mut tensors: Vec<(String, Tensor)> = Vec::new();
        for name in file.names() {
            let tensor = file.read(&name, &Device::host())?;
            if name.contains("embed_tokens") {
                tensors.push(("lm_head.weight".into(), tensor.clone()));
            }
            if keeps_embedding || !name.contains("embed_tokens") {
                tensors.push((name, tensor));
            }
        }
        drop(file);
        save_tensors(&path, tensors)?;
        let model = Llama::load(&source(folder.path())?, None, &adapter()?)?;
        assert_eq!(model.bytes(), once);
        assert!(expected.error(&model)? <= 1e-4);
    }
    Ok(())
}

#[test]
fn a_decoder_reads_only_what_is_new() -> Result<()> {
    // Mistral's cache is a ring, which has lost the start of a long sequence.
    for (name, reads_back_at_the_start) in [("llama3", 1), ("mistral", 20)] {
        let Expected { ids, likeliest, .. } = Expected::of(name)?;
        let mut decoder = greedy(&Arc::new(load(name, None)?), 512)?;
        for (length, reads) in [(290, 290), (291, 1), (300, 9), (300, 1), (50, 1), (20, reads_back_at_the_start)] {
            assert_eq!(decoder.next(&ids[..length])?, likeliest[length - 1], "{name} after {length}");
            assert_eq!(length - decoder.reused(), reads, "{name} after {length}");
        }
        decoder.next(&[&ids[..10], &ids[100..140]].concat())?;
        assert_eq!((decoder.next(&ids[..30])?, decoder.reused()), (likeliest[29], 10));
    }
    Ok(())
}

#[test]
fn a_decoder_goes_on_after_a_refused_sequence() -> Result<()> {
    let Expected { ids, likeliest, .. } = Expected::of("llama3")?;
    let mut decoder = greedy(&Arc::new(load("llama3", None)?), 16)?;
    for refused in [&[][..], &ids[..17], &[ids[0], 48]] {
        assert!(decoder.next(refused).is_err());
        assert_eq!(decoder.next(&ids[..16])?, likeliest[15]);
    }
    Ok(())
}

#[test]
fn a_token_replays_one_plan_and_allocates_nothing() -> Result<()> {
    let model = Arc::new(load("qwen2-window", None)?);
    let (mut decoder, mut sequence) = (greedy(&model, 64)?, vec![5, 6, 7]);
    let mut extend = |count| -> Result<_> {
        for _ in 0..count {
            sequence.push(decoder.next(&sequence)?);
        }
        Ok(model.device().counters())
    };
    let (warm, after) = (extend(5)?, extend(20)?);
    assert_eq!((after.recordings, after.replays - warm.replays, after.fallbacks), (warm.recordings, 20, 0));
    assert_eq!((after.allocations, after.pipelines), (warm.allocations, warm.pipelines));
    Ok(())
}
