//! A conversation, one answer at a time.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wspore::io::GgufFile;
use wspore::nn::SamplingOptions;
use wspore::{DType, Device, Generator};

use super::generation::Generation;
use super::prompter::Prompter;
use super::template::{Message, Role};
use super::text::Text;
use crate::llama::{Adapter, Decoder, Llama};
use crate::source::Source;

/// Caches for a model's whole context can be larger than its weights. So they start with room for this many tokens,
/// and double when they are full, at the price of reading the conversation again.
const FIRST_CAPACITY: usize = 2048;

/// A model, and what has been said to it.
pub struct Chat {
    model: Arc<Llama>,
    prompter: Prompter,
    sampling: SamplingOptions,
    random: Generator,
    decoder: Option<Decoder>,
    messages: Vec<Message>,
    /// No longer message fits the context, however it is tokenised.
    most_bytes: usize,
}

/// What it took to answer a message.
pub struct Answer {
    /// Without the token that ended it.
    pub tokens: Vec<u32>,
    pub ending: Ending,
    /// The length of the prompt, which is the whole conversation.
    pub prompt: usize,
    /// How many of the prompt's tokens were in the cache already.
    pub cached: usize,
    /// When each token came, the one that ended the answer too.
    pub times: Vec<Duration>,
}

/// Why an answer is no longer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The model ended it.
    Complete,
    /// It has as many tokens as were allowed.
    Limit,
    /// The conversation fills the model's context.
    ContextFull,
}

impl Chat {
    /// A greedy chat with the model at `source`, with `dtype` as in [`Llama::load`].
    pub fn load(source: &Source, dtype: Option<DType>, device: &Device) -> Result<Self> {
        // All that can be refused is, before the weights are fetched.
        Llama::check(source)?;
        let (prompter, generation) = (Prompter::load(source)?, Generation::load(source)?);
        Self::new(Llama::load(source, dtype, device)?, prompter, generation)
    }

    /// The same from a GGUF file.
    pub fn from_gguf(path: &Path, dtype: Option<DType>, device: &Device) -> Result<Self> {
        let file = GgufFile::open(path)?;
        let load = || {
            let model = Llama::from_gguf(&file, dtype, device)?;
            Self::new(model, Prompter::from_gguf(&file)?, Generation::from_gguf(&file)?)
        };
        load().with_context(|| path.display().to_string())
    }

    fn new(model: Llama, mut prompter: Prompter, generation: Generation) -> Result<Self> {
        prompter.stops.extend(generation.stops);
        let longest_token = prompter.tokenizer.get_vocab(true).keys().map(String::len).max().unwrap_or(0);
        Ok(Self {
            most_bytes: model.context().saturating_mul(longest_token),
            random: Generator::new(RandomState::new().hash_one(()), model.device())?,
            model: model.into(),
            prompter,
            sampling: generation.sampling.temperature(0.0),
            decoder: None,
            messages: Vec::new(),
        })
    }

    /// Draws tokens at this temperature, where 0 takes the likeliest.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { sampling: self.sampling.temperature(temperature), decoder: None, ..self }
    }

    /// Gives the model a LoRA adapter, as [`Llama::set_adapter`] does.
    pub fn adapter(mut self, adapter: Adapter) -> Result<Self> {
        // The decoder shares the model, and its caches are from the old one.
        self.decoder = None;
        Arc::get_mut(&mut self.model).context("the model is in use")?.set_adapter(adapter)?;
        Ok(self)
    }

    /// The model that answers.
    pub fn model(&self) -> &Llama {
        &self.model
    }

    /// Answers `message` in at most `limit` tokens, and gives `show` the text as it comes, in whole characters. After
    /// an error the conversation is as it was.
    pub fn answer(&mut self, message: &str, limit: usize, show: impl FnMut(&str) -> io::Result<()>) -> Result<Answer> {
        let (bytes, context) = (message.len(), self.model.context());
        ensure!(bytes <= self.most_bytes, "a message of {bytes} bytes does not fit the context of {context} tokens");
        self.messages.push(Message { role: Role::User, content: message.into() });
        let (content, answer) = self.generate(limit, show).inspect_err(|_| drop(self.messages.pop()))?;
        self.messages.push(Message { role: Role::Assistant, content });
        Ok(answer)
    }

    fn generate(&mut self, limit: usize, mut show: impl FnMut(&str) -> io::Result<()>) -> Result<(String, Answer)> {
        let mut sequence = self.prompter.prompt(&self.messages)?;
        let (prompt, context) = (sequence.len(), self.model.context());
        ensure!(
            prompt < context,
            "the context is full: with this message the conversation has {prompt} tokens, and the model takes fewer \
             than {context}; shorten the message or start a new conversation"
        );

        let (start, mut text, mut times, mut cached) = (Instant::now(), Text::default(), Vec::new(), 0);
        let ending = loop {
            if sequence.len() - prompt == limit {
                break Ending::Limit;
            } else if sequence.len() == context {
                break Ending::ContextFull;
            }
            let decoder = self.decoder_for(sequence.len())?;
            let token = decoder.next(&sequence)?;
            if times.is_empty() {
                cached = decoder.reused();
            }
            times.push(start.elapsed());
            if self.prompter.stops.contains(&token) {
                break Ending::Complete;
            }
            sequence.push(token);
            show(text.push(&self.prompter.tokenizer, token)?)?;
        };
        show(text.finish(&self.prompter.tokenizer)?)?;
        Ok((text.shown, Answer { tokens: sequence.split_off(prompt), ending, prompt, cached, times }))
    }

    fn decoder_for(&mut self, length: usize) -> Result<&mut Decoder> {
        // One that is too small is dropped first, so that its caches and the new ones are never both held.
        let kept = self.decoder.take().filter(|decoder| decoder.capacity() >= length);
        let capacity = length.next_power_of_two().max(FIRST_CAPACITY).min(self.model.context());
        let decoder = kept.map_or_else(|| Decoder::new(&self.model, capacity, self.sampling, &self.random), Ok)?;
        Ok(self.decoder.insert(decoder))
    }
}
