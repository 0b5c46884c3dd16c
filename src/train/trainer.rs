//! One run of training: its loop over epochs and batches, and its checkpoints.

use std::cell::Cell;
use std::path::Path;

use super::compiled::{Compiled, StepSettings};
use super::history::{History, Scores};
use super::options::TrainOptions;
use super::position::{METADATA_KEY, Position};
use super::progress::Progress;
use super::run::{Callback, TrainingRun};
use crate::data::DataLoader;
use crate::error::{Error, ErrorKind, Result, ensure, error, named};
use crate::io::{Checkpoint, TensorFile};
use crate::nn::{Module, Visitor};
use crate::tensor::{Parameter, Tensor};
use crate::tree::Tree;

pub(super) struct Trainer<'r, 'a, Input, Target, Output> {
    compiled: &'r Compiled<'a, Input, Target, Output>,
    settings: &'r StepSettings<'a>,
    data: &'r DataLoader<(Input, Target)>,
    epochs: usize,
    columns: Scores,
    callback_state: NamedParts,
    /// The states of the generators that layers draw from, in the order of those layers' paths.
    generators: Vec<Parameter>,
    position: Position,
    loss: Option<Tensor>,
    is_stopped: Cell<bool>,
}

struct NamedParts(Vec<(String, Parameter)>);

impl Module for NamedParts {
    fn visit(&self, visitor: &mut Visitor) {
        self.0.iter().for_each(|(name, part)| visitor.field(name, part));
    }
}

type Event = fn(&mut dyn Callback, &TrainingRun) -> Result<()>;

impl<'r, 'a, Input, Target, Output> Trainer<'r, 'a, Input, Target, Output>
where
    Input: Tree + Send + 'static,
    Target: Tree + Send + 'static,
    Output: Tree + 'static,
{
    pub fn train(
        compiled: &'r Compiled<'a, Input, Target, Output>,
        epochs: usize,
        data: &'r DataLoader<(Input, Target)>,
        mut options: TrainOptions<Input, Target>,
    ) -> Result<History> {
        let mut trainer = named("train", || Self::new(compiled, epochs, data, &options))?;
        let has_resumed = options.resume.as_deref().map_or(Ok(false), |path| trainer.resume(path))?;
        if !has_resumed {
            trainer.settings.ranks.broadcast(compiled.setup.net)?;
        }
        trainer.notify(&mut options, |callback, run| callback.before_training(run))?;
        compiled.discard_gradients()?;
        while trainer.position.epoch() < epochs && !trainer.is_stopped.get() {
            trainer.epoch(&mut options)?;
        }
        Ok(trainer.position.history)
    }

    fn new(
        compiled: &'r Compiled<'a, Input, Target, Output>,
        epochs: usize,
        data: &'r DataLoader<(Input, Target)>,
        options: &TrainOptions<Input, Target>,
    ) -> Result<Self> {
        let settings = &compiled.setup.settings;
        settings.optimizer()?;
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
        let mut generators = Visitor::walk(compiled.setup.net).generators;
        generators.sort_by(|a, b| a.0.cmp(&b.0));
        let setting = format!(
            "{}, {} to a step, with {}",
            data.describe(),
            settings.batches_per_step,
            compiled.training.describe()
        );
        Ok(Self {
            callback_state: NamedParts(options.callbacks.iter().flat_map(|callback| callback.state()).collect()),
            generators: generators.iter().map(|(_, random)| random.state().clone()).collect(),
            position: Position { setting, totals, ..Position::default() },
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
        for share in self.data.shares(epoch, first, ranks.place())? {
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
            if self.is_stopped.get() {
                return self.checked_totals().map(drop);
            }
        }

        let training = compiled.training.scores_of(&self.checked_totals()?);
        // Running statistics differ from rank to rank.
        ranks.broadcast(&NamedParts(self.buffers()))?;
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
        let run = TrainingRun {
            position: &self.position,
            epochs: self.epochs,
            batches: self.data.len(),
            columns: &self.columns.numbers,
            optimizer: self.settings.optimizer()?,
            loss: self.loss.as_ref(),
            is_main: self.settings.ranks.is_main(),
            is_stopped: &self.is_stopped,
            save: &|path| self.save(path),
        };
        options.callbacks.iter_mut().try_for_each(|callback| event(&mut **callback, &run))
    }

    /// The network's state that is no parameter and may have changed, which packed weights have not.
    fn buffers(&self) -> Vec<(String, Parameter)> {
        let (net, mut state) = (self.compiled.setup.net, self.compiled.setup.net.named_state());
        let parameters: rustc_hash::FxHashSet<_> = net.parameters().iter().map(Parameter::id).collect();
        state.retain(|(_, one)| one.dtype().is_float() && !parameters.contains(&one.id()));
        state
    }

    /// The epoch's totals so far, over all ranks. It waits for the device, and fails if training has diverged.
    fn checked_totals(&self) -> Result<Vec<f64>> {
        let read = || {
            let trained = self.compiled.setup.net.parameters().into_iter().filter(Parameter::is_trainable);
            let floats = trained.filter(|one| one.dtype().is_float()).map(|one| one.value());
            let is_finite = Tensor::all_finite(floats, &self.compiled.device)?;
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

    fn parts(&self) -> Vec<(&str, &dyn Module)> {
        let StepSettings { optimizer, scaler, average, parts, .. } = self.settings;
        let own: [(_, &dyn Module); 5] = [
            ("model", self.compiled.setup.net),
            ("optimizer", optimizer),
            ("scaler", scaler),
            ("average", average),
            ("callbacks", &self.callback_state),
        ];
        own.into_iter().chain(parts.iter().copied()).collect()
    }

    fn save(&self, path: &Path) -> Result<()> {
        let (totals, ranks) = (self.checked_totals()?, self.settings.ranks);
        let states = self.generators.iter().map(|state| state.value().to_bytes()).collect::<Result<Vec<_>>>();
        let states = ranks.exchange(states.map(|states| states.concat()))?;
        let generators = states.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)).collect();
        let json = Position { totals, generators, ..self.position.clone() }.to_json();
        let write = || Checkpoint::of(self.parts()).save_with(path, Some((METADATA_KEY, &json)));
        let written = if ranks.is_main() { write() } else { Ok(()) };
        ranks.exchange(written.map(|()| Vec::new())).map(drop)
    }

    /// Only the main rank reads the file, since the others may be on machines that lack it.
    fn resume(&mut self, path: &Path) -> Result<bool> {
        let ranks = self.settings.ranks;
        let load = || {
            let file = TensorFile::open(path)?;
            let json = file.metadata(METADATA_KEY).unwrap_or_default().as_bytes();
            self.parse(json, path)?;
            Checkpoint::of(self.parts()).load(path).map(|()| json.to_vec())
        };
        // A file that cannot be looked at is an error to report, and no reason to start over.
        let json = if ranks.is_main() && path.try_exists().unwrap_or(true) { load() } else { Ok(Vec::new()) };
        let json = ranks.exchange(json)?.swap_remove(0);
        if json.is_empty() {
            return Ok(false);
        }
        let stored = self.parse(&json, path)?;
        self.parts().into_iter().try_for_each(|(_, part)| ranks.broadcast(part))?;
        let words = stored.generators.iter().cycle().nth(ranks.place().0).into_iter().flat_map(|words| words.chunks(2));
        for (state, words) in self.generators.iter().zip(words) {
            state.assign(&Tensor::new([2], words, state.device())?)?;
        }
        let Position { setting, totals, .. } = std::mem::take(&mut self.position);
        self.position = if stored.batch == 0 { Position { setting, totals, ..stored } } else { stored };
        Ok(true)
    }

    fn parse(&self, json: &[u8], path: &Path) -> Result<Position> {
        named("resume", || {
            let (path, now) = (path.display(), &self.position);
            let foreign = || error!(Format, "{path}: this is not a checkpoint of a Model's training");
            let stored = Position::from_json(json).ok_or_else(foreign)?;
            if stored.batch > 0 {
                let (then, here) = (&stored.setting, &now.setting);
                ensure!(then == here, Argument, "{path}: its epoch began on {then}, and cannot go on with {here}");
                ensure!(
                    stored.batch <= self.data.len() && stored.totals.len() == now.totals.len(),
                    Format,
                    "{}",
                    foreign().message()
                );
            }
            let fits = stored.generators.iter().all(|words| words.len() == 2 * self.generators.len());
            ensure!(fits, Format, "{path}: its network has another number of layers that draw random numbers");
            Ok(stored)
        })
    }
}

/// An epoch's scores in the history.
fn row(training: Scores, validation: Option<Scores>, learning_rate: f32) -> Scores {
    let validation = validation.into_iter().flat_map(|scores| scores.numbers);
    let numbers = training.numbers.into_iter().chain(validation.map(|(name, value)| (format!("val_{name}"), value)));
    Scores { numbers: numbers.chain([("learning_rate".into(), learning_rate)]).collect(), matrices: Vec::new() }
}
