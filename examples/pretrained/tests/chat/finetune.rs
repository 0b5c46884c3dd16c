//! LoRA against PEFT, whose adapter make_adapter.py writes, and the `finetune` command.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use pretrained::chat;
use pretrained::llama::{Adapter, Llama};
use pretrained::source::Source;
use serde_json::json;
use tempfile::tempdir;
use wspore::io::{GgufFile, TensorFile};
use wspore::jit;
use wspore::prelude::{Module, Reduction, Tensor, loss};

use crate::common::{Expected, Run, adapter, command, copy, edit, folder, load, run};
use crate::gguf::file;
use crate::models::NAMES;

/// The small model with a tokenizer.
const MODEL: &str = "qwen2";
const LINE: &str = "the café opens at four, and the cat sleeps there\n";
const WEIGHTS: &str = "adapter_model.safetensors";

fn with_adapter(mut model: Llama, folder: &Path) -> Result<Llama> {
    model.set_adapter(Adapter::read(folder, model.device())?)?;
    Ok(model)
}

/// Tunes on `text`, and saves to `out`.
fn finetune(model: [&str; 2], text: impl AsRef<[u8]>, out: &Path, arguments: &str) -> Result<Run> {
    let folder = tempdir()?;
    let path = folder.path().join("text.txt");
    fs::write(&path, text)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_pretrained"));
    command.arg("finetune").arg(path).args(model).arg("--out").arg(out).args(arguments.split_whitespace());
    let output = command.output()?;
    let (out, err) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    Ok(Run { code: output.status.code(), out, err })
}

fn finetune_small(text: impl AsRef<[u8]>, out: &Path, arguments: &str) -> Result<Run> {
    finetune(["--model", "tests/llamas/qwen2"], text, out, arguments)
}

/// The held-out loss before and after.
fn losses(Run { code, out, err }: &Run) -> Result<[f32; 2]> {
    ensure!(*code == Some(0), "{err}");
    let number = |label: &str| out.split_once(label)?.1.split_whitespace().next()?.parse().ok();
    Ok([number("loss before: ").context("no loss before")?, number("loss after: ").context("no loss after")?])
}

#[test]
fn whole_sequences_give_transformers_logits() -> Result<()> {
    for name in NAMES {
        let (model, expected) = (load(name, None)?, Expected::of(name)?);
        let ids = Tensor::new([2, expected.ids.len()], expected.ids.repeat(2), model.device())?;
        let logits = model.logits(&model.sequence_states(&ids, false)?)?;
        for sequence in 0..2 {
            let error = expected.difference(&logits.at(sequence, 0)?.to_vec()?)?;
            assert!(error <= 1e-4, "{name} is off by {error}");
        }
    }
    Ok(())
}

fn assert_as_peft(model: Llama) -> Result<()> {
    let (model, expected) = (with_adapter(model, &folder("adapter"))?, Expected::of("adapter")?);
    let error = expected.error(&model)?;
    assert!(error <= 1e-4, "the logits are off by {error}");

    let ids = Tensor::new([expected.ids.len()], &expected.ids, model.device())?;
    let mut file = TensorFile::open(folder("adapter/expected.safetensors"))?;
    for recomputes in [false, true] {
        let gradients = jit(|ids: Tensor| {
            let loss = |model: &Llama| {
                let states = model.sequence_states(&ids.narrow(..ids.len() - 1, 0)?.unsqueeze(0)?, recomputes)?;
                loss::cross_entropy(&model.logits(&states)?.at(0, 0)?, &ids.narrow(1.., 0)?, Reduction::Mean)
            };
            Ok(model.value_and_grad(loss)?.1)
        });
        // The first call is eager, and the second a replay.
        for gradients in [gradients.call(ids.clone())?, gradients.call(ids.clone())?] {
            assert_eq!(gradients.iter().len(), 20);
            for (name, factor) in model.named_parameters() {
                let error = (gradients.get(&factor).context("no gradient")? - file.read(&name, model.device())?)?;
                assert!(error.to_vec::<f32>()?.iter().all(|error| error.abs() <= 1e-5), "the gradient of {name}");
            }
        }
    }
    Ok(())
}

#[test]
fn pefts_adapter_gives_its_logits_and_gradients() -> Result<()> {
    assert_as_peft(load("llama-biases", None)?)
}

#[test]
#[ignore = "needs GGUF files"]
fn pefts_adapter_follows_the_order_of_rows_in_gguf() -> Result<()> {
    assert_as_peft(Llama::from_gguf(&GgufFile::open(file("llama-biases")?)?, None, &adapter()?)?)
}

#[test]
fn tuning_lowers_the_held_out_loss_and_changes_the_chat() -> Result<()> {
    let out = tempdir()?;
    let arguments = "--length 32 --epochs 4 --learning-rate 0.01 --dropout 0.05 --recompute";
    let [before, after] = losses(&finetune_small(LINE.repeat(40), out.path(), arguments)?)?;
    assert!(after < 0.7 * before, "from {before} to {after}");

    let answer = |more: &[&str]| {
        let Run { code, out, err } =
            run(command("--model", &folder(MODEL), &[&["the", "--tokens", "12"], more].concat()), "")?;
        ensure!(code == Some(0), "{err}");
        Ok(out)
    };
    assert_ne!(answer(&["--adapter", out.path().to_str().context("not UTF-8")?])?, answer(&[])?);
    Ok(())
}

#[test]
fn a_text_gives_one_adapter_however_it_was_saved() -> Result<()> {
    let (text, out) = (LINE.repeat(4), tempdir()?);
    let tuned = |bytes: Vec<u8>, encoding: &str| -> Result<_> {
        let arguments = format!("--length 32 --epochs 1 --targets v_proj {encoding}");
        Ok((losses(&finetune_small(bytes, out.path(), &arguments)?)?, fs::read(out.path().join(WEIGHTS))?))
    };
    let (plain, from_windows) = (tuned(text.clone().into(), "")?, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    for (bytes, encoding) in [
        (from_windows.clone().into(), ""),
        (from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), ""),
        (text.replace('\n', "\r").chars().map(|c| c as u8).collect(), "--encoding windows-1252"),
    ] {
        assert!(tuned(bytes, encoding)? == plain, "{encoding}");
    }
    Ok(())
}

#[test]
fn bad_input_is_refused_before_training_and_loses_nothing() -> Result<()> {
    let (text, out) = (LINE.repeat(40), tempdir()?);
    let kept = out.path().join(WEIGHTS);
    fs::write(&kept, "kept")?;
    let blocked = tempdir()?;
    fs::create_dir(blocked.path().join(WEIGHTS))?;
    for (text, out, arguments, cause) in [
        (&b" \r\n"[..], out.path(), "", "text.txt: there is no text"),
        (LINE.as_bytes(), out.path(), "", "too few"),
        (b"a\ncaf\xe9", out.path(), "", "line 2 is not plain text in UTF-8"),
        (b"h\0i\0", out.path(), "", "--encoding"),
        (text.as_bytes(), &kept, "", "cannot write to"),
        (text.as_bytes(), blocked.path(), "", "cannot write to"),
        (text.as_bytes(), out.path(), "--length 400", "context of 384"),
        (text.as_bytes(), out.path(), "--targets lm_head", "q_proj"),
        (text.as_bytes(), out.path(), "--held-out 1", "below 1"),
    ] {
        let Run { code, out, err } = finetune_small(text, out, arguments)?;
        assert!(matches!(code, Some(1 | 2)) && out.is_empty() && err.contains(cause), "{cause}: {out}{err}");
    }
    let Run { code, err, .. } = finetune_small(&text, out.path(), "--length 32 --epochs 1 --learning-rate 1e30")?;
    assert!(code == Some(1) && err.contains("--learning-rate"), "{err}");
    assert_eq!(fs::read(kept)?, b"kept");
    Ok(())
}

#[test]
fn chat_refuses_an_adapter_that_is_not_for_its_model() -> Result<()> {
    let refusal = |model: &Path, adapter: &Path| -> Result<_> {
        let Run { code, out, err } =
            run(command("--model", model, &["a", "--adapter", &adapter.to_string_lossy()]), "")?;
        assert!(code == Some(1) && out.is_empty(), "{out}{err}");
        Ok(err)
    };
    let dora = copy("adapter")?;
    edit(&dora.path().join("adapter_config.json"), &json!({"use_dora": true}))?;
    assert!(refusal(&folder(MODEL), dora.path())?.contains("use_dora"));
    assert!(refusal(&folder(MODEL), &folder(MODEL))?.contains("adapter_config.json"));

    let error = with_adapter(load("mistral", None)?, &folder("adapter")).err().context("it loads")?.to_string();
    assert!(error.contains("k_proj has the shape [8, 32] and not [16, 32]"), "{error}");
    Ok(())
}

/// A short run on SmolLM2, whose held-out loss must fall.
fn tune_smol(model: [&str; 2], out: &Path) -> Result<()> {
    let text = fs::read("../../LICENSE-APACHE")?;
    let run =
        finetune(model, &text[..5000], out, "--batch 2 --length 64 --epochs 1 --held-out 0.2 --learning-rate 1e-3")?;
    let [before, after] = losses(&run)?;
    println!("{}", run.out);
    ensure!(after < before - 0.05, "from {before} to {after}");
    Ok(())
}

#[test]
#[ignore = "downloads SmolLM2, and needs an interpreter with PEFT in PEFT_PYTHON"]
fn peft_gives_our_logits_with_our_adapter_for_smol() -> Result<()> {
    let out = tempdir()?;
    tune_smol(["--model", chat::DEFAULT], out.path())?;
    let python = env::var_os("PEFT_PYTHON").context("PEFT_PYTHON is not set")?;
    let output = Command::new(python).arg("tests/make_adapter.py").arg(out.path()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let expected = Expected::of(out.path().to_str().context("not UTF-8")?)?;
    let model = Llama::load(&Source::new(chat::DEFAULT)?, None, &adapter()?)?;
    let without = expected.error(&model)?;
    let with = expected.error(&with_adapter(model, out.path())?)?;
    println!("off by {with:.1e} with the adapter, and by {without:.1e} without");
    assert!(with <= 1e-3 && without >= 0.1);
    Ok(())
}

#[test]
#[ignore = "needs GGUF files"]
fn quantised_smol_is_tuned_and_chats() -> Result<()> {
    let (path, out) = (file("smol-Q4_K_M")?, tempdir()?);
    tune_smol(["--gguf", &path.to_string_lossy()], out.path())?;
    let arguments = ["What is the capital of France?", "--tokens", "16", "--adapter", &out.path().to_string_lossy()];
    let Run { out, err, .. } = run(command("--gguf", &path, &arguments), "")?;
    assert!(out.contains("Paris"), "{out}{err}");
    Ok(())
}
