//! GPT-2, and greedy decoding with a key-value cache.

use anyhow::{Error, ensure};
use serde::Deserialize;
use tokenizers::Tokenizer;
use wspore::io::LoadOptions;
use wspore::nn::{Cell, Embedding, KvCache, LayerNorm};
use wspore::{DType, Device, Generator, Parameter, Result, Tensor, jit};

use crate::source::Source;
use crate::{merge_heads, split_heads};

/// The model that runs unless another is named.
pub const DEFAULT: &str = "distilbert/distilgpt2";

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_head: usize,
    n_layer: usize,
    layer_norm_epsilon: f32,
    bos_token_id: u32,
    eos_token_id: u32,
    activation_function: String,
    tie_word_embeddings: Option<bool>,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
}

impl Config {
    /// Refuses the variants whose weights would load, and give wrong text.
    fn check(&self) -> anyhow::Result<()> {
        let Self { n_head, n_embd, activation_function, .. } = self;
        ensure!(*n_head > 0 && n_embd.is_multiple_of(*n_head), "{n_head} heads do not divide a width of {n_embd}");
        ensure!(self.n_layer > 0, "the model has no layers");
        ensure!(
            activation_function == "gelu_new",
            "only the activation gelu_new is supported, not {activation_function}"
        );
        ensure!(self.tie_word_embeddings != Some(false), "only tied word embeddings are supported");
        let is_usual = self.scale_attn_weights != Some(false) && self.scale_attn_by_inverse_layer_idx != Some(true);
        ensure!(is_usual, "only the usual scale of attention is supported");
        Ok(())
    }
}

/// A linear layer whose weight is `[inputs, outputs]`, as GPT-2's files have it.
struct Projection {
    weight: Parameter,
    bias: Parameter,
}

wspore::module!(Projection { weight, bias });

impl Projection {
    fn new(inputs: usize, outputs: usize, device: &Device) -> Result<Self> {
        let zeros = |shape: &[usize]| Parameter::new(Tensor::zeros(shape, DType::F32, device)?);
        Ok(Self { weight: zeros(&[inputs, outputs])?, bias: zeros(&[outputs])? })
    }
}

impl Cell for Projection {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        x.matmul(&self.weight.value())? + self.bias.value()
    }
}

struct Block {
    ln_1: LayerNorm,
    qkv: Projection,
    merge: Projection,
    ln_2: LayerNorm,
    up: Projection,
    down: Projection,
    heads: usize,
}

wspore::module!(Block {
    ln_1,
    qkv: "attn.c_attn",
    merge: "attn.c_proj",
    ln_2,
    up: "mlp.c_fc",
    down: "mlp.c_proj",
    heads: _
});

impl Block {
    fn decode(&self, x: &Tensor, cache: &KvCache) -> Result<Tensor> {
        let qkv = split_heads(&self.qkv.construct(&self.ln_1.construct(x)?)?, 3 * self.heads)?.chunk(3, 1)?;
        let x = (x + self.merge.construct(&merge_heads(&cache.attend(&qkv[0], &qkv[1], &qkv[2])?)?))?;
        &x + self.down.construct(&self.up.construct(&self.ln_2.construct(&x)?)?.gelu_tanh()?)
    }
}

/// A GPT-2 model with its tokenizer.
pub struct Gpt2 {
    words: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    ln_f: LayerNorm,
    config: Config,
    /// Turns tokens back into text.
    pub tokenizer: Tokenizer,
}

wspore::module!(Gpt2 { words: "wte", positions: "wpe", blocks: "h", ln_f, config: _, tokenizer: _ });

/// One step of decoding.
pub struct Step {
    /// The likeliest token.
    pub token: u32,
    /// `[1, 1, vocabulary]`.
    pub logits: Tensor,
}

impl Gpt2 {
    /// The model at `source`, on `device`.
    pub fn load(source: &Source, device: &Device) -> anyhow::Result<Self> {
        let config: Config = source.config("model_type", &["gpt2"])?;
        config.check()?;
        let (width, random) = (config.n_embd, Generator::new(0, device)?);
        let inner = config.n_inner.unwrap_or(width.saturating_mul(4));
        let norm = || LayerNorm::new([width], device).map(|norm| norm.eps(config.layer_norm_epsilon));
        let block = |_| {
            Ok(Block {
                ln_1: norm()?,
                qkv: Projection::new(width, 3 * width, device)?,
                merge: Projection::new(width, width, device)?,
                ln_2: norm()?,
                up: Projection::new(width, inner, device)?,
                down: Projection::new(inner, width, device)?,
                heads: config.n_head,
            })
        };
        let model = Self {
            tokenizer: source.tokenizer()?,
            words: Embedding::new(config.vocab_size, width, &random)?,
            positions: Embedding::new(config.n_positions, width, &random)?,
            blocks: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            ln_f: norm()?,
            config,
        };
        // The files also hold a causal mask for each layer.
        source.load(&model, LoadOptions::default().strip_prefix("transformer.").allow_unexpected(true))?;
        Ok(model)
    }

    /// The tokens of a prompt. An empty one starts a new document.
    pub fn encode(&self, prompt: &str) -> anyhow::Result<Vec<u32>> {
        let ids = self.tokenizer.encode(prompt, false).map_err(Error::msg)?.get_ids().to_vec();
        Ok(if ids.is_empty() { vec![self.config.bos_token_id] } else { ids })
    }

    /// The `count` likeliest tokens after `prompt`, one by one, or fewer if the model ends the document.
    pub fn greedy(&self, prompt: &[u32], count: usize) -> anyhow::Result<impl Iterator<Item = Result<Step>> + use<'_>> {
        let Config { n_positions, n_head, n_embd, eos_token_id, .. } = self.config;
        let (length, device) = (prompt.len(), self.words.weight.device());
        ensure!(length < n_positions, "the prompt has {length} tokens, and the model takes fewer than {n_positions}");
        let room = n_positions - length;
        ensure!(count <= room, "the model has room for {room} tokens after this prompt, not {count}; lower --tokens");

        let cache = |_| KvCache::new([1, n_head, length + count, n_embd / n_head], DType::F32, device);
        let caches = self.blocks.iter().map(cache).collect::<Result<Vec<_>>>()?;
        // The caches keep the position on the device, so every step after the prompt's replays one plan.
        let step = jit(move |ids: Tensor| {
            let logits = self.next_logits(&ids, &caches)?;
            Ok((logits.argmax(-1)?.cast(DType::U32)?, logits))
        })
        .strict(true);
        let mut ids = Tensor::new([1, length], prompt, device)?;
        let steps = (0..count).map(move |_| {
            let logits;
            (ids, logits) = step.call(ids.clone())?;
            Ok(Step { token: ids.item()?, logits })
        });
        Ok(steps.take_while(move |step| !step.as_ref().is_ok_and(|step| step.token == eos_token_id)))
    }

    fn next_logits(&self, ids: &Tensor, caches: &[KvCache]) -> Result<Tensor> {
        let count = ids.len();
        let x = (self.words.construct(ids)? + self.positions.construct(&caches[0].positions(count)?))?;
        let x = self.blocks.iter().zip(caches).try_fold(x, |x, (block, cache)| block.decode(&x, cache))?;
        self.ln_f.construct(&x.narrow(count - 1.., 1)?)?.matmul(&self.words.weight.value().transpose(0, 1)?)
    }
}
