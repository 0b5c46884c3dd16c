//! The training run.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use tokenizers::Tokenizer;
use wspore::io::{AdapterOptions, save_adapter};
use wspore::nn::LoraAdapter;
use wspore::optim::{AdamW, Schedule};
use wspore::prelude::{Cell, Generator, Optimizer, Reduction, Tensor};
use wspore::train::{Model, TrainOptions};
use wspore::{ErrorKind, INFER};

use super::corpus::{self, Corpus};
use super::options::Options;
use crate::llama::Llama;

/// Tunes the model that `load` gives, and saves its adapter with `notes`. All that can be refused is, before `load`.
pub fn run(
    options: &Options,
    tokenizer: impl FnOnce() -> Result<Tokenizer>,
    load: impl FnOnce() -> Result<Llama>,
    notes: AdapterOptions,
) -> Result<()> {
    let in_file = || options.text.display().to_string();
    let text = corpus::read(options).with_context(in_file)?;
    let corpus = Corpus::new(&text, &tokenizer()?, options).with_context(in_file)?;
    check_writable(&options.out).with_context(|| format!("cannot write to {}", options.out.display()))?;

    let mut model = load()?;
    let (device, length, context) = (model.device().clone(), options.length.get(), model.context());
    ensure!(length <= context, "--length {length} is past the model's context of {context} tokens");
    let random = Generator::new(options.seed, &device)?;
    model.add_adapters(&options.targets, |inputs, outputs| {
        LoraAdapter::new(inputs, outputs, options.rank.get().into(), options.alpha, &random)?
            .dropout(options.dropout, &random)
    })?;

    let net = NextToken { model, recomputes: options.recompute };
    let [before, after] = train(&net, corpus, options).map_err(|error| match error.kind() {
        ErrorKind::Diverged => Error::new(error).context("nothing was saved; lower --learning-rate"),
        ErrorKind::OutOfMemory => Error::new(error).context("lower --batch or --length, or give --recompute"),
        _ => error.into(),
    })?;
    ensure!(after.is_finite(), "the held-out loss is {after}, and nothing was saved; lower --learning-rate");
    save_adapter(&options.out, &net, notes)?;

    let peak = device.counters().peak_bytes as f64 / f64::from(1 << 20);
    writeln!(io::stdout(), "held-out loss before: {before:.4}\nheld-out loss after: {after:.4}")?;
    writeln!(io::stdout(), "peak device memory: {peak:.1} MiB on {device}")?;
    if after >= before {
        writeln!(
            io::stderr(),
            "note: the loss did not fall; try more text, fewer --epochs or a lower --learning-rate"
        )?;
    }
    Ok(())
}

/// From sequences `[batch, tokens]` to the logits `[batch * tokens, vocabulary]` of each token's successor.
struct NextToken {
    model: Llama,
    recomputes: bool,
}

wspore::module!(NextToken { model: "", recomputes: _ });

impl Cell for NextToken {
    type Output = Tensor;

    fn construct(&self, ids: &Tensor) -> wspore::Result<Tensor> {
        self.model.logits(&self.model.sequence_states(ids, self.recomputes)?.reshape([ids.len(), INFER])?)
    }
}

/// The held-out loss before training and after it.
fn train(net: &NextToken, corpus: Corpus, options: &Options) -> wspore::Result<[f32; 2]> {
    let (batch, length, epochs) = (options.batch.get(), options.length.get(), usize::from(options.epochs.get()));
    let shifted = move |rows: Tensor| Ok((rows.narrow(..length, 1)?, rows.narrow(1.., 1)?.flatten(0)?));
    let training = corpus.training.shuffle(options.seed).batch(batch)?.map(shifted);
    let held_out = corpus.held_out.batch(batch)?.map(shifted);

    let steps = u32::try_from(epochs * training.len()).unwrap_or(u32::MAX);
    let optimizer = Optimizer::new(net, AdamW::new(options.learning_rate))?.schedule(Schedule::cosine(steps, 0.0));
    let model = Model::classifier(net, Reduction::Mean, &optimizer);
    let before = model.evaluate(&held_out)?.get("loss")?;
    // A closed standard error is no reason to stop.
    writeln!(io::stderr(), "{steps} steps to go, from a held-out loss of {before:.4}").ok();
    let history = model.train_with(epochs, &training, TrainOptions::default().validation(&held_out))?;
    Ok([before, history.series("val_loss").pop().unwrap_or(f32::NAN)])
}

/// Makes `folder`, so that no training is lost to one that cannot take the adapter.
fn check_writable(folder: &Path) -> Result<()> {
    ensure!(!folder.is_file(), "it is a file, and --out takes a folder");
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder)?;
    for name in ["adapter_model.safetensors", "adapter_config.json"] {
        ensure!(!folder.join(name).is_dir(), "its {name} is a folder");
    }
    Ok(())
}
