//! SmolLM2-135M-Instruct against transformers and llama.cpp.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use pretrained::chat::{self, Chat, Message, Prompter, Role};
use pretrained::llama::{Decoder, Llama};
use pretrained::source::Source;
use wspore::io::GgufFile;
use wspore::nn::SamplingOptions;
use wspore::{DType, Generator, Tensor};

use crate::common::{Run, adapter, command, run, turns};
use crate::gguf::{file, llama_cpp};

/// The text for perplexity, of which each program scores the second half of the first few windows.
const TEXT: &str = "../../LICENSE-APACHE";
const WINDOW: usize = 256;
const WINDOWS: usize = 4;

fn assert_gives_transformers_tokens(prompter: &Prompter, load: impl Fn() -> Result<Chat>) -> Result<()> {
    let cases = turns("smol.json")?;
    assert_eq!(cases.len(), 5);
    for case in cases {
        assert_eq!(prompter.prompt(&[Message { role: Role::User, content: case.message.clone() }])?, case.prompt);
        let mut text = String::new();
        let show = |piece: &str| {
            text += piece;
            Ok(())
        };
        let answer = load()?.answer(&case.message, 64, show)?;
        assert_eq!((answer.tokens.len(), answer.tokens, text), (64, case.tokens, case.answer));
    }
    Ok(())
}

#[test]
#[ignore = "downloads SmolLM2"]
fn greedy_tokens_equal_transformers_from_safetensors() -> Result<()> {
    let (source, device) = (Source::new(chat::DEFAULT)?, adapter()?);
    assert_gives_transformers_tokens(&Prompter::load(&source)?, || Chat::load(&source, Some(DType::F32), &device))
}

#[test]
#[ignore = "needs GGUF files"]
fn greedy_tokens_equal_transformers_from_gguf() -> Result<()> {
    let (path, device) = (file("smol-f32")?, adapter()?);
    let prompter = Prompter::from_gguf(&GgufFile::open(&path)?)?;
    assert_gives_transformers_tokens(&prompter, || Chat::from_gguf(&path, None, &device))
}

fn perplexity(name: &str) -> Result<f64> {
    let file = GgufFile::open(file(name)?)?;
    let model = Llama::from_gguf(&file, None, &adapter()?)?;
    let text = Prompter::from_gguf(&file)?.tokenizer.encode(fs::read_to_string(TEXT)?, false).map_err(Error::msg)?;
    let mut losses = Vec::new();
    for window in text.get_ids().chunks_exact(WINDOW).take(WINDOWS) {
        let ids = Tensor::new([1, WINDOW], window, model.device())?;
        let states = model.states(&ids, &model.caches(WINDOW)?)?.narrow(WINDOW / 2..WINDOW - 1, 1)?;
        let next = ids.narrow(WINDOW / 2 + 1.., 1)?.unsqueeze(-1)?;
        losses.extend(model.logits(&states)?.log_softmax(-1)?.gather_elements(&next, -1)?.neg()?.to_vec::<f32>()?);
    }
    Ok((losses.iter().copied().map(f64::from).sum::<f64>() / losses.len() as f64).exp())
}

#[test]
#[ignore = "needs llama.cpp"]
fn perplexity_is_within_a_hundredth_of_llama_cpps() -> Result<()> {
    // With this model's width, the last two hold Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K.
    for name in ["smol-Q8_0", "smol-Q4_0", "smol-Q4_1", "smol-Q4_K_M", "smol-Q5_K_M"] {
        let (window, windows) = (WINDOW.to_string(), WINDOWS.to_string());
        let flags = ["-f", TEXT, "-c", &window, "-b", &window, "--chunks", &windows, "--device", "none"];
        let log = llama_cpp("llama-perplexity", name, &flags)?.concat();
        let estimate = log.split_once("Final estimate: PPL = ").and_then(|(_, rest)| rest.split(' ').next());
        let (ours, theirs) = (perplexity(name)?, estimate.with_context(|| log.clone())?.parse::<f64>()?);
        println!("{name}: perplexity {ours:.4}, and {theirs:.4} in llama.cpp");
        assert!((ours / theirs - 1.0).abs() <= 0.01, "{name}: {ours} is not {theirs}");
    }
    Ok(())
}

#[test]
#[ignore = "needs GGUF files"]
fn a_file_of_mixed_formats_chats() -> Result<()> {
    let messages = "What is the capital of France?\nAnd what is the capital of Italy?\n";
    let Run { code, out, err } = run(command("--gguf", &file("smol-Q4_K_M")?, &["--tokens", "16"]), messages)?;
    assert!(code == Some(0) && out.contains("Paris") && out.contains("Rome") && !out.contains("<|"), "{out}{err}");
    Ok(())
}

#[test]
#[ignore = "needs GGUF files"]
fn a_token_takes_few_dispatches_and_little_memory() -> Result<()> {
    for name in ["smol-BF16", "smol-Q8_0", "smol-Q4_0"] {
        let (device, capacity) = (adapter()?, 128);
        let model = Arc::new(Llama::from_gguf(&GgufFile::open(file(name)?)?, None, &device)?);
        let greedy = SamplingOptions::default().temperature(0.0);
        let mut decoder = Decoder::new(&model, capacity, greedy, &Generator::new(0, &device)?)?;
        let (mut sequence, mut counters): (Vec<u32>, _) = ((100..164).collect(), Vec::new());
        for _ in 0..6 {
            sequence.push(decoder.next(&sequence)?);
            counters.push(device.counters());
        }
        let (before, after) = (counters[4], counters[5]);
        let dispatches = after.dispatches - before.dispatches;
        let memory = after.peak_bytes as f64 / (model.bytes() + model.cache_bytes(capacity)) as f64;
        println!("{name}: {dispatches} dispatches a token, and a peak of {memory:.3} times the weights and the cache");
        assert!(dispatches <= 500 && after.allocations == before.allocations && memory <= 1.15);
    }
    Ok(())
}
