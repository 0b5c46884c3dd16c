//! How far a run has come: the part of its checkpoint that is no tensor of a module.

use serde_json::{Value, json};

use super::history::{History, Scores};

/// The entry of a checkpoint's metadata that holds it, as JSON.
pub(super) const METADATA_KEY: &str = "wspore_training";

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    pub history: History,
    /// How many of this epoch's batches are done.
    pub batch: usize,
    pub steps: usize,
    /// What the batches and metrics were, since an epoch can go on only with the same. It is compared as
    /// text, so its wording is part of the format.
    pub setting: String,
    /// That of the epoch's first step.
    pub learning_rate: f32,
    /// The metrics' totals over this epoch's batches and all ranks, besides those on the devices.
    pub totals: Vec<f64>,
    /// For each rank, the seed and counter of each generator that a layer draws from.
    pub generators: Vec<Vec<u64>>,
}

impl Position {
    pub fn epoch(&self) -> usize {
        self.history.epochs.len()
    }

    /// Floats are written as text, because JSON's numbers cannot be NaN or infinite.
    pub fn to_json(&self) -> String {
        let row = |scores: &Scores| Vec::from_iter(scores.iter().map(|(name, value)| json!([name, value.to_string()])));
        let json = json!({
            "history": Vec::from_iter(self.history.epochs.iter().map(row)),
            "batch": self.batch,
            "steps": self.steps,
            "setting": self.setting,
            "learning_rate": self.learning_rate.to_string(),
            "totals": Vec::from_iter(self.totals.iter().map(f64::to_string)),
            "generators": self.generators,
        });
        json.to_string()
    }

    pub fn from_json(text: &[u8]) -> Option<Self> {
        fn list<T>(value: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
            value.as_array()?.iter().map(item).collect()
        }
        fn float<T: std::str::FromStr>(value: &Value) -> Option<T> {
            value.as_str()?.parse().ok()
        }

        let json: Value = serde_json::from_slice(text).ok()?;
        let count = |key: &str| usize::try_from(json.get(key)?.as_i64()?).ok();
        let score = |pair: &Value| Some((pair.get(0)?.as_str()?.to_owned(), float(pair.get(1)?)?));
        let row = |row: &Value| Some(Scores { numbers: list(row, score)?, matrices: Vec::new() });
        Some(Self {
            history: History { epochs: list(json.get("history")?, row)? },
            batch: count("batch")?,
            steps: count("steps")?,
            setting: json.get("setting")?.as_str()?.into(),
            learning_rate: float(json.get("learning_rate")?)?,
            totals: list(json.get("totals")?, float)?,
            generators: list(json.get("generators")?, |words| list(words, Value::as_u64))?,
        })
    }
}
