//! How far a run has come: the part of its checkpoint that is no tensor of a module.

use serde_json::{Value, json};

use super::history::{History, Scores};

/// The entry of a checkpoint's metadata that holds it, as JSON.
pub(super) const METADATA_KEY: &str = "wspore_training";

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    pub history: History,
    /// The number of the data's order that the first epoch took.
    pub first_order: usize,
    /// How many of this epoch's `batches` are done.
    pub batch: usize,
    pub batches: usize,
    pub steps: usize,
    /// What the batches and metrics are. These are compared as text, so their wording is part of the format.
    pub batching: String,
    pub metrics: String,
    /// That of the epoch's first step.
    pub learning_rate: f32,
    /// The metrics' totals over this epoch's batches and all ranks, besides those on the devices.
    pub totals: Vec<f64>,
    /// For each rank, the seed and counter of each generator of the run.
    pub generators: Vec<Vec<u64>>,
}

impl Position {
    pub fn epoch(&self) -> usize {
        self.history.epochs.len()
    }

    /// The number of the data's order for this epoch.
    pub fn order(&self) -> usize {
        self.first_order.saturating_add(self.epoch())
    }

    pub fn describe(&self) -> String {
        format!("{}, with {}", self.batching, self.metrics)
    }

    /// This position on the batches and metrics of `fresh`. An epoch that is partly done can go on only with its own.
    pub fn continued_as(self, fresh: &Self) -> Option<Self> {
        let Self { batches, batching, metrics, mut totals, .. } = fresh.clone();
        let has_same_metrics = self.metrics == metrics && self.totals.len() == totals.len();
        let batch = match self.batch {
            0 => 0,
            done if done >= self.batches => batches,
            done => Some(done).filter(|_| self.batching == batching && has_same_metrics && done < batches)?,
        };
        // The first two are the loss's. Other metrics then have no samples in this epoch.
        let kept = if has_same_metrics { totals.len() } else { 2 };
        totals.iter_mut().zip(&self.totals).take(kept).for_each(|(total, stored)| *total = *stored);
        Some(Self { batch, batches, batching, metrics, totals, ..self })
    }

    /// Floats are written as text, because JSON's numbers cannot be NaN or infinite.
    pub fn to_json(&self) -> String {
        let row = |scores: &Scores| Vec::from_iter(scores.iter().map(|(name, value)| json!([name, value.to_string()])));
        let json = json!({
            "history": Vec::from_iter(self.history.epochs.iter().map(row)),
            "batch": self.batch,
            "steps": self.steps,
            "first_order": self.first_order,
            "batches": self.batches,
            "batching": self.batching,
            "metrics": self.metrics,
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
            first_order: count("first_order")?,
            batches: count("batches")?,
            batching: json.get("batching")?.as_str()?.into(),
            metrics: json.get("metrics")?.as_str()?.into(),
            learning_rate: float(json.get("learning_rate")?)?,
            totals: list(json.get("totals")?, float)?,
            generators: list(json.get("generators")?, |words| list(words, Value::as_u64))?,
        })
    }
}
