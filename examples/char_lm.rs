//! Trains a small transformer with mixture-of-experts layers to predict the next character of a text.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use wspore::io::{Checkpoint, TensorFile};
use wspore::nn::{Embedding, LayerNorm, Linear, MultiheadAttention, Sequential, State, Training};
use wspore::optim::{AdamW, Schedule};
use wspore::prelude::*;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

const WIDTH: usize = 64;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const EXPERTS: usize = 4;
/// How many characters the model sees.
const CONTEXT: usize = 32;
/// A context and the character after it.
const WINDOW: usize = CONTEXT + 1;
const BATCH: usize = 16;
const HELD_OUT_WINDOWS: usize = 64;
const BALANCE_WEIGHT: f32 = 0.01;
const TEMPERATURE: f32 = 0.7;
const SAVE_EVERY: u64 = 100;

/// Trains a small transformer with mixture-of-experts layers on a text, and prints a sample of what it learned.
#[derive(Parser)]
struct Arguments {
    /// A UTF-8 text file [default: this project's README and docs]
    text: Option<PathBuf>,
    /// Training steps to add in this run
    #[arg(long, default_value_t = 400)]
    steps: u64,
    /// The file to resume from, if it exists, and to save to [default: in target/char_lm/, named after the text]
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// Characters to sample
    #[arg(long, default_value_t = 300)]
    sample: usize,
}

/// Sends each token to one of several small networks, as in the Switch Transformer.
struct Mixture {
    router: Linear,
    experts: Vec<Sequential>,
    training: Training,
}

wspore::module!(Mixture { router, experts, training });

impl Mixture {
    fn new(random: &Generator) -> Result<Self> {
        let expert = |_| {
            let (up, down) = (Linear::new(WIDTH, 2 * WIDTH, random)?, Linear::new(2 * WIDTH, WIDTH, random)?);
            Ok(Sequential::new().then(up).map(Tensor::relu).then(down))
        };
        Ok(Self {
            router: Linear::new(WIDTH, EXPERTS, random)?.without_bias(),
            experts: (0..EXPERTS).map(expert).collect::<Result<_>>()?,
            training: Training::default(),
        })
    }
}

impl Cell for Mixture {
    /// The result, and a loss that is 1 when the experts share the tokens evenly and grows with their imbalance.
    type Output = (Tensor, Tensor);

    fn construct(&self, x: &Tensor) -> Result<(Tensor, Tensor)> {
        let tokens = x.reshape([INFER, WIDTH])?;
        let count = tokens.shape()[0];
        let probabilities = self.router.construct(&tokens)?.softmax(-1)?;
        let choices = probabilities.argmax(-1)?;
        let chosen = choices.one_hot(EXPERTS, DType::I32)?;
        let shares = chosen.cast(DType::F32)?.mean(0)?;
        let imbalance = ((shares * probabilities.mean(0))?.sum(..)? * EXPERTS as f32)?;

        // Each expert has a fixed number of seats, so no shape depends on the data and the step replays. A token that
        // finds them taken goes to one more part, which no expert reads. Outside training there is room for all.
        let seats = if self.training.get() { (count * 5).div_ceil(EXPERTS * 4) } else { count };
        let places = ((chosen.cumsum(0)? * &chosen)?.sum(-1)? - 1)?;
        let seated = places.lt(seats as i32)?;
        let sizes = [vec![seats; EXPERTS], vec![count - seats]].concat();
        let (parts, _) = tokens.dynamic_partition_sized(&seated.select(&choices, EXPERTS as i32)?, sizes)?;
        let answers = self.experts.iter().zip(&parts).map(|(expert, part)| expert.construct(part));
        let answers = Tensor::concat(&answers.collect::<Result<Vec<_>>>()?, 0)?;

        // Weighing an answer by the router's confidence is what gives the router a gradient.
        let rows = seated.select((choices * seats as i32 + places)?, 0)?;
        let gates = seated.select(probabilities.max(-1)?, 0.0)?.unsqueeze(1)?;
        Ok(((answers.gather(&rows, 0)? * gates)?.reshape(x.shape())?, imbalance))
    }
}

struct Block {
    attention_norm: LayerNorm,
    attention: MultiheadAttention,
    mixture_norm: LayerNorm,
    mixture: Mixture,
}

wspore::module!(Block { attention_norm, attention, mixture_norm, mixture });

struct Transformer {
    embedding: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

wspore::module!(Transformer { embedding, blocks, norm, head });

impl Transformer {
    fn new(characters: usize, random: &Generator) -> Result<Self> {
        let norm = || LayerNorm::new([WIDTH], random.device());
        let block = |_| {
            let attention = MultiheadAttention::new(WIDTH, HEADS, random)?.causal(true).rotary(100.0);
            Ok(Block { attention_norm: norm()?, attention, mixture_norm: norm()?, mixture: Mixture::new(random)? })
        };
        Ok(Self {
            embedding: Embedding::new(characters, WIDTH, random)?,
            blocks: (0..LAYERS).map(block).collect::<Result<_>>()?,
            norm: norm()?,
            head: Linear::new(WIDTH, characters, random)?,
        })
    }

    /// The cross-entropy of each next character in `[batch, WINDOW]`, and the experts' imbalance.
    fn losses(&self, windows: &Tensor) -> Result<(Tensor, Tensor)> {
        let (logits, imbalance) = self.construct(&windows.i((.., ..CONTEXT))?)?;
        let next = windows.i((.., 1..))?.flatten(0)?;
        Ok((loss::cross_entropy(&logits.reshape([next.len(), INFER])?, &next, Reduction::Mean)?, imbalance))
    }
}

impl Cell for Transformer {
    /// The logits of each next character, and the mean imbalance of the layers.
    type Output = (Tensor, Tensor);

    fn construct(&self, ids: &Tensor) -> Result<(Tensor, Tensor)> {
        let mut x = self.embedding.construct(ids)?;
        let mut imbalances = Vec::new();
        for block in &self.blocks {
            x = (&x + block.attention.construct(&block.attention_norm.construct(&x)?))?;
            let (mixed, imbalance) = block.mixture.construct(&block.mixture_norm.construct(&x)?)?;
            x = (x + mixed)?;
            imbalances.push(imbalance);
        }
        Ok((self.head.construct(&self.norm.construct(&x)?)?, (Tensor::add_n(&imbalances)? / LAYERS as f32)?))
    }
}

/// A text as positions in its alphabet, with its last tenth held out.
struct Corpus {
    alphabet: Vec<char>,
    training: Tensor,
    held_out: Tensor,
}

impl Corpus {
    fn new(text: &str, device: &Device) -> Result<Self, Box<dyn Error>> {
        let alphabet = Vec::from_iter(text.chars().collect::<BTreeSet<_>>());
        let ids: Vec<_> = text.chars().map(|c| alphabet.partition_point(|&other| other < c) as i32).collect();
        if ids.len() < 2 * WINDOW {
            return Err(format!("the text has {} characters, and needs at least {}", ids.len(), 2 * WINDOW).into());
        }
        let (training, held_out) = ids.split_at(ids.len() - WINDOW.max(ids.len() / 10));
        let upload = |ids: &[i32]| Tensor::new([ids.len()], ids, device);
        Ok(Self { alphabet, training: upload(training)?, held_out: upload(held_out)? })
    }

    /// Drawn on the device, so that a compiled step needs no input and the checkpoint's generator fixes the order.
    fn batch(&self, random: &Generator) -> Result<Tensor> {
        windows(&self.training, &random.integers([BATCH], 0..self.training.len() - CONTEXT, DType::I32)?)
    }

    /// The same windows each time, spread over the held-out part.
    fn held_out_batch(&self) -> Result<Tensor> {
        let (length, device) = (self.held_out.len() - CONTEXT, self.held_out.device());
        let stride = length.div_ceil(HELD_OUT_WINDOWS).max(CONTEXT);
        windows(&self.held_out, &Tensor::arange(0, length as i32, stride as i32, device)?)
    }
}

fn windows(ids: &Tensor, starts: &Tensor) -> Result<Tensor> {
    ids.gather(&(starts.unsqueeze(1)? + Tensor::arange(0, WINDOW as i32, 1, ids.device()))?, 0)
}

/// A text file without its byte order mark, and with Unix line ends.
fn read_text(path: &Path) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    // Zero bytes are valid UTF-8, but mean UTF-16 or a binary file.
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(format!("{} is not UTF-8 text; save it as UTF-8", path.display())),
    }
}

fn project_docs() -> Result<String, Box<dyn Error>> {
    let project = Path::new(PROJECT);
    let pages = project.join("docs").read_dir().into_iter().flatten().map(|entry| Ok(entry?.path()));
    let mut pages = pages.collect::<io::Result<Vec<_>>>()?;
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    pages.insert(0, project.join("README.md"));
    Ok(pages.iter().map(|page| read_text(page)).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn default_checkpoint(text: Option<&Path>) -> io::Result<PathBuf> {
    let folder = Path::new(PROJECT).join("target/char_lm");
    fs::create_dir_all(&folder)?;
    let name = text.and_then(Path::file_name).unwrap_or("docs".as_ref());
    Ok(folder.join(name).with_added_extension("safetensors"))
}

/// Loads a checkpoint, unless its ids stand for other characters.
fn resume(checkpoint: &Checkpoint, path: &Path, alphabet: &[u32]) -> Result<(), Box<dyn Error>> {
    let mut file = TensorFile::open(path)?;
    if !file.names().iter().any(|name| name == "alphabet") {
        return Err("it is not a checkpoint of char_lm".into());
    }
    if file.read("alphabet", &Device::host())?.to_vec::<u32>()? != alphabet {
        return Err("it was trained on a text with other characters".into());
    }
    Ok(checkpoint.load(path)?)
}

/// Goes on from the start of the held-out text, one character at a time.
fn print_sample(model: &Transformer, corpus: &Corpus, length: usize, random: &Generator) -> Result<(), Box<dyn Error>> {
    let advance = jit(|context: Tensor| {
        let logits = model.construct(&context)?.0.i((.., -1..))?;
        // The largest logit after Gumbel noise is a draw from the softmax.
        let noise = random.uniform(logits.shape(), f32::MIN_POSITIVE..1.0, DType::F32)?.log()?.neg()?.log()?;
        let next = (logits / TEMPERATURE - noise)?.argmax(-1)?;
        Ok((Tensor::concat(&[&context.i((.., 1..))?, &next], 1)?, next))
    })
    .strict(true);
    let mut context = corpus.held_out.i(..CONTEXT)?.unsqueeze(0)?;
    let mut out = io::stdout();
    for _ in 0..length {
        let next;
        (context, next) = advance.call(context)?;
        write!(out, "{}", corpus.alphabet[next.item::<i32>()? as usize])?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let text = match &arguments.text {
        Some(path) => read_text(path)?,
        None => project_docs()?,
    };
    let device = Device::auto()?;
    let corpus = Corpus::new(&text, &device)?;
    let random = Generator::new(0, &device)?;
    let model = Transformer::new(corpus.alphabet.len(), &random)?;
    // The rate does not decay, so a run can be extended at will.
    let optimizer = Optimizer::new(&model, AdamW::new(5e-3))?.schedule(Schedule::constant().after_warm_up(20));

    let codes: Vec<_> = corpus.alphabet.iter().copied().map(u32::from).collect();
    let alphabet = State::new(Tensor::new([codes.len()], &codes, &device)?)?;
    let checkpoint = Checkpoint::new(&model, &optimizer, &random).with("alphabet", &alphabet);
    let path = arguments.checkpoint.map_or_else(|| default_checkpoint(arguments.text.as_deref()), Ok)?;
    if path.exists() {
        resume(&checkpoint, &path, &codes).map_err(|error| {
            format!("cannot resume from {}: {error}; delete it or give another --checkpoint", path.display())
        })?;
        eprintln!("resuming from {} at step {}", path.display(), optimizer.steps().item::<i32>()?);
    } else {
        // Finds a path that cannot be written before the training, not after it.
        checkpoint.save(&path)?;
    }
    eprintln!("adapter: {device}");
    eprintln!("text: {} characters, {} distinct", text.chars().count(), codes.len());

    let step = jit(|()| {
        let (loss, gradients) = model.value_and_grad(|model| {
            let (loss, imbalance) = model.losses(&corpus.batch(&random)?)?;
            loss + imbalance * BALANCE_WEIGHT
        })?;
        optimizer.step(&gradients.clip_norm(1.0)?)?;
        Ok(loss)
    })
    .strict(true);
    let held_out = corpus.held_out_batch()?;
    let report = || {
        model.set_training(false);
        let (loss, imbalance) = model.losses(&held_out)?;
        model.set_training(true);
        let (steps, loss, imbalance) =
            (optimizer.steps().item::<i32>()?, loss.item::<f32>()?, imbalance.item::<f32>()?);
        writeln!(io::stdout(), "step {steps}: held-out loss {loss:.4}, expert imbalance {imbalance:.2}")?;
        Ok::<_, Box<dyn Error>>(())
    };

    report()?;
    let style = ProgressStyle::with_template("training {bar:40} {pos}/{len} {msg}, {eta} left")?;
    let progress = ProgressBar::new(arguments.steps).with_style(style);
    for taken in 1..=arguments.steps {
        let loss = step.call(())?;
        // Reading waits for the device, so it is not done at every step.
        if taken % 5 == 1 {
            progress.set_message(format!("loss {:.3}", loss.item::<f32>()?));
            progress.set_position(taken);
        }
        if taken % SAVE_EVERY == 0 || taken == arguments.steps {
            checkpoint.save(&path)?;
            progress.suspend(report)?;
        }
    }
    progress.finish_and_clear();
    eprintln!("checkpoint: {}\n", path.display());

    model.set_training(false);
    print_sample(&model, &corpus, arguments.sample, &random)
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {}", error.to_string().replace('\n', " "));
    ExitCode::FAILURE
}
