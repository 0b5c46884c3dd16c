//! The command's arguments.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use encoding_rs::Encoding;

use crate::llama::PROJECTIONS;

/// What to tune on, and how.
#[derive(Args)]
pub struct Options {
    /// A file of plain text
    pub text: PathBuf,
    /// Where the adapter goes, for `chat --adapter` or PEFT. One that is there is replaced once training ends
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// That of the text, such as windows-1252, unless it starts with a byte order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8", value_parser = encoding)]
    pub encoding: &'static Encoding,
    /// The share of the text, from its end, that measures the loss and is not trained on
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, value_parser = share)]
    pub held_out: f64,
    /// Passes over the text
    #[arg(long, value_name = "N", default_value = "3")]
    pub epochs: NonZero<u16>,
    /// Sequences in a step
    #[arg(long, value_name = "N", default_value = "4")]
    pub batch: NonZero<usize>,
    /// Tokens in a sequence
    #[arg(long, value_name = "N", default_value = "128")]
    pub length: NonZero<usize>,
    /// AdamW's first rate, which falls to 0 along a cosine
    #[arg(long, value_name = "RATE", default_value_t = 5e-4, value_parser = positive)]
    pub learning_rate: f32,
    /// The rank of each update
    #[arg(long, value_name = "N", default_value = "8")]
    pub rank: NonZero<u16>,
    /// Updates are scaled by this over the rank
    #[arg(long, value_name = "A", default_value_t = 16.0, value_parser = positive)]
    pub alpha: f32,
    /// The probability of dropping an input of an adapter
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = probability)]
    pub dropout: f32,
    /// The layers of each block that get an adapter, with commas between
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = PROJECTIONS, default_values = PROJECTIONS)]
    pub targets: Vec<String>,
    /// Runs each block again for its gradient, which takes longer and saves memory
    #[arg(long)]
    pub recompute: bool,
    /// Decides the adapters' first values, the order of the sequences, and dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("expected a name such as utf-16le or windows-1252")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&share| share > 0.0 && share < 1.0).ok_or("expected above 0 and below 1, such as 0.1")
}

fn probability(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..1.0).contains(value)).ok_or("expected 0 or more and below 1, such as 0.05")
}

fn positive(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&value: &f32| value > 0.0 && value.is_finite()).ok_or("expected a number above 0")
}
