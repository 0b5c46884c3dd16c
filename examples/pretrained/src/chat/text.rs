//! An answer's text, which grows by whole characters.

use anyhow::{Error, Result};
use tokenizers::{Tokenizer, step_decode_stream};

/// A token may end inside a character, and such bytes are held back until the rest has come.
#[derive(Default)]
pub struct Text {
    /// All that has been given so far.
    pub shown: String,
    stream: Stream,
}

/// The state of a `tokenizers::DecodeStream`, which would keep its tokenizer borrowed.
#[derive(Default)]
struct Stream {
    tokens: Vec<u32>,
    prefix: String,
    prefix_length: usize,
}

impl Stream {
    fn step(&mut self, tokenizer: &Tokenizer, token: u32) -> tokenizers::Result<Option<String>> {
        step_decode_stream(tokenizer, vec![token], true, &mut self.tokens, &mut self.prefix, &mut self.prefix_length)
    }
}

impl Text {
    /// What `token` adds.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<&str> {
        // The stream fails if bytes that make no character spoil one that it has given. It then starts afresh.
        let piece = self.stream.step(tokenizer, token).or_else(|_| {
            self.stream = Stream::default();
            self.stream.step(tokenizer, token)
        });
        Ok(self.add(&piece.map_err(Error::msg)?.unwrap_or_default()))
    }

    /// The whole characters that are still held back, before a broken one at the very end.
    pub fn finish(&mut self, tokenizer: &Tokenizer) -> Result<&str> {
        let held = tokenizer.decode(&self.stream.tokens, true).map_err(Error::msg)?;
        let rest = held.strip_prefix(&self.stream.prefix).unwrap_or_default();
        Ok(self.add(rest.trim_end_matches(char::REPLACEMENT_CHARACTER)))
    }

    fn add(&mut self, piece: &str) -> &str {
        self.shown += piece;
        &self.shown[self.shown.len() - piece.len()..]
    }
}
