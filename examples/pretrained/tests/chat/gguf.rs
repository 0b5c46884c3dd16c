//! GGUF files of the small models, and of vocabularies, which tools/make_test_files.py writes.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use pretrained::chat::{Message, Prompter, Role};
use pretrained::llama::Llama;
use tempfile::tempdir;
use wspore::io::GgufFile;

use crate::common::{Expected, adapter};
use crate::models::NAMES;

fn within(variable: &str, name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(env::var_os(variable).with_context(|| format!("{variable} is not set"))?).join(name))
}

pub fn file(name: &str) -> Result<PathBuf> {
    within("GGUF_FILES", &format!("{name}.gguf"))
}

/// What one of llama.cpp's programs prints for the file `name`: its standard output, and then its log.
pub fn llama_cpp(program: &str, name: &str, arguments: &[&str]) -> Result<[String; 2]> {
    let output = Command::new(within("LLAMA_CPP", program)?).arg("-m").arg(file(name)?).args(arguments).output()?;
    let [out, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{program} failed: {log}");
    Ok([out, log])
}

#[test]
#[ignore = "needs GGUF files"]
fn each_architecture_gives_transformers_logits_from_gguf() -> Result<()> {
    for name in NAMES {
        let model = Llama::from_gguf(&GgufFile::open(file(name)?)?, None, &adapter()?);
        if name == "qwen2-window" {
            assert!(model.is_err_and(|error| error.to_string().contains("attention.sliding_window is not supported")));
            continue;
        }
        let error = Expected::of(name)?.error(&model?)?;
        assert!(error <= 1e-4, "{name} is off by {error}");
    }
    Ok(())
}

#[test]
#[ignore = "needs llama.cpp"]
fn each_tokenizer_gives_llama_cpps_tokens_and_the_text_back() -> Result<()> {
    let texts = fs::read_to_string("tests/texts.txt")?;
    for kind in ["sentencepiece", "gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "tekken"] {
        let name = format!("vocabulary-{kind}");
        let prompter = Prompter::from_gguf(&GgufFile::open(file(&name)?)?)?;
        for text in texts.split("\n---\n") {
            let [out, _] =
                llama_cpp("llama-tokenize", &name, &["--ids", "--no-escape", "--no-parse-special", "-p", text])?;
            let tokens = prompter.prompt(&[Message { role: Role::User, content: text.into() }])?;
            // Mistral's pattern keeps a combining mark with its letter, where llama.cpp's copy of it cuts.
            let is_meant_to_differ = (kind, text) == ("tekken", "नमस्ते");
            let theirs: Vec<u32> = serde_json::from_str(&out)?;
            assert_eq!(tokens != theirs, is_meant_to_differ, "{kind} on {text:?}: {tokens:?} and {theirs:?}");
            assert_eq!(prompter.tokenizer.decode(&tokens, true).unwrap(), text, "{kind}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs GGUF files"]
fn metadata_that_is_not_implemented_is_refused() -> Result<()> {
    let folder = tempdir()?;
    // Each change keeps the length, and so the layout of the file.
    let changed = |name, from: &str, to: &str| -> Result<_> {
        let mut bytes = fs::read(file(name)?)?;
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).context("no such text")?;
        bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
        let path = folder.path().join(to);
        fs::write(&path, bytes)?;
        Ok(GgufFile::open(path)?)
    };
    for (from, to) in [("llama", "gemma"), ("linear", "cosine"), ("rope.freq_base", "rope.freq_bias")] {
        let error = Llama::from_gguf(&changed("llama2", from, to)?, None, &adapter()?).err().context("it loads")?;
        assert!(format!("{error:#}").contains(&format!("{to} is not supported")), "{error:#}");
    }
    for (from, to) in [("gpt2", "bert"), ("smollm", "falcon")] {
        let error = Prompter::from_gguf(&changed("vocabulary-smollm", from, to)?).err().context("it loads")?;
        assert!(format!("{error:#}").contains(&format!("{to} is not supported")), "{error:#}");
    }
    Ok(())
}
