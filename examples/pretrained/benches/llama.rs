//! Times a prompt and the tokens after it on one GGUF file, and prints the figures as JSON. For benches/llama.sh at the
//! repository's root.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use pretrained::llama::{Decoder, Llama};
use serde_json::json;
use wspore::io::GgufFile;
use wspore::nn::SamplingOptions;
use wspore::{Device, Generator};

const PROMPT: u32 = 64;
const TOKENS: usize = 16;
const CAPACITIES: [usize; 2] = [128, 8192];

#[derive(Parser)]
struct Arguments {
    file: PathBuf,
    /// How many prompts are timed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Prints one token's kernels to standard error
    #[arg(long)]
    profile: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A decoder and its sequence.
struct Stream {
    decoder: Decoder,
    sequence: Vec<u32>,
}

impl Stream {
    /// One that has recorded and replayed both of its plans.
    fn warm(model: &Arc<Llama>, capacity: usize) -> Result<Self> {
        let greedy = SamplingOptions::default().temperature(0.0);
        let decoder = Decoder::new(model, capacity, greedy, &Generator::new(0, model.device())?)?;
        let mut stream = Self { decoder, sequence: Vec::new() };
        for round in 0..2 {
            stream.prompt(round)?;
            stream.token()?;
        }
        Ok(stream)
    }

    /// The seconds for a prompt. Those of two rounds share no start, so nothing is found in the cache.
    fn prompt(&mut self, round: u32) -> Result<f64> {
        self.sequence = (0..PROMPT).map(|position| 100 + round + 7 * position).collect();
        self.token()
    }

    fn token(&mut self) -> Result<f64> {
        let start = Instant::now();
        self.sequence.push(self.decoder.next(&self.sequence)?);
        Ok(start.elapsed().as_secs_f64())
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    let (Arguments { file, rounds, profile, .. }, device) = (Arguments::parse(), Device::auto()?);
    let model = Arc::new(Llama::from_gguf(&GgufFile::open(file)?, None, &device)?);
    let mut small = Stream::warm(&model, CAPACITIES[0])?;
    // The peak is since the start, so it covers loading. The small cache makes it the stricter figure.
    let memory = device.counters().peak_bytes as f64 / (model.bytes() + model.cache_bytes(CAPACITIES[0])) as f64;
    let mut large = Stream::warm(&model, CAPACITIES[1])?;

    let (mut prompts, mut tokens, mut large_tokens) = (Vec::new(), Vec::new(), Vec::new());
    let (mut dispatches, mut allocations) = (0, 0);
    for round in 2..2 + rounds {
        prompts.push(small.prompt(round)?);
        large.prompt(round)?;
        // The capacities take turns, so that other work on the machine slows both alike.
        for _ in 0..TOKENS {
            let before = device.counters();
            tokens.push(small.token()?);
            let after = device.counters();
            dispatches = dispatches.max(after.dispatches - before.dispatches);
            allocations = allocations.max(after.allocations - before.allocations);
            large_tokens.push(large.token()?);
        }
        ensure!(small.sequence == large.sequence, "the two capacities give different tokens");
    }
    if profile {
        let (token, profile) = device.profile(|| Ok(small.token()))?;
        eprintln!("one token, in {:.1} ms:\n{profile}", token? * 1e3);
    }

    let token = median(tokens);
    let figures = json!({
        "adapter": device.to_string(),
        "prompt": f64::from(PROMPT) / median(prompts),
        "decoding": token.recip(),
        "dispatches": dispatches,
        "allocations": allocations,
        "memory": memory,
        "capacity": median(large_tokens) / token,
    });
    println!("{figures}");
    Ok(())
}
