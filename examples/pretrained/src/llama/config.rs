//! A model's sizes and variants, from config.json or from GGUF metadata.

use anyhow::{Context, Result, bail, ensure};
use wspore::io::GgufFile;

use super::rope::Rope;
use crate::settings::Settings;
use crate::source::Source;

/// The values of `model_type` in config.json.
const MODEL_TYPES: &[&str] = &["llama", "mistral", "qwen2", "qwen3"];

/// Settings of related models and of quantised checkpoints. A config.json also holds notes of every tool that touched
/// it, so unlike in GGUF an unknown key cannot be refused.
const UNSUPPORTED: &[&str] = &[
    "quantization_config",
    "quantization",
    "num_local_experts",
    "num_experts",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "query_pre_attn_scalar",
    "attention_multiplier",
    "embedding_multiplier",
    "residual_multiplier",
    "logits_scaling",
    "logit_scale",
    "clip_qkv",
    "no_rope_layers",
    "attention_chunk_size",
    "dual_chunk_attention_config",
];

const MOST_LAYERS: usize = 1 << 12;
const LARGEST_SIZE: usize = 1 << 24;

pub struct Config {
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    pub width: usize,
    /// The width inside the MLP.
    pub inner: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub eps: f32,
    pub rope: Rope,
    /// For each layer, how many of the latest tokens a query sees, or `None` for all.
    pub windows: Vec<Option<usize>>,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub has_mlp_bias: bool,
    /// Whether each head's query and key is normalised.
    pub has_qk_norm: bool,
    /// Whether the embedding is the head too.
    pub is_tied: bool,
}

impl Config {
    pub fn load(source: &Source) -> Result<Self> {
        Self::from_json(source.config("model_type", MODEL_TYPES)?).with_context(|| format!("config.json of {source}"))
    }

    /// An absent setting has transformers' default.
    fn from_json(mut json: Settings) -> Result<Self> {
        let kind: String = json.require("model_type")?;
        for class in json.take::<Vec<String>>("architectures")?.unwrap_or_default() {
            let is_supported = MODEL_TYPES.iter().any(|kind| class.eq_ignore_ascii_case(&format!("{kind}ForCausalLM")));
            ensure!(is_supported, "the architecture {class} is not supported");
        }
        json.allow_only("hidden_act", "silu")?;
        json.allow_only("is_causal", true)?;
        json.refuse(UNSUPPORTED)?;

        let (width, heads) = (size(&mut json, "hidden_size", None)?, size(&mut json, "num_attention_heads", None)?);
        let has_attention_bias = json.take("attention_bias")?.unwrap_or(false);
        Self {
            vocabulary: size(&mut json, "vocab_size", None)?,
            context: size(&mut json, "max_position_embeddings", None)?,
            width,
            inner: size(&mut json, "intermediate_size", None)?,
            heads,
            key_heads: size(&mut json, "num_key_value_heads", Some(heads))?,
            head_width: size(&mut json, "head_dim", Some(if kind == "qwen3" { 128 } else { width / heads }))?,
            eps: json.take("rms_norm_eps")?.unwrap_or(1e-6),
            rope: Rope::from_json(&mut json)?,
            windows: windows(&mut json, &kind)?,
            has_qkv_bias: has_attention_bias || kind == "qwen2",
            has_output_bias: has_attention_bias && kind != "qwen2",
            has_mlp_bias: json.take("mlp_bias")?.unwrap_or(false),
            has_qk_norm: kind == "qwen3",
            is_tied: json.take("tie_word_embeddings")?.unwrap_or(false),
        }
        .checked()
    }

    pub fn from_gguf(file: &GgufFile) -> Result<Self> {
        let kind: String = Settings::from_gguf(file, "").require("general.architecture")?;
        // Mistral's files say llama.
        let is_supported = ["llama", "qwen2", "qwen3"].contains(&kind.as_str());
        ensure!(is_supported, "the architecture {kind} is not supported, only llama, qwen2 and qwen3");
        let mut keys = Settings::from_gguf(file, &format!("{kind}."));
        keys.allow_only("expert_count", 0)?;
        keys.allow_only("expert_used_count", 0)?;
        keys.allow_only("attention.causal", true)?;

        let (width, heads) =
            (size(&mut keys, "embedding_length", None)?, size(&mut keys, "attention.head_count", None)?);
        let head_width = size(&mut keys, "attention.key_length", Some(width / heads))?;
        keys.allow_only("attention.value_length", head_width)?;
        keys.allow_only("rope.dimension_count", head_width)?;
        // Qwen's files do not say which of their layers a window is for.
        let window = if kind == "llama" { keys.take("attention.sliding_window")? } else { None };
        let has = |tensor| file.shape(tensor).is_ok();
        let config = Self {
            vocabulary: size(&mut keys, "vocab_size", file.shape("token_embd.weight")?.first().copied())?,
            context: size(&mut keys, "context_length", None)?,
            width,
            inner: size(&mut keys, "feed_forward_length", None)?,
            heads,
            key_heads: size(&mut keys, "attention.head_count_kv", Some(heads))?,
            head_width,
            eps: keys.require("attention.layer_norm_rms_epsilon")?,
            // For llama alone, llama.cpp's converter reorders the rows of the queries and keys.
            rope: Rope::from_gguf(file, &mut keys, kind == "llama")?,
            windows: vec![window.filter(|&window| window > 0); layers(&mut keys, "block_count")?],
            has_qkv_bias: has("blk.0.attn_q.bias"),
            has_output_bias: has("blk.0.attn_output.bias"),
            has_mlp_bias: has("blk.0.ffn_up.bias"),
            has_qk_norm: kind == "qwen3",
            is_tied: !has("output.weight"),
        };
        keys.finish()?;
        config.checked()
    }

    fn checked(self) -> Result<Self> {
        let Self { heads, key_heads, head_width, eps, .. } = self;
        ensure!(heads.is_multiple_of(key_heads), "{key_heads} key heads do not divide {heads} heads");
        ensure!(head_width.is_multiple_of(2), "a head's width must be even, and not {head_width}");
        ensure!(eps >= 0.0 && eps.is_finite(), "the norms' epsilon cannot be {eps}");
        Ok(self)
    }
}

fn size(settings: &mut Settings, key: &str, default: Option<usize>) -> Result<usize> {
    let Some(size) = settings.take(key)?.or(default) else { bail!("the setting {key} is missing") };
    ensure!((1..=LARGEST_SIZE).contains(&size), "the setting {key} must be from 1 to {LARGEST_SIZE}, and not {size}");
    Ok(size)
}

fn layers(settings: &mut Settings, key: &str) -> Result<usize> {
    let layers = size(settings, key, None)?;
    ensure!(layers <= MOST_LAYERS, "{layers} layers are past the limit of {MOST_LAYERS}");
    Ok(layers)
}

/// Mistral's window is for every layer. Qwen's has a switch, and spares the first layers.
fn windows(json: &mut Settings, kind: &str) -> Result<Vec<Option<usize>>> {
    let layers = layers(json, "num_hidden_layers")?;
    let (is_on, spared) = match kind {
        "llama" => {
            json.refuse(&["sliding_window"])?;
            (false, 0)
        }
        "mistral" => (true, 0),
        _ => (json.take("use_sliding_window")?.unwrap_or(false), json.take("max_window_layers")?.unwrap_or(28)),
    };
    let window = if json.has("sliding_window") { json.take("sliding_window")? } else { Some(4096) }.filter(|_| is_on);
    ensure!(window != Some(0), "the setting sliding_window cannot be 0");
    let Some(types) = json.take::<Vec<String>>("layer_types")? else {
        return Ok((0..layers).map(|layer| window.filter(|_| layer >= spared)).collect());
    };
    ensure!(types.len() == layers, "the setting layer_types has {} entries for {layers} layers", types.len());
    let window_of = |layer: &String| match layer.as_str() {
        "full_attention" => Ok(None),
        "sliding_attention" if window.is_some() => Ok(window),
        other => bail!("the layer type {other} is not supported with this model's settings"),
    };
    types.iter().map(window_of).collect()
}
