//! The standard callbacks. They decide from the run's history, which checkpoints hold, so they resume with it.

use std::path::{Path, PathBuf};

use super::history::{History, Monitor, find};
use super::run::{Callback, TrainingRun};
use crate::error::{Result, Within, ensure, named};
use crate::io::{prepare_to_write, write_text};
use crate::nn::Module;
use crate::optim::Plateau;
use crate::tensor::Parameter;

fn check_monitor(op: &str, monitor: &Monitor, run: &TrainingRun) -> Result<()> {
    find(run.columns, &monitor.name).map(drop).within(op)
}

fn check_path(op: &str, path: &Path, run: &TrainingRun) -> Result<()> {
    if run.is_main() { prepare_to_write(op, path) } else { Ok(()) }
}

/// Stops when a score has not improved for some epochs. The network keeps its last weights; for the best, add a
/// [`BestCheckpoint`] and [load](super::Model::load) that.
#[derive(Clone, Debug)]
pub struct EarlyStopping {
    monitor: Monitor,
    patience: usize,
}

impl EarlyStopping {
    /// Stops after `patience` epochs in a row, and at least one, that are no better than the best.
    pub fn new(monitor: Monitor, patience: usize) -> Self {
        Self { monitor, patience }
    }
}

impl Callback for EarlyStopping {
    fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
        check_monitor("EarlyStopping", &self.monitor, run)
    }

    fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
        let through_best = run.history().best(&self.monitor).map_or(0, |best| best + 1);
        if run.history().epochs().len() - through_best >= self.patience.max(1) {
            run.stop();
        }
        Ok(())
    }
}

/// Saves a checkpoint after each epoch that is the best so far, once the other callbacks have had their turn.
#[derive(Clone, Debug)]
pub struct BestCheckpoint {
    monitor: Monitor,
    path: PathBuf,
}

impl BestCheckpoint {
    /// Keeps the best by `monitor` at `path`.
    pub fn new(monitor: Monitor, path: impl Into<PathBuf>) -> Self {
        Self { monitor, path: path.into() }
    }
}

impl Callback for BestCheckpoint {
    fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
        check_monitor("BestCheckpoint", &self.monitor, run)?;
        check_path("BestCheckpoint", &self.path, run)
    }

    fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
        let is_best = run.history().best(&self.monitor) == run.history().epochs().len().checked_sub(1);
        run.postponed.borrow_mut().extend(is_best.then(|| self.path.clone()));
        Ok(())
    }
}

/// Saves a checkpoint again and again, each in place of the last. One at an epoch's end is from before its validation,
/// so a run that resumes from it misses nothing that other callbacks do.
#[derive(Clone, Debug)]
pub struct PeriodicCheckpoint {
    steps: Option<usize>,
    path: PathBuf,
}

impl PeriodicCheckpoint {
    /// Saves to `path` after the last step of each epoch.
    pub fn every_epoch(path: impl Into<PathBuf>) -> Self {
        Self { steps: None, path: path.into() }
    }

    /// Saves to `path` after each `steps` steps, and after the last of the last epoch.
    pub fn every_steps(steps: usize, path: impl Into<PathBuf>) -> Self {
        Self { steps: Some(steps), path: path.into() }
    }
}

impl Callback for PeriodicCheckpoint {
    fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
        named("PeriodicCheckpoint", || {
            ensure!(self.steps != Some(0), Argument, "the period must be at least one step");
            check_path("PeriodicCheckpoint", &self.path, run)
        })
    }

    fn after_step(&mut self, run: &TrainingRun) -> Result<()> {
        let is_last = run.is_end_of_epoch() && run.position.epoch() + 1 == run.epochs;
        let is_due = self.steps.map_or(run.is_end_of_epoch(), |steps| is_last || run.steps().is_multiple_of(steps));
        if is_due { run.save(&self.path) } else { Ok(()) }
    }
}

macro_rules! logs {
    ($($(#[$doc:meta])* $type:ident = $render:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type(PathBuf);

        impl $type {
            /// Writes the whole history to `path` after each epoch.
            pub fn new(path: impl Into<PathBuf>) -> Self {
                Self(path.into())
            }
        }

        impl Callback for $type {
            fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
                check_path(stringify!($type), &self.0, run)
            }

            fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
                if run.is_main() { write_text(stringify!($type), &self.0, $render(run.history())) } else { Ok(()) }
            }
        }
    )*};
}

logs! {
    /// Keeps the history in a [CSV](History::to_csv) file.
    CsvLog = History::to_csv;
    /// Keeps a plot of the history in an [SVG](History::to_svg) file.
    PlotLog = History::to_svg;
}

/// Steps a [`Plateau`] schedule after each epoch.
#[derive(Clone, Debug)]
pub struct ReduceOnPlateau {
    monitor: Monitor,
    plateau: Plateau,
}

impl ReduceOnPlateau {
    /// Gives `plateau` the score that `monitor` names. The plateau's own threshold decides what is better.
    pub fn new(monitor: Monitor, plateau: Plateau) -> Self {
        Self { monitor, plateau }
    }
}

impl Callback for ReduceOnPlateau {
    fn before_training(&mut self, run: &TrainingRun) -> Result<()> {
        check_monitor("ReduceOnPlateau", &self.monitor, run)
    }

    fn after_epoch(&mut self, run: &TrainingRun) -> Result<()> {
        self.monitor.losses(run.history()).last().map_or(Ok(()), |&loss| self.plateau.step(run.optimizer(), loss))
    }

    fn state(&self) -> Vec<(String, Parameter)> {
        self.plateau.named_state().into_iter().map(|(name, state)| (format!("plateau.{name}"), state)).collect()
    }
}
