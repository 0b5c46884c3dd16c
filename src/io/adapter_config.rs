//! PEFT's `adapter_config.json`.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::file::{Input, MAX_HEADER_BYTES};
use super::json::parse;
use crate::error::{Result, ensure, error};
use crate::nn::load_options::LoadOptions;

/// Settings that are read, and those that cannot change a result: notes, what is only for training, and the choice of
/// layers, which the tensors show. `fan_in_fan_out` is about the base's layout, not the factors'.
const KNOWN: [&str; 21] = [
    "peft_type",
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "peft_version",
    "task_type",
    "inference_mode",
    "lora_dropout",
    "eva_config",
    "megatron_core",
    "qalora_group_size",
    "fan_in_fan_out",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
];

/// The ways to start the factors that leave the base alone. PiSSA, OLoRA, LoftQ and others change it too.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

/// Where PEFT has the adapter of an attention's output projection, which it makes along with the attention's own.
const OUT_PROJ: &str = "base_layer.out_proj";

/// What PEFT takes for a rank or an alpha that is not given.
const DEFAULT_SIZE: u8 = 8;

/// Options of [`save_adapter`](super::save_adapter): notes for those who load the adapter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct AdapterOptions {
    base_model: Option<String>,
    task_type: Option<String>,
}

impl AdapterOptions {
    /// The name on Hugging Face, or the folder, of the model that was tuned. PEFT's `AutoPeftModel` loads that.
    pub fn base_model(self, name: impl Into<String>) -> Self {
        Self { base_model: Some(name.into()), ..self }
    }

    /// One of PEFT's task types, such as `"CAUSAL_LM"`.
    pub fn task_type(self, name: impl Into<String>) -> Self {
        Self { task_type: Some(name.into()), ..self }
    }

    /// The file's text for these layers, of which there is at least one. Those unlike the first go in the patterns.
    pub(super) fn config(&self, layers: &[(&str, LoraSize)]) -> String {
        let pattern = |setting: fn(LoraSize) -> Value| -> Map<_, _> {
            let others = layers.iter().filter(|(_, size)| setting(*size) != setting(layers[0].1));
            others.map(|(layer, size)| (format!("^{layer}"), setting(*size))).collect()
        };
        let targets = layers.iter().map(|(layer, _)| *layer).filter(|layer| !layer.ends_with(OUT_PROJ));
        let config = json!({
            "peft_type": "LORA",
            "base_model_name_or_path": self.base_model,
            "task_type": self.task_type,
            "r": layers[0].1.rank,
            "lora_alpha": number(layers[0].1.alpha),
            "rank_pattern": pattern(|size| size.rank.into()),
            "alpha_pattern": pattern(|size| number(size.alpha)),
            "target_modules": targets.collect::<Vec<_>>(),
            "bias": "none",
            // See `doubles_out_proj`.
            "peft_version": "0.22.0",
        });
        format!("{config:#}\n")
    }
}

/// An integer if it is one, since some readers take no other alpha.
fn number(alpha: f32) -> Value {
    if f32::from(alpha as i16) == alpha { (alpha as i16).into() } else { alpha.into() }
}

/// One layer's settings. Its update is scaled by `alpha / rank`.
#[derive(Clone, Copy)]
pub(super) struct LoraSize {
    pub rank: usize,
    pub alpha: f32,
}

/// Settings that ask for nothing but plain LoRA.
pub(super) struct AdapterConfig(Value);

impl AdapterConfig {
    pub fn read(path: &Path, options: &LoadOptions) -> Result<Self> {
        let input = Input::open(path)?;
        ensure!(input.length <= MAX_HEADER_BYTES, Format, "{} bytes are too many for settings", input.length);
        let bytes = input.read(0, input.length, "the settings")?;
        let settings: Map<_, _> = parse(&bytes, options)
            .and_then(serde_json::from_value)
            .map_err(|error| error!(Format, "this is not an object in UTF-8 JSON ({error})"))?;
        let kind = settings.get("peft_type").unwrap_or(&Value::Null);
        ensure!(kind == "LORA", Format, "peft_type is {kind}, and only \"LORA\" is supported");
        // PEFT adds variants in most releases, each of them off by default. So an unknown setting must be off.
        for (key, value) in settings.iter().filter(|(key, _)| !KNOWN.contains(&key.as_str())) {
            let is_off = match key.as_str() {
                "bias" => value == "none",
                "init_lora_weights" => value.is_boolean() || PLAIN_STARTS.iter().any(|start| value == start),
                _ => [json!(null), json!(false), json!([]), json!({})].contains(value),
            };
            ensure!(is_off, Format, "the setting {key} is not supported as {value}");
        }
        Ok(Self(settings.into()))
    }

    pub fn size(&self, layer: &str) -> Result<LoraSize> {
        let (rank, alpha) =
            (self.setting("r", "rank_pattern", layer)?, self.setting("lora_alpha", "alpha_pattern", layer)?);
        let rank = (rank.as_u64().and_then(|rank| usize::try_from(rank).ok()).filter(|&rank| rank > 0))
            .ok_or_else(|| error!(Format, "the setting r must be a positive integer, and is {rank}"))?;
        // Rank-stabilised LoRA divides by the rank's root.
        let factor = match &self.0["use_rslora"] {
            Value::Bool(true) => (rank as f64).sqrt(),
            Value::Bool(false) | Value::Null => 1.0,
            other => return Err(error!(Format, "the setting use_rslora must be true or false, and is {other}")),
        };
        let factor = if layer.ends_with(OUT_PROJ) && self.doubles_out_proj() { 2.0 * factor } else { factor };
        let alpha = (alpha.as_f64().map(|alpha| (alpha * factor) as f32).filter(|alpha| alpha.is_finite()))
            .ok_or_else(|| error!(Format, "the setting lora_alpha must be a finite number, and is {alpha}"))?;
        Ok(LoraSize { rank, alpha })
    }

    /// Before 0.22, PEFT applied the update of an attention's output projection twice. It still does for adapters that
    /// were trained that way, which it knows by their version or their lack of one.
    fn doubles_out_proj(&self) -> bool {
        let version = self.0["peft_version"].as_str().unwrap_or_default();
        let numbers: Vec<u32> =
            version.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok()).collect();
        numbers[..] < if version.contains("dev") { [0, 21, 1] } else { [0, 22, 0] }[..]
    }

    /// The setting `key`, unless the one called `patterns` has another for `layer`.
    fn setting(&self, key: &str, patterns: &str, layer: &str) -> Result<Value> {
        let (given, mut found) = (&self.0[patterns], None);
        ensure!(given.is_object() || given.is_null(), Format, "the setting {patterns} is not supported as {given}");
        // A pattern is a regular expression for the end of a dotted name, or with `^` for all of it.
        for (pattern, value) in given.as_object().into_iter().flatten() {
            let name = pattern.trim_start_matches('^').trim_end_matches('$').replace("\\.", ".");
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
            ensure!(is_plain, Format, "{patterns} may hold only names of layers, and not the expression {pattern:?}");
            if layer == name || (!pattern.starts_with('^') && layer.ends_with(&format!(".{name}"))) {
                let agrees = found.replace(value).is_none_or(|other| other == value);
                ensure!(agrees, Format, "{patterns} has two values for {layer}");
            }
        }
        Ok(found.or(self.0.get(key)).cloned().unwrap_or(DEFAULT_SIZE.into()))
    }
}
