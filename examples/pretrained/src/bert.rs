//! Sentence embeddings from BERT, pooled as sentence-transformers does.

mod encoder;

use std::collections::BTreeMap;

use anyhow::{Error, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};
use wspore::io::LoadOptions;
use wspore::nn::Cell;
use wspore::{Device, Generator, Tensor};

use self::encoder::{Encoder, Sizes};
use crate::source::Source;

/// The model that runs unless another is named.
pub const DEFAULT: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: Option<String>,
}

#[derive(Deserialize)]
struct SentenceConfig {
    max_seq_length: Option<usize>,
}

/// How the states of the tokens become one vector.
enum Pooling {
    Mean,
    First,
}

impl Pooling {
    fn of(source: &Source) -> anyhow::Result<Self> {
        let config: BTreeMap<String, Value> = source.json("1_Pooling/config.json")?.unwrap_or_default();
        let modes = config.iter().filter_map(|(key, value)| match value {
            Value::Bool(true) => key.strip_prefix("pooling_mode_"),
            Value::String(mode) if key == "pooling_mode" => Some(mode.as_str()),
            _ => None,
        });
        match modes.collect::<Vec<_>>()[..] {
            [] | ["mean" | "mean_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::First),
            ref modes => bail!("only mean and CLS pooling are supported, not {}", modes.join(" with ")),
        }
    }
}

/// A BERT encoder with its tokenizer.
pub struct Bert {
    encoder: Encoder,
    pooling: Pooling,
    tokenizer: Tokenizer,
    device: Device,
}

wspore::module!(Bert { encoder: "", pooling: _, tokenizer: _, device: _ });

/// A text as a vector.
pub struct Embedded {
    /// `[width]`, of length 1.
    pub vector: Tensor,
    /// How many tokens were read, if the text had more than the model takes.
    pub cut_to: Option<usize>,
}

impl Bert {
    /// The model at `source`, on `device`.
    pub fn load(source: &Source, device: &Device) -> anyhow::Result<Self> {
        let config: Config = source.config("model_type", &["bert"])?;
        let Config { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, .. } = config;
        ensure!(heads > 0 && width.is_multiple_of(heads), "{heads} heads do not divide a width of {width}");
        ensure!(config.hidden_act == "gelu", "only the activation gelu is supported, not {}", config.hidden_act);
        let positions = config.position_embedding_type.as_deref().unwrap_or("absolute");
        ensure!(positions == "absolute", "only absolute positions are supported, not {positions}");

        let trained_on = source.json::<SentenceConfig>("sentence_bert_config.json")?.and_then(|c| c.max_seq_length);
        let max_length = trained_on.unwrap_or(usize::MAX).min(config.max_position_embeddings);
        ensure!(max_length > 2, "a limit of {max_length} tokens leaves no room for a text");
        let mut tokenizer = source.tokenizer()?;
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() })).map_err(Error::msg)?;

        let sizes = Sizes {
            vocabulary: config.vocab_size,
            token_types: config.type_vocab_size,
            positions: config.max_position_embeddings,
            width,
            inner,
            heads,
            layers: config.num_hidden_layers,
            eps: config.layer_norm_eps,
        };
        let encoder = Encoder::new(sizes, &Generator::new(0, device)?)?;
        let model = Self { encoder, pooling: Pooling::of(source)?, tokenizer, device: device.clone() };
        // The files also hold heads that embedding does not use.
        source.load(&model, LoadOptions::default().strip_prefix("bert.").allow_unexpected(true))?;
        Ok(model)
    }

    /// The embedding of a text.
    pub fn embed(&self, text: &str) -> anyhow::Result<Embedded> {
        let encoding = self.tokenizer.encode(text, true).map_err(Error::msg)?;
        let ids = Tensor::new([1, encoding.len()], encoding.get_ids(), &self.device)?;
        let states = self.encoder.construct(&ids)?;
        let pooled = match self.pooling {
            Pooling::Mean => states.mean([0, 1])?,
            Pooling::First => states.narrow(..1, 1)?.flatten(0)?,
        };
        let cut_to = (!encoding.get_overflowing().is_empty()).then_some(encoding.len());
        Ok(Embedded { vector: (&pooled / pooled.norm(..))?, cut_to })
    }
}
