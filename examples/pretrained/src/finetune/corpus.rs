//! From a text file to sequences of tokens.

use std::fs;

use anyhow::{Error, Result, bail, ensure};
use tokenizers::Tokenizer;
use wspore::data::Dataset;
use wspore::{Device, Tensor};

use super::options::Options;

/// The file's text, with `\n` for every kind of line end.
pub fn read(options: &Options) -> Result<String> {
    let bytes = fs::read(&options.text)?;
    let (text, encoding, is_malformed) = options.encoding.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Zero bytes are valid in most encodings, but mean UTF-16 with no byte order mark, or a binary file.
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        bail!(
            "line {} is not plain text in {}; save the file as UTF-8, or give its --encoding, such as windows-1252 or \
             utf-16le",
            text[..at].matches('\n').count() + 1,
            encoding.name()
        );
    }
    ensure!(!text.trim().is_empty(), "there is no text");
    Ok(text)
}

/// A text cut into sequences. Each has one token more than `length`, which is the next one's first, so that every
/// token is predicted once. What is left after the last whole one is dropped.
pub struct Corpus {
    pub training: Dataset<Tensor>,
    /// The text's end. Sequences from all over it would lie between those that are trained on, and flatter the loss.
    pub held_out: Dataset<Tensor>,
}

impl Corpus {
    pub fn new(text: &str, tokenizer: &Tokenizer, options: &Options) -> Result<Self> {
        let encoded = tokenizer.encode_fast(text, true).map_err(Error::msg)?;
        let (tokens, length) = (encoded.get_ids(), options.length.get());
        ensure!(
            tokens.len().saturating_sub(1) / length >= 2,
            "{} tokens are too few to train on one sequence of {length} and hold out another; add text, or lower \
             --length",
            tokens.len()
        );
        let rows: Vec<_> = tokens.windows(length + 1).step_by(length).collect();
        let count = rows.len() as f64;
        let held_out = (count * options.held_out).round().clamp(1.0, count - 1.0);
        // On the host, so that a long text takes no device memory.
        let sequences = Dataset::from_tensors(Tensor::new([rows.len(), length + 1], rows.concat(), &Device::host())?)?;
        let (training, held_out) = sequences.split(1.0 - held_out / count)?;
        Ok(Self { training, held_out })
    }
}
