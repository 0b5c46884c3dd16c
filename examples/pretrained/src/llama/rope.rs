//! The frequencies of the rotary position embedding (RoPE).

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use wspore::Device;
use wspore::io::GgufFile;

use crate::settings::Settings;

/// The tensor in which a GGUF file has Llama 3's scaling, worked out for each pair of channels.
pub const GGUF_DIVISORS: &str = "rope_freqs.weight";

const DEFAULT_BASE: f64 = 10_000.0;

pub struct Rope {
    base: f64,
    scaling: Scaling,
    /// Whether neighbouring channels are a pair, rather than one from each half of a head.
    pub interleaved: bool,
}

enum Scaling {
    Linear(f64),
    /// Slows the waves that turn fewer than `low` times in the original context, keeps those that turn more than
    /// `high` times, and blends the two between.
    Llama3 {
        factor: f64,
        low: f64,
        high: f64,
        original_context: f64,
    },
    Divisors(Vec<f64>),
}

impl Rope {
    pub fn from_json(config: &mut Settings) -> Result<Self> {
        // transformers 5 renamed `rope_scaling`, and moved the base into it.
        let (old, new) = (config.take::<Settings>("rope_scaling")?, config.take("rope_parameters")?);
        let mut rope = old.or(new).unwrap_or_default();
        let base = rope.take("rope_theta")?.or(config.take("rope_theta")?).unwrap_or(DEFAULT_BASE);
        let scaling = match rope.take::<String>("rope_type")?.or(rope.take("type")?).as_deref() {
            None | Some("default") => Scaling::Linear(1.0),
            Some("linear") => Scaling::Linear(rope.require("factor")?),
            Some("llama3") => {
                let (low, high) = (rope.require("low_freq_factor")?, rope.require("high_freq_factor")?);
                ensure!(low <= high, "low_freq_factor {low} is above high_freq_factor {high}");
                let original_context = rope.require("original_max_position_embeddings")?;
                Scaling::Llama3 { factor: rope.require("factor")?, low, high, original_context }
            }
            Some(other) => bail!("the rope scaling {other} is not supported, only linear and llama3"),
        };
        config.allow_only("rope_interleaved", false)?;
        config.allow_only("partial_rotary_factor", 1)?;
        rope.allow_only("partial_rotary_factor", 1)?;
        rope.finish().context("the rope parameters")?;
        Ok(Self { base, scaling, interleaved: false })
    }

    pub fn from_gguf(file: &GgufFile, settings: &mut Settings, interleaved: bool) -> Result<Self> {
        let factor = settings.take("rope.scaling.factor")?.or(settings.take("rope.scale_linear")?);
        let factor = match settings.take::<String>("rope.scaling.type")?.as_deref() {
            None | Some("linear") => factor.unwrap_or(1.0),
            Some("none") => 1.0,
            Some(other) => bail!("the rope scaling {other} is not supported, only linear and llama3"),
        };
        settings.discard(&["rope.scaling.original_context_length", "rope.scaling.finetuned"]);
        let scaling = if file.shape(GGUF_DIVISORS).is_ok() {
            let divisors = file.read(GGUF_DIVISORS, &Device::host())?.to_vec::<f32>()?;
            Scaling::Divisors(divisors.into_iter().map(|divisor| factor * f64::from(divisor)).collect())
        } else {
            Scaling::Linear(factor)
        };
        Ok(Self { base: settings.take("rope.freq_base")?.unwrap_or(DEFAULT_BASE), scaling, interleaved })
    }

    /// The angle by which each pair of a head's channels turns from one position to the next.
    pub fn frequencies(&self, head_width: usize) -> Result<Vec<f32>> {
        let pairs = head_width / 2;
        if let Scaling::Divisors(divisors) = &self.scaling {
            ensure!(divisors.len() == pairs, "{GGUF_DIVISORS} has {} values, and not {pairs}", divisors.len());
        }
        let frequency = |pair: usize| {
            let plain = self.base.powf(-(pair as f64) / pairs as f64);
            match self.scaling {
                Scaling::Linear(factor) => plain / factor,
                Scaling::Divisors(ref divisors) => plain / divisors[pair],
                Scaling::Llama3 { factor, low, high, original_context } => {
                    let turns = original_context * plain / TAU;
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    plain * (kept + (1.0 - kept) / factor)
                }
            }
        };
        let frequencies: Vec<_> = (0..pairs).map(|pair| frequency(pair) as f32).collect();
        let is_sound = frequencies.iter().all(|frequency| frequency.is_finite() && *frequency > 0.0);
        ensure!(is_sound, "the rope's base and scaling factors must be positive");
        Ok(frequencies)
    }
}
