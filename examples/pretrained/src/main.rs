//! The command line.

mod terminal;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::{Parser, ValueEnum};
use pretrained::bert::{self, Bert};
use pretrained::chat::{self, Chat};
use pretrained::gpt2::{self, Gpt2};
use pretrained::llama::{Adapter, Llama};
use pretrained::resnet::{self, ResNet};
use pretrained::source::Source;
use pretrained::{finetune, photo};
use wspore::io::{AdapterOptions, GgufFile};
use wspore::{DType, Device, Tensor};

/// Runs pretrained models on wspore. A model is a Hugging Face name or a folder with the same files.
#[derive(Parser)]
enum Command {
    /// Continues a prompt with the likeliest tokens
    Gpt2 {
        /// The start of the text, which may be empty
        prompt: String,
        /// The most tokens to add
        #[arg(long, default_value_t = 20)]
        tokens: usize,
        /// A GPT-2 model
        #[arg(long, value_name = "NAME_OR_FOLDER", default_value = gpt2::DEFAULT)]
        model: String,
    },
    /// Names the five likeliest classes of a photo
    Resnet {
        /// A PNG or JPEG file
        image: PathBuf,
        /// A timm ResNet of depth 18, 34, 50, 101 or 152
        #[arg(long, value_name = "NAME_OR_FOLDER", default_value = resnet::DEFAULT)]
        model: String,
    },
    /// Prints the cosine similarity of each text with each other
    Embed {
        /// The texts to compare
        #[arg(required = true, value_name = "TEXT")]
        texts: Vec<String>,
        /// A BERT model
        #[arg(long, value_name = "NAME_OR_FOLDER", default_value = bert::DEFAULT)]
        model: String,
    },
    /// Answers a prompt with a Llama, Mistral or Qwen model, or holds a conversation
    Chat {
        /// The one message to answer. Without it, each line of standard input is a message
        prompt: Option<String>,
        /// A Llama 2 or 3, Mistral, Qwen2 or Qwen3 model
        #[arg(long, value_name = "NAME_OR_FOLDER", default_value = chat::DEFAULT)]
        model: String,
        /// Such a model as a GGUF file, quantised or not
        #[arg(long, value_name = "FILE", conflicts_with = "model")]
        gguf: Option<PathBuf>,
        /// The most tokens in an answer
        #[arg(long, value_name = "N", default_value_t = 1024)]
        tokens: usize,
        /// How freely tokens are drawn; 0 takes the likeliest
        #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = temperature, allow_negative_numbers = true)]
        temperature: f32,
        /// Converts the weights, which otherwise stay as they are stored
        #[arg(long)]
        dtype: Option<Float>,
        /// A LoRA adapter for the model, from `finetune` or from PEFT
        #[arg(long, value_name = "FOLDER")]
        adapter: Option<PathBuf>,
    },
    /// Tunes a Llama, Mistral or Qwen model on a text with LoRA, and saves the adapter
    Finetune {
        #[command(flatten)]
        options: finetune::Options,
        /// A Llama 2 or 3, Mistral, Qwen2 or Qwen3 model
        #[arg(long, value_name = "NAME_OR_FOLDER", default_value = chat::DEFAULT)]
        model: String,
        /// Such a model as a GGUF file. Quantised weights stay packed
        #[arg(long, value_name = "FILE", conflicts_with = "model")]
        gguf: Option<PathBuf>,
        /// Converts the frozen weights, which otherwise stay as they are stored
        #[arg(long)]
        dtype: Option<Float>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Float {
    F32,
    F16,
    Bf16,
}

impl From<Float> for DType {
    fn from(float: Float) -> Self {
        match float {
            Float::F32 => Self::F32,
            Float::F16 => Self::F16,
            Float::Bf16 => Self::BF16,
        }
    }
}

fn temperature(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..f32::INFINITY).contains(value)).ok_or("expected 0 or more, such as 0.7")
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Gpt2 { prompt, tokens, model } => generate(&prompt, tokens, &model),
        Command::Resnet { image, model } => classify(&image, &model),
        Command::Embed { texts, model } => compare(&texts, &model),
        Command::Chat { prompt, model, gguf, tokens, temperature, dtype, adapter } => {
            load_chat(&model, gguf.as_deref(), dtype.map(DType::from), adapter.as_deref()).and_then(|chat| {
                let mut chat = chat.temperature(temperature);
                match prompt {
                    Some(prompt) => terminal::answer(&mut chat, &prompt, tokens),
                    None => terminal::converse(&mut chat, tokens),
                }
            })
        }
        Command::Finetune { options, model, gguf, dtype } => {
            tune(&options, &model, gguf.as_deref(), dtype.map(DType::from))
        }
    };
    match outcome {
        // A reader such as `head` that has seen enough is no failure.
        Err(error) if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) => {
            eprintln!("error: {}", one_line(&format!("{error:#}"), 600));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn load_chat(model: &str, gguf: Option<&Path>, dtype: Option<DType>, adapter: Option<&Path>) -> Result<Chat> {
    let (start, device) = (Instant::now(), Device::auto()?);
    // First, so that one that is refused costs no download.
    let adapter = adapter.map(|folder| Adapter::read(folder, &device)).transpose()?;
    let chat = match gguf {
        Some(path) => Chat::from_gguf(path, dtype, &device)?,
        None => Chat::load(&llama_source(model)?, dtype, &device)?,
    };
    let chat = adapter.into_iter().try_fold(chat, Chat::adapter)?;
    let megabytes = chat.model().bytes() as f64 / 1e6;
    writeln!(
        io::stderr(),
        "loaded {megabytes:.0} MB of weights on {device} in {:.1} s",
        start.elapsed().as_secs_f64()
    )?;
    Ok(chat)
}

fn tune(options: &finetune::Options, model: &str, gguf: Option<&Path>, dtype: Option<DType>) -> Result<()> {
    let (device, notes) = (Device::auto()?, AdapterOptions::default().task_type("CAUSAL_LM"));
    if let Some(path) = gguf {
        let file = GgufFile::open(path)?;
        return finetune::run(
            options,
            || chat::gguf_tokenizer(&file),
            || Llama::from_gguf(&file, dtype, &device),
            notes,
        );
    }
    let source = llama_source(model)?;
    let tokenizer = || Llama::check(&source).and_then(|()| source.tokenizer());
    finetune::run(options, tokenizer, || Llama::load(&source, dtype, &device), notes.base_model(model))
}

fn llama_source(model: &str) -> Result<Source> {
    ensure!(!(model.ends_with(".gguf") && Path::new(model).is_file()), "give {model} with --gguf");
    Source::new(model)
}

fn generate(prompt: &str, count: usize, model: &str) -> Result<()> {
    let (source, device) = (Source::new(model)?, Device::auto()?);
    let model = Gpt2::load(&source, &device)?;
    let steps = model.greedy(&model.encode(prompt)?, count)?;
    let print = |text: &str| write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush());
    print(prompt)?;
    // A token may end inside a character. The stream holds such bytes back until the rest has come.
    let mut text = model.tokenizer.decode_stream(true);
    let (start, mut times) = (Instant::now(), Vec::new());
    for step in steps {
        print(&text.step(step?.token).map_err(Error::msg)?.unwrap_or_default())?;
        times.push(start.elapsed().as_secs_f64());
    }
    print("\n")?;
    match times[..] {
        [first, .., last] => {
            let rate = (times.len() - 1) as f64 / (last - first);
            eprintln!("{} tokens on {device}: the first in {first:.2} s, then {rate:.1} tokens/s", times.len());
        }
        [only] => eprintln!("1 token on {device}: {:.1} tokens/s", only.recip()),
        [] => eprintln!("0 tokens"),
    }
    Ok(())
}

fn classify(image: &Path, model: &str) -> Result<()> {
    let photo = photo::open(image)?;
    let model = ResNet::load(&Source::new(model)?, &Device::auto()?)?;
    let logits = model.classify(&photo)?;
    let (probabilities, classes) = logits.softmax(0)?.top_k(logits.len().min(5), 0)?;
    let names = model.class_names().unwrap_or_else(|error| {
        eprintln!("note: showing classes by number: {error:#}");
        (0..logits.len()).map(|class| format!("class {class}")).collect()
    });
    for (probability, class) in probabilities.to_vec::<f32>()?.into_iter().zip(classes.to_vec::<i32>()?) {
        writeln!(io::stdout(), "{:5.1}%  {}", 100.0 * probability, names[class as usize])?;
    }
    Ok(())
}

fn compare(texts: &[String], model: &str) -> Result<()> {
    let model = Bert::load(&Source::new(model)?, &Device::auto()?)?;
    let mut vectors = Vec::new();
    for (number, text) in (1..).zip(texts) {
        let embedded = model.embed(text)?;
        if let Some(tokens) = embedded.cut_to {
            eprintln!("note: the model reads only the first {tokens} tokens of text {number}");
        }
        vectors.push(embedded.vector);
    }
    let vectors = Tensor::stack(&vectors, 0)?;
    let similarities = vectors.matmul(&vectors.transpose(0, 1)?)?.to_vec::<f32>()?;
    for (row, text) in similarities.chunks(texts.len()).zip(texts) {
        let cells: String = row.iter().map(|similarity| format!("{similarity:6.3} ")).collect();
        writeln!(io::stdout(), "{cells} {}", one_line(text, 60))?;
    }
    Ok(())
}

/// `text` without its line breaks, and cut after `limit` characters.
fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.char_indices().nth(limit).map_or_else(|| line.clone(), |(end, _)| format!("{}...", &line[..end]))
}
