//! The transformer.

use wspore::io::GgufFile;
use wspore::nn::KvCache;
use wspore::{AttentionOptions, DType, Device, Result, RotaryOptions, Tensor, recompute};

use super::config::Config;
use super::linear::{Linear, Matrix, Projection};
use super::weights::{File, Weights};
use crate::source::Source;
use crate::{merge_heads, split_heads};

/// A Llama-family model. Its weights are `f32`, 16-bit or quantised, and its activations are `f32`.
pub struct Llama {
    embedding: Matrix,
    blocks: Vec<Block>,
    norm: Tensor,
    head: Matrix,
    rotary: RotaryOptions,
    bytes: u64,
    pub(super) config: Config,
}

struct Block {
    attention_norm: Tensor,
    qkv: Linear,
    qk_norms: Option<[Tensor; 2]>,
    output: Linear,
    mlp_norm: Tensor,
    gate_up: Linear,
    down: Linear,
}

/// Attention, from queries, keys and values.
trait Attend: FnOnce(&Tensor, &Tensor, &Tensor) -> Result<Tensor> {}

impl<F: FnOnce(&Tensor, &Tensor, &Tensor) -> Result<Tensor>> Attend for F {}

impl Llama {
    /// The model at `source`. Its matrices are converted to `dtype`, or else kept as they are stored.
    pub fn load(source: &Source, dtype: Option<DType>, device: &Device) -> anyhow::Result<Self> {
        Self::new(Config::load(source)?, Weights::new(File::Safetensors(source.tensors()?), dtype, device))
    }

    /// Refuses a configuration that is not implemented, without fetching the weights.
    pub fn check(source: &Source) -> anyhow::Result<()> {
        Config::load(source).map(drop)
    }

    /// The model in a GGUF file, with `dtype` as in [`load`](Self::load).
    pub fn from_gguf(file: &GgufFile, dtype: Option<DType>, device: &Device) -> anyhow::Result<Self> {
        Self::new(Config::from_gguf(file)?, Weights::new(File::Gguf(file), dtype, device))
    }

    fn new(config: Config, mut weights: Weights) -> anyhow::Result<Self> {
        let frequencies = config.rope.frequencies(config.head_width)?;
        let frequencies = Tensor::new([frequencies.len()], frequencies, weights.device)?;
        // The largest come first, so that the copies made in converting them do not add to the peak of memory.
        let (embedding, head) = weights.ends([config.vocabulary, config.width], config.is_tied)?;
        let blocks = (0..config.windows.len()).map(|layer| Block::new(layer, &config, &mut weights));
        Ok(Self {
            embedding,
            blocks: blocks.collect::<anyhow::Result<_>>()?,
            norm: weights.vector("model.norm.weight", config.width)?,
            head,
            rotary: RotaryOptions::default().frequencies(&frequencies).interleaved(config.rope.interleaved),
            bytes: weights.finish()?,
            config,
        })
    }

    /// The states `[1, tokens, width]` of the tokens `ids`, `[1, tokens]`, which follow those in the `caches`.
    pub fn states(&self, ids: &Tensor, caches: &[KvCache]) -> Result<Tensor> {
        let positions = caches[0].positions(ids.len())?;
        self.blocks.iter().zip(caches).try_fold(self.embedding.rows(ids)?, |x, (block, cache)| {
            self.block(block, x, &positions, |q, k, v| cache.attend(q, k, v))
        })
    }

    /// The states `[batch, tokens, width]` of whole sequences, `[batch, tokens]`. Unlike those from caches, they have
    /// gradients. If it `recomputes`, the way back runs each block again, and only the blocks' inputs are kept for it.
    pub fn sequence_states(&self, ids: &Tensor, recomputes: bool) -> Result<Tensor> {
        let tokens = ids.shape().last().map_or(0, |&tokens| tokens as i32);
        let positions = Tensor::arange(0, tokens, 1, self.device())?;
        self.blocks.iter().zip(&self.config.windows).try_fold(self.embedding.rows(ids)?, |x, (block, window)| {
            let causal = AttentionOptions::default().causal(true);
            let options = window.iter().fold(causal, |options, &keys| options.window(keys));
            // The values are a view, which would keep the whole joined product for the way back.
            let run = |x| self.block(block, x, &positions, |q, k, v| q.attention(k, &v.contiguous()?, options));
            if recomputes { recompute(run, x) } else { run(x) }
        })
    }

    /// For each state, the score of every token as the next.
    pub fn logits(&self, states: &Tensor) -> Result<Tensor> {
        self.head.multiply(&states.rms_norm(&self.norm, self.config.eps)?)
    }

    fn block(&self, block: &Block, x: Tensor, positions: &Tensor, attend: impl Attend) -> Result<Tensor> {
        let x = (&x + self.attention(block, &x, positions, attend))?;
        &x + self.mlp(block, &x)
    }

    fn attention(&self, block: &Block, x: &Tensor, positions: &Tensor, attend: impl Attend) -> Result<Tensor> {
        let Config { heads, key_heads, eps, .. } = self.config;
        let qkv = block.qkv.apply(&x.rms_norm(&block.attention_norm, eps)?)?;
        let qkv = split_heads(&qkv, heads + 2 * key_heads)?;
        let (mut qk, v) = (qkv.narrow(..heads + key_heads, 1)?, qkv.narrow(heads + key_heads.., 1)?);
        if let Some([q_norm, k_norm]) = &block.qk_norms {
            let (q, k) = (qk.narrow(..heads, 1)?, qk.narrow(heads.., 1)?);
            qk = Tensor::concat(&[q.rms_norm(q_norm, eps)?, k.rms_norm(k_norm, eps)?], 1)?;
        }
        // Queries and keys turn together, which saves a dispatch.
        let qk = qk.rotary(positions, self.rotary.clone())?;
        let attended = attend(&qk.narrow(..heads, 1)?, &qk.narrow(heads.., 1)?, &v)?;
        block.output.apply(&merge_heads(&attended)?)
    }

    /// SwiGLU.
    fn mlp(&self, block: &Block, x: &Tensor) -> Result<Tensor> {
        let gate_up = block.gate_up.apply(&x.rms_norm(&block.mlp_norm, self.config.eps)?)?.chunk(2, -1)?;
        // In training, computing the SiLU again costs little, and keeping it would cost an eighth of the activations.
        block.down.apply(&recompute(|()| gate_up[0].silu()? * &gate_up[1], ())?)
    }

    pub(super) fn projections(&self) -> impl Iterator<Item = &Projection> {
        let layers =
            self.blocks.iter().flat_map(|Block { qkv, output, gate_up, down, .. }| [qkv, output, gate_up, down]);
        layers.flat_map(|layer| &layer.projections)
    }

    pub(super) fn projections_mut(&mut self) -> impl Iterator<Item = &mut Projection> {
        let layers =
            self.blocks.iter_mut().flat_map(|Block { qkv, output, gate_up, down, .. }| [qkv, output, gate_up, down]);
        layers.flat_map(|layer| &mut layer.projections)
    }

    /// The most tokens in a sequence.
    pub fn context(&self) -> usize {
        self.config.context
    }

    /// The size of the weights on the device.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where the weights are.
    pub fn device(&self) -> &Device {
        self.norm.device()
    }
}

impl Block {
    fn new(layer: usize, config: &Config, weights: &mut Weights) -> anyhow::Result<Self> {
        let Config { width, inner, head_width, .. } = *config;
        let (queries, keys) = (config.heads * head_width, config.key_heads * head_width);
        let layer = format!("model.layers.{layer}");
        let (attention, mlp) = (format!("{layer}.self_attn"), format!("{layer}.mlp"));
        let mut norm = |name, length| weights.vector(&format!("{layer}.{name}.weight"), length);
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            mlp_norm: norm("post_attention_layernorm", width)?,
            qk_norms: match config.has_qk_norm {
                true => Some([norm("self_attn.q_norm", head_width)?, norm("self_attn.k_norm", head_width)?]),
                false => None,
            },
            qkv: {
                let parts = [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)];
                let mut qkv = weights.linear(&attention, &parts, width, config.has_qkv_bias)?;
                for rotated in &mut qkv.projections[..2] {
                    rotated.interleaved_head = config.rope.interleaved.then_some(head_width);
                }
                qkv
            },
            output: weights.linear(&attention, &[("o_proj", width)], queries, config.has_output_bias)?,
            gate_up: weights.linear(&mlp, &[("gate_proj", inner), ("up_proj", inner)], width, config.has_mlp_bias)?,
            down: weights.linear(&mlp, &[("down_proj", width)], inner, config.has_mlp_bias)?,
        })
    }
}
