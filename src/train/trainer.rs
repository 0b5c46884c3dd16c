//! One run of training: its loop over epochs and batches.

use std::cell::{Cell, RefCell};
use std::path::Path;

use super::compiled::{Compiled, StepSettings};
use super::history::{History, Scores};
use super::options::TrainOptions;
use super::position::Position;
use super::progress::Progress;
use super::run::{Callback, TrainingRun};
use super::store::RunState;
use crate::data::DataLoader;
use crate::error::{Error, ErrorKind, Result, ensure, named};
use crate::nn::NamedParameters;
use crate::tensor::Tensor;
use crate::tree::Tree;

pub(super) struct Trainer<'r, 'a, Input, Target, Output> {
    compiled: &'r Compiled<'a, Input, Target, Output>,
    settings: &'r StepSettings<'a>,
    data: &'r DataLoader<(Input, Target)>,
    epochs: usize,
    columns: Scores,
    state: RunState<'r>,
    position: Position,
    loss: Option<Tensor>,
    is_stopped: Cell<bool>,
}

type Event = fn(&mut dyn Callback, &TrainingRun) -> Result<()>;

impl<'r, 'a, Input, Target, Output> Trainer<'r, 'a, Input, Target, Output>
where
    Input: Tree + Send + 'static,
    Target: Tree + Send + 'static,
    Output: Tree + 'static,
{
    /// `next_order` is the number of the first of the data's orders that this model has not trained on.
    pub fn train(
        compiled: &'r Compiled<'a, Input, Target, Output>,
        epochs: usize,
        data: &'r DataLoader<(Input, Target)>,
        mut options: TrainOptions<Input, Target>,
        next_order: &Cell<usize>,
    ) -> Result<History> {
        let mut trainer = named("train", || Self::new(compiled, epochs, data, &options))?;
        trainer.position.first_order = next_order.get();
        let resumed = options.resume.as_deref().map(|path| trainer.state.resume(path, &trainer.position));
        match resumed.transpose()?.flatten() {
            Some(position) => trainer.position = position,
            None => trainer.state.share_weights()?,
        }
        let outcome = trainer.run(&mut options);
        next_order.set(trainer.position.order().saturating_add(usize::from(trainer.position.batch > 0)));
        // The steps after a bad batch were under way, and may have met more.
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Index)
            && compiled.device.synchronize().is_ok()
        {
            trainer.state.dismiss_faults();
        }
        outcome.map(|()| trainer.position.history)
    }

    fn run(&mut self, options: &mut TrainOptions<Input, Target>) -> Result<()> {
        self.notify(options, |callback, run| callback.before_training(run))?;
        self.compiled.discard_gradients()?;
        while self.position.epoch() < self.epochs && !self.is_stopped.get() {
            self.epoch(options)?;
        }
        Ok(())
    }

    fn new(
        compiled: &'r Compiled<'a, Input, Target, Output>,
        epochs: usize,
        data: &'r DataLoader<(Input, Target)>,
        options: &TrainOptions<Input, Target>,
    ) -> Result<Self> {
        let settings = &compiled.setup.settings;
        ensure!(!data.is_empty(), Argument, "there is no batch to train on: {}", data.describe());
        ensure!(!options.validation.is_some_and(DataLoader::is_empty), Argument, "there is no batch to validate on");
        compiled.training.reset()?;
        let totals = vec![0.0; compiled.training.totals().len()];
        let blank = compiled.training.scores_of(&totals);
        let columns = row(blank.clone(), options.validation.map(|_| blank), 0.0);
        for (position, (name, _)) in columns.iter().enumerate() {
            let is_new = columns.iter().take(position).all(|(other, _)| other != name);
            ensure!(is_new, Argument, "two scores would be called {name:?}; use named on the metric");
        }
        let (data_text, metrics) = (data.describe(), compiled.training.describe());
        let batching = format!("{data_text}, {} to a step", settings.batches_per_step);
        let callbacks = NamedParameters(options.callbacks.iter().flat_map(|callback| callback.state()).collect());
        Ok(Self {
            state: RunState::new(compiled.setup.net, settings, callbacks)?,
            position: Position { batches: data.len(), batching, metrics, totals, ..Position::default() },
            loss: None,
            is_stopped: Cell::new(false),
            compiled,
            settings,
            data,
            epochs,
            columns,
        })
    }

    fn epoch(&mut self, options: &mut TrainOptions<Input, Target>) -> Result<()> {
        let (compiled, ranks, batches) = (self.compiled, self.settings.ranks, self.data.len());
        let (epoch, first) = (self.position.epoch(), self.position.batch);
        if first == 0 {
            self.position.learning_rate = self.settings.optimizer()?.learning_rate()?.item()?;
        }
        let title = format!("epoch {}/{}", epoch + 1, self.epochs);
        let mut progress = Progress::new(title, [first, batches], options.progress && ranks.is_main());
        for share in self.data.shares(self.position.order(), first, ranks.place())? {
            if let Some(batch) = share? {
                self.loss = Some(compiled.learn(batch)?);
            }
            self.position.batch += 1;
            if self.position.batch < batches && !self.position.batch.is_multiple_of(self.settings.batches_per_step) {
                continue;
            }
            self.position.steps += 1;
            let is_sound = compiled.step()?
                && progress.advance(self.position.batch, || compiled.training.totals())?.is_none_or(f32::is_finite);
            self.require(is_sound, "the loss")?;
            self.notify(options, |callback, run| callback.after_step(run))?;
            if self.is_stopped.get() && self.position.batch < batches {
                return self.checked_totals().map(drop);
            }
        }

        let training = compiled.training.scores_of(&self.checked_totals()?);
        self.state.share_buffers()?;
        let validation = options.validation.map(|data| compiled.evaluate(data)).transpose()?;
        let scores = row(training, validation, self.position.learning_rate);
        progress.finish(&scores);
        self.position.history.epochs.push(scores);
        self.position.batch = 0;
        self.position.totals.fill(0.0);
        compiled.training.reset()?;
        self.notify(options, |callback, run| callback.after_epoch(run))
    }

    fn notify(&self, options: &mut TrainOptions<Input, Target>, event: Event) -> Result<()> {
        let save =
            |path: &Path| self.state.save(path, Position { totals: self.checked_totals()?, ..self.position.clone() });
        let postponed = RefCell::default();
        let run = TrainingRun {
            position: &self.position,
            epochs: self.epochs,
            columns: &self.columns.numbers,
            optimizer: self.settings.optimizer()?,
            loss: self.loss.as_ref(),
            is_main: self.settings.ranks.is_main(),
            is_stopped: &self.is_stopped,
            save: &save,
            postponed: &postponed,
        };
        options.callbacks.iter_mut().try_for_each(|callback| event(&mut **callback, &run))?;
        postponed.take().iter().try_for_each(|path| save(path))
    }

    /// The epoch's totals so far, over all ranks. It waits for the device, and fails if training has diverged.
    fn checked_totals(&self) -> Result<Vec<f64>> {
        let read = || {
            let trained = self.settings.optimizer()?.trained().0.into_iter().filter(|(_, one)| one.is_trainable());
            let is_finite = Tensor::all_finite(trained.map(|(_, one)| one.value()), &self.compiled.device)?;
            let mut totals = self.compiled.training.read()?;
            totals.push(f64::from(!is_finite.item::<bool>()?));
            Ok(totals)
        };
        let mut totals = self.settings.ranks.sum(read())?;
        self.require(totals[0].is_finite(), "the loss")?;
        self.require(totals.pop() == Some(0.0), "a weight")?;
        Ok(totals.iter().zip(&self.position.totals).map(|(new, earlier)| new + earlier).collect())
    }

    fn require(&self, is_finite: bool, what: &str) -> Result<()> {
        let (epoch, batch) = (self.position.epoch() + 1, self.position.batch);
        let message =
            || format!("{what} turned NaN or infinite by batch {batch} of epoch {epoch}; no checkpoint is later");
        if is_finite { Ok(()) } else { Err(Error::new(ErrorKind::Diverged, "train", message())) }
    }
}

/// An epoch's scores in the history.
fn row(training: Scores, validation: Option<Scores>, learning_rate: f32) -> Scores {
    let validation = validation.into_iter().flat_map(|scores| scores.numbers);
    let numbers = training.numbers.into_iter().chain(validation.map(|(name, value)| (format!("val_{name}"), value)));
    Scores { numbers: numbers.chain([("learning_rate".into(), learning_rate)]).collect(), matrices: Vec::new() }
}
