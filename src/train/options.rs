//! The options of one run.

use std::fmt;
use std::path::PathBuf;

use super::run::{Callback, TrainingRun};
use crate::data::DataLoader;
use crate::error::Result;
use crate::tensor::Tensor;

/// Options of [`Model::train_with`](super::Model::train_with). By default it validates nothing, writes no file and
/// shows its progress.
#[must_use]
pub struct TrainOptions<'a, Input = Tensor, Target = Tensor> {
    pub(super) validation: Option<&'a DataLoader<(Input, Target)>>,
    pub(super) callbacks: Vec<Box<dyn Callback + 'a>>,
    pub(super) resume: Option<PathBuf>,
    pub(super) progress: bool,
}

impl<Input, Target> Default for TrainOptions<'_, Input, Target> {
    fn default() -> Self {
        Self { validation: None, callbacks: Vec::new(), resume: None, progress: true }
    }
}

impl<'a, Input, Target> TrainOptions<'a, Input, Target> {
    /// Evaluates on `data` after each epoch. The history has those scores with `val_` before their names.
    pub fn validation(self, data: &'a DataLoader<(Input, Target)>) -> Self {
        Self { validation: Some(data), ..self }
    }

    /// Adds a callback, which runs after those added before.
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Adds a closure as a [`Callback::after_step`].
    pub fn after_step(self, f: impl FnMut(&TrainingRun) -> Result<()> + 'a) -> Self {
        self.callback(Hook { f, is_for_steps: true })
    }

    /// Adds a closure as a [`Callback::after_epoch`].
    pub fn after_epoch(self, f: impl FnMut(&TrainingRun) -> Result<()> + 'a) -> Self {
        self.callback(Hook { f, is_for_steps: false })
    }

    /// Goes on from the checkpoint at `path`, if there is one, with the batch after its last. Its epochs count towards
    /// the total.
    pub fn resume(self, path: impl Into<PathBuf>) -> Self {
        Self { resume: Some(path.into()), ..self }
    }

    /// Whether standard error gets a line for each epoch and, if it is a terminal, a progress bar.
    pub fn progress(self, progress: bool) -> Self {
        Self { progress, ..self }
    }
}

struct Hook<F> {
    f: F,
    is_for_steps: bool,
}

impl<F: FnMut(&TrainingRun) -> Result<()>> Callback for Hook<F> {
    fn after_step(&mut self, run: &TrainingRun) -> Result<()> {
        if self.is_for_steps { (self.f)(run) } else { Ok(()) }
    }

    fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
        if self.is_for_steps { Ok(()) } else { (self.f)(run) }
    }
}

impl<Input, Target> fmt::Debug for TrainOptions<'_, Input, Target> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrainOptions").field("resume", &self.resume).finish_non_exhaustive()
    }
}
