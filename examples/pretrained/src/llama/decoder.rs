//! The compiled step from a sequence to its next token.

use std::sync::Arc;

use anyhow::ensure;
use wspore::nn::{KvCache, Sampler, SamplingOptions};
use wspore::{BoxedJit, DType, Generator, Result, Tensor, jit};

use super::model::Llama;

/// A prompt is read this many tokens at a time, which bounds the activations.
const CHUNK: usize = 256;

/// Tokens that follow those in the caches.
struct Chunk {
    ids: Tensor,
    /// Only a sequence's last token needs the head.
    is_last: bool,
}

wspore::tree!(Chunk { ids, is_last: _ });

/// Continues one sequence, and keeps its keys and values from call to call.
pub struct Decoder {
    model: Arc<Llama>,
    caches: Vec<KvCache>,
    sampler: Sampler,
    step: BoxedJit<'static, Chunk, Option<Tensor>>,
    capacity: usize,
    /// The tokens in the caches, and then the one that was sampled after them.
    sequence: Vec<u32>,
    /// The longest that the sequence has been since the caches were cleared.
    longest: usize,
    reused: usize,
}

impl Llama {
    /// An empty cache for each layer, for a sequence of `capacity` tokens that comes at most 256 at a time.
    pub fn caches(&self, capacity: usize) -> Result<Vec<KvCache>> {
        let cache = |window: Option<usize>| {
            let cache = KvCache::new(self.cache_shape(window, capacity), DType::F32, self.device())?;
            match window {
                Some(window) if window < capacity => cache.window(window),
                _ => Ok(cache),
            }
        };
        self.config.windows.iter().copied().map(cache).collect()
    }

    /// The size of those caches.
    pub fn cache_bytes(&self, capacity: usize) -> u64 {
        let elements = |window: &Option<usize>| self.cache_shape(*window, capacity).iter().product::<usize>();
        (2 * size_of::<f32>() * self.config.windows.iter().map(elements).sum::<usize>()) as u64
    }

    /// A window's cache is a ring, with room for a chunk beside the window.
    fn cache_shape(&self, window: Option<usize>, capacity: usize) -> [usize; 4] {
        let tokens = window.map_or(capacity, |window| capacity.min(window.saturating_add(CHUNK)));
        [1, self.config.key_heads, tokens, self.config.head_width]
    }
}

impl Decoder {
    /// A decoder for sequences of up to `capacity` tokens.
    pub fn new(model: &Arc<Llama>, capacity: usize, options: SamplingOptions, random: &Generator) -> Result<Self> {
        let caches = model.caches(capacity)?;
        let sampler = Sampler::new([1, model.config.vocabulary], options, random)?;
        let step = {
            let (model, caches, sampler) = (model.clone(), caches.clone(), sampler.clone());
            move |Chunk { ids, is_last }| {
                let states = model.states(&ids, &caches)?;
                is_last.then(|| sampler.sample(&model.logits(&states.at(-1, 1)?)?)).transpose()
            }
        };
        // The caches keep the position on the device, so every single token replays one plan.
        let step = jit(step).strict(true).boxed();
        Ok(Self { model: model.clone(), caches, sampler, step, capacity, sequence: Vec::new(), longest: 0, reused: 0 })
    }

    /// The token after `sequence`. Only what differs from the last call's sequence goes through the model.
    pub fn next(&mut self, sequence: &[u32]) -> anyhow::Result<u32> {
        let (length, capacity) = (sequence.len(), self.capacity);
        ensure!((1..=capacity).contains(&length), "a sequence must have 1 to {capacity} tokens, and not {length}");
        // Taken, so that after an error nothing in the caches is trusted.
        let mut known = std::mem::take(&mut self.sequence);
        let start = if sequence == known { length - 1 } else { self.branch(&known, sequence)? };

        let mut token = None;
        for first in (start..length).step_by(CHUNK) {
            let end = length.min(first + CHUNK);
            token = self.step.call(Chunk { ids: self.upload(&sequence[first..end])?, is_last: end == length })?;
        }
        let token = u32::try_from(token.expect("the last chunk samples").item::<i32>()?)?;

        known.truncate(start);
        known.extend(&sequence[start..]);
        known.push(token);
        (self.sequence, self.longest, self.reused) = (known, self.longest.max(length), start);
        Ok(token)
    }

    /// The most tokens in a sequence.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many tokens of the last call's sequence were in the caches already.
    pub fn reused(&self) -> usize {
        self.reused
    }

    /// Rewinds from the `old` sequence to where the `new` one leaves it, and gives that position.
    fn branch(&mut self, old: &[u32], new: &[u32]) -> Result<usize> {
        // The old one's last token was never read, and the new one's must be.
        let shared = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let shared = shared.min(old.len().saturating_sub(1)).min(new.len() - 1);
        // A ring that has wrapped has overwritten the window of any position more than a chunk back.
        let has_wrapped =
            self.model.config.windows.iter().flatten().any(|&window| self.longest.saturating_sub(CHUNK) > window);
        let position = if has_wrapped && self.longest > shared + CHUNK { 0 } else { shared };
        if position == 0 {
            self.caches.iter().try_for_each(KvCache::clear)?;
            self.longest = 0;
        } else if position + 1 < old.len() {
            self.caches.iter().try_for_each(|cache| cache.rewind(position))?;
        }
        self.sampler.clear()?;
        self.sampler.observe(&self.upload(new)?)?;
        Ok(position)
    }

    fn upload(&self, tokens: &[u32]) -> Result<Tensor> {
        Tensor::new([1, tokens.len()], tokens, self.model.device())
    }
}
