//! What an evaluation and a run have measured.

use std::fmt;

use crate::error::{Result, Within, error};

/// The loss and metrics over some batches, by name. It prints as one line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    pub(super) numbers: Vec<(String, f32)>,
    pub(super) matrices: Vec<(String, Vec<Vec<u64>>)>,
}

impl Scores {
    /// The score of this name, such as `loss` or `accuracy`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is none.
    pub fn get(&self, name: &str) -> Result<f32> {
        find(&self.numbers, name).copied()
    }

    /// The [confusion matrix](super::Metric::confusion_matrix) of this name, as `[label][prediction]`.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    pub fn matrix(&self, name: &str) -> Result<&[Vec<u64>]> {
        find(&self.matrices, name).map(Vec::as_slice)
    }

    /// Each score that is one number, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f32)> {
        self.numbers.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

pub(super) fn find<'a, T>(named: &'a [(String, T)], name: &str) -> Result<&'a T> {
    let missing = || error!(Argument, "there is no {name:?}, but {:?}", Vec::from_iter(named.iter().map(|one| &one.0)));
    named.iter().find(|(own, _)| own == name).map(|(_, value)| value).ok_or_else(missing).within("scores")
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(|(name, value)| format!("{name} {}", brief(value)))).join(", "))
    }
}

/// About four digits.
pub(super) fn brief(value: f32) -> String {
    if value == 0.0 || (1e-2..1e4).contains(&value.abs()) { format!("{value:.4}") } else { format!("{value:.3e}") }
}

/// The numbers of each finished epoch: `loss` and each metric over its training batches, the same with `val_` over the
/// validation data, and the `learning_rate` of its first step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub(super) epochs: Vec<Scores>,
}

impl History {
    /// The scores of each epoch.
    pub fn epochs(&self) -> &[Scores] {
        &self.epochs
    }

    /// One score, epoch by epoch. It is NaN in an epoch that lacks it.
    pub fn series(&self, name: &str) -> Vec<f32> {
        self.epochs.iter().map(|scores| scores.get(name).unwrap_or(f32::NAN)).collect()
    }

    /// The position of the best epoch. Of equals it is the first, and NaN never is.
    pub fn best(&self, monitor: &Monitor) -> Option<usize> {
        let (mut best, mut bar) = (None, f32::INFINITY);
        for (epoch, loss) in monitor.losses(self).into_iter().enumerate() {
            if loss < bar {
                (best, bar) = (Some(epoch), loss - monitor.margin);
            }
        }
        best
    }

    /// A header, and a row for each epoch, counted from 1.
    pub fn to_csv(&self) -> String {
        let columns: Vec<_> = self.names().map(|name| self.series(name)).collect();
        let mut text = self.names().fold("epoch".into(), |line: String, name| line + "," + &csv_field(name)) + "\n";
        for epoch in 0..self.epochs.len() {
            text += &columns.iter().fold((epoch + 1).to_string(), |line, column| format!("{line},{}", column[epoch]));
            text += "\n";
        }
        text
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.epochs.last().into_iter().flat_map(Scores::iter).map(|(name, _)| name)
    }
}

fn csv_field(text: &str) -> String {
    // A spreadsheet would run these as a formula.
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    let text = format!("{guard}{text}");
    if text.contains([',', '"', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// The score that says which epoch is better.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Monitor {
    pub(super) name: String,
    sign: f32,
    margin: f32,
}

impl Monitor {
    /// A score that should fall, such as `val_loss`.
    pub fn min(name: impl Into<String>) -> Self {
        Self { name: name.into(), sign: 1.0, margin: 0.0 }
    }

    /// A score that should rise, such as `val_accuracy`.
    pub fn max(name: impl Into<String>) -> Self {
        Self { sign: -1.0, ..Self::min(name) }
    }

    /// An epoch is better than the best only by more than this.
    pub fn margin(self, margin: f32) -> Self {
        Self { margin: margin.abs().max(0.0), ..self }
    }

    /// The score of each epoch, with the sign that makes lower better.
    pub(super) fn losses(&self, history: &History) -> Vec<f32> {
        history.series(&self.name).into_iter().map(|score| self.sign * score).collect()
    }
}
