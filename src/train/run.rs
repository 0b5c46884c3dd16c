//! Callbacks, and what they see of a run.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::path::{Path, PathBuf};

use super::history::History;
use super::position::Position;
use crate::error::Result;
use crate::optim::Optimizer;
use crate::tensor::{Parameter, Tensor};

/// Something to do at points of a [`Model`](super::Model)'s training. An error from a method ends the run with it. On
/// several machines every rank calls its own, and all must decide alike.
#[allow(unused_variables, clippy::missing_errors_doc)]
pub trait Callback {
    /// Called once, after any resuming. This is the place to refuse a bad setting, before time is spent.
    fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
        Ok(())
    }

    /// Called after each step of the optimizer has been queued.
    fn after_step(&mut self, run: &TrainingRun) -> Result<()> {
        Ok(())
    }

    /// Called after each epoch and its validation, whose scores end the history.
    fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
        Ok(())
    }

    /// Its own state, with names that no other callback uses, for the run's checkpoints to hold.
    fn state(&self) -> Vec<(String, Parameter)> {
        Vec::new()
    }
}

/// A run in progress, as a [`Callback`] sees it.
pub struct TrainingRun<'a> {
    pub(super) position: &'a Position,
    pub(super) epochs: usize,
    /// The scores that each epoch will have.
    pub(super) columns: &'a [(String, f32)],
    pub(super) optimizer: &'a Optimizer,
    pub(super) loss: Option<&'a Tensor>,
    pub(super) is_main: bool,
    pub(super) is_stopped: &'a Cell<bool>,
    pub(super) save: &'a dyn Fn(&Path) -> Result<()>,
    /// The checkpoints to write once every callback has had its turn.
    pub(super) postponed: &'a RefCell<Vec<PathBuf>>,
}

impl TrainingRun<'_> {
    /// The scores of the epochs that have ended.
    pub fn history(&self) -> &History {
        &self.position.history
    }

    /// How many steps have been taken, with those before it resumed and those that were skipped.
    pub fn steps(&self) -> usize {
        self.position.steps
    }

    /// Whether the epoch has just had its last step.
    pub fn is_end_of_epoch(&self) -> bool {
        self.position.batch == self.position.batches
    }

    /// The loss of this rank's latest batch, if it has had one. Reading it waits for the device.
    pub fn loss(&self) -> Option<&Tensor> {
        self.loss
    }

    /// The optimizer.
    pub fn optimizer(&self) -> &Optimizer {
        self.optimizer
    }

    /// Whether this process is the one that writes and prints: rank 0, or the only one.
    pub fn is_main(&self) -> bool {
        self.is_main
    }

    /// Ends the run once the other callbacks have had their turn.
    pub fn stop(&self) {
        self.is_stopped.set(true);
    }

    /// Writes a checkpoint to [resume](super::TrainOptions::resume) from. Every rank must call this, and one writes.
    ///
    /// # Errors
    /// As [`Checkpoint::save`](crate::io::Checkpoint::save), and [`Diverged`](crate::ErrorKind::Diverged) if the loss
    /// or a weight is not finite. The old file then stays.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        (self.save)(path.as_ref())
    }
}

impl fmt::Debug for TrainingRun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (position, epochs, batches) = (self.position, self.epochs, self.position.batches);
        write!(f, "TrainingRun({} of {epochs} epochs, {} of {batches} batches)", position.epoch(), position.batch)
    }
}
