//! How a model's makers want its answers drawn and ended.

use anyhow::{Context, Result};
use serde::Deserialize;
use wspore::io::GgufFile;
use wspore::nn::SamplingOptions;

use crate::settings::Settings;
use crate::source::Source;

/// Settings of transformers' `generate` that are not implemented, each with the value at which it does nothing.
const NEUTRAL: [(&str, u32); 8] = [
    ("num_beams", 1),
    ("no_repeat_ngram_size", 0),
    ("min_length", 0),
    ("min_new_tokens", 0),
    ("typical_p", 1),
    ("epsilon_cutoff", 0),
    ("eta_cutoff", 0),
    ("guidance_scale", 1),
];

/// Those that have no such value.
const UNSUPPORTED: &[&str] =
    &["bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "stop_strings", "penalty_alpha"];

pub struct Generation {
    /// All but the temperature, which is the user's.
    pub sampling: SamplingOptions,
    /// The tokens that end an answer.
    pub stops: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token's id, or a list of them")]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}

impl Generation {
    /// From generation_config.json, or else from config.json.
    pub fn load(source: &Source) -> Result<Self> {
        let mut config: Settings = source.json("config.json")?.unwrap_or_default();
        let mut settings: Settings = source.optional_json("generation_config.json")?.unwrap_or_default();
        let mut read = || -> Result<_> {
            NEUTRAL.iter().try_for_each(|&(key, neutral)| settings.allow_only(key, neutral))?;
            settings.refuse(UNSUPPORTED)?;
            let stops = match settings.take("eos_token_id")?.or(config.take("eos_token_id")?) {
                Some(Ids::One(id)) => vec![id],
                Some(Ids::Many(ids)) => ids,
                None => Vec::new(),
            };
            Ok(Self { sampling: sampling(&mut settings, "repetition_penalty")?, stops })
        };
        read().with_context(|| format!("generation_config.json of {source}"))
    }

    /// From the metadata. A file's stop tokens are part of its tokenizer.
    pub fn from_gguf(file: &GgufFile) -> Result<Self> {
        let mut settings = Settings::from_gguf(file, "general.sampling.");
        settings.allow_only("mirostat", 0)?;
        settings.allow_only("xtc_probability", 0)?;
        Ok(Self { sampling: sampling(&mut settings, "penalty_repeat")?, stops: Vec::new() })
    }
}

fn sampling(settings: &mut Settings, penalty_key: &str) -> Result<SamplingOptions> {
    Ok(SamplingOptions::default()
        // llama.cpp writes -1 for no limit.
        .top_k(settings.take::<isize>("top_k")?.map_or(0, |k| k.try_into().unwrap_or(0)))
        .top_p(settings.take("top_p")?.unwrap_or(1.0))
        .min_p(settings.take("min_p")?.unwrap_or(0.0))
        .repetition_penalty(settings.take(penalty_key)?.unwrap_or(1.0)))
}
