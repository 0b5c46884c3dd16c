//! A network with its loss and optimizer.

use std::cell::{self, OnceCell};
use std::fmt;
use std::path::Path;
use std::rc::Rc;

use super::compiled::{Compiled, Setup, StepSettings};
use super::history::{History, Scores};
use super::metric::Metric;
use super::options::TrainOptions;
use super::ranks::Alone;
use super::trainer::Trainer;
use crate::data::DataLoader;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::graph::Mode;
use crate::io::{LoadOptions, load_model};
use crate::nn::loss::{self, CrossEntropyOptions, Reduction};
use crate::nn::{Cell, Module};
use crate::optim::{LossScaler, Optimizer, WeightAverage};
use crate::tensor::Tensor;
use crate::tree::Tree;

/// Trains, evaluates and runs a network over compiled steps: MindSpore's `Model`. A batch is an input and its target,
/// and is moved to the network's device.
#[must_use]
pub struct Model<'a, Input = Tensor, Target = Tensor, Output = Tensor> {
    setup: Setup<'a, Input, Target, Output>,
    /// How a classifier reads its labels, which its metrics follow.
    labels: Option<CrossEntropyOptions>,
    /// How many of the data's orders it has trained on, so that another call does not repeat them.
    orders: cell::Cell<usize>,
    compiled: OnceCell<Compiled<'a, Input, Target, Output>>,
}

impl<'a, Input: Tree + Send + 'static> Model<'a, Input> {
    /// A model whose loss is [`cross_entropy`](loss::cross_entropy) with these options, which must take the mean. A batch
    /// [weighs](Self::weigh_batches) as much as it has labels that are not ignored.
    pub fn classifier(
        net: &'a dyn Cell<Input, Output = Tensor>,
        options: impl Into<CrossEntropyOptions>,
        optimizer: impl Into<Option<&'a Optimizer>>,
    ) -> Self {
        let options = options.into();
        let mean = move |logits: &_, labels: &_| {
            named("Model", || {
                ensure!(options == options.reduction(Reduction::Mean), Argument, "a classifier's loss must be a mean");
                Ok(())
            })?;
            loss::cross_entropy(logits, labels, options)
        };
        let model = Self::new(net, mean, optimizer);
        Self { labels: Some(options), ..model.weigh_batches(move |labels| options.count(labels)) }
    }
}

impl<'a, Input, Target, Output> Model<'a, Input, Target, Output>
where
    Input: Tree + Send + 'static,
    Target: Tree + Send + 'static,
    Output: Tree + 'static,
{
    /// A model whose `loss` gives the mean over a batch, from the network's output and the target. Without an
    /// optimizer, it only evaluates and predicts.
    pub fn new(
        net: &'a dyn Cell<Input, Output = Output>,
        loss: impl Fn(&Output, &Target) -> Result<Tensor> + 'a,
        optimizer: impl Into<Option<&'a Optimizer>>,
    ) -> Self {
        let settings = StepSettings {
            optimizer: optimizer.into(),
            autocast: None,
            scaler: None,
            clip_norm: None,
            batches_per_step: 1,
            average: None,
            parts: Vec::new(),
            ranks: &Alone,
            mode: Mode::Graph,
        };
        let setup = Setup { net, loss: Rc::new(loss), weigh: None, metrics: Vec::new(), settings };
        Self { setup, labels: None, orders: 0.into(), compiled: OnceCell::new() }
    }

    /// Adds a metric, to training and evaluation alike.
    pub fn metric(self, mut metric: Metric<Output, Target>) -> Self {
        metric.labels = metric.labels.or(self.labels);
        self.change(|setup| setup.metrics.push(metric))
    }

    /// Says how many terms the loss of a batch is the mean of: by default, its samples. Losses and gradients are
    /// averaged by this weight over batches and ranks, and a step of no weight is skipped.
    pub fn weigh_batches(self, weigh: impl Fn(&Target) -> Result<Tensor> + 'a) -> Self {
        self.change(|setup| setup.weigh = Some(Rc::new(weigh)))
    }

    /// Runs the network and the loss under [`autocast`](crate::autocast). With `f16`, add a
    /// [`loss_scaler`](Self::loss_scaler).
    pub fn autocast(self, dtype: DType) -> Self {
        self.change(|setup| setup.settings.autocast = Some(dtype))
    }

    /// Scales the loss, and skips the steps that overflow.
    pub fn loss_scaler(self, scaler: &'a LossScaler) -> Self {
        self.change(|setup| setup.settings.scaler = Some(scaler))
    }

    /// Clips each step's gradients to this [norm](crate::nn::Gradients::clip_norm).
    pub fn clip_norm(self, limit: f32) -> Self {
        self.change(|setup| setup.settings.clip_norm = Some(limit))
    }

    /// Steps once for this many batches, and at the end of each epoch, as on one large batch.
    pub fn accumulate(self, batches: usize) -> Self {
        self.change(|setup| setup.settings.batches_per_step = batches)
    }

    /// Updates `average` after each step that is not skipped.
    pub fn weight_average(self, average: &'a WeightAverage) -> Self {
        self.change(|setup| setup.settings.average = Some(average))
    }

    /// Adds a part to its checkpoints, such as a generator that the loss draws from. They hold the network, its
    /// dropout's generators, the optimizer, the scaler and the average already.
    pub fn with(self, name: &'a str, part: &'a dyn Module) -> Self {
        self.change(|setup| setup.settings.parts.push((name, part)))
    }

    /// With [`Mode::Eager`], runs op by op, which helps to debug.
    pub fn mode(self, mode: Mode) -> Self {
        self.change(|setup| setup.settings.mode = mode)
    }

    /// Works as one rank of `world`, all of which are given the same data. Each loads its share of every batch,
    /// gradients and metrics are those of the whole batch, and rank 0 alone writes and prints. Training starts from rank
    /// 0's network.
    #[cfg(feature = "mpi")]
    pub fn distributed(self, world: &'a crate::distributed::World) -> Self {
        self.change(|setup| setup.settings.ranks = if world.size() > 1 { world } else { &Alone })
    }

    /// [`train_with`](Self::train_with) the default options.
    ///
    /// # Errors
    /// The same.
    #[doc(alias = "fit")]
    pub fn train(&self, epochs: usize, data: &DataLoader<(Input, Target)>) -> Result<History> {
        self.train_with(epochs, data, TrainOptions::default())
    }

    /// Trains for `epochs` passes over `data`, in the orders that follow those of any earlier call. It trains the
    /// optimizer's parameters, which the loss may use too. Layers keep the mode that they are in, which starts as train mode.
    ///
    /// # Errors
    /// Those of the data, the network, the loss and the callbacks, and [`Argument`](crate::ErrorKind::Argument) if
    /// there is no optimizer or no batch. [`Diverged`](crate::ErrorKind::Diverged) soon after a loss or weight turns
    /// NaN or infinite: no step from that loss on changes a weight, and no checkpoint is written.
    pub fn train_with(
        &self,
        epochs: usize,
        data: &DataLoader<(Input, Target)>,
        options: TrainOptions<Input, Target>,
    ) -> Result<History> {
        Trainer::train(self.compiled()?, epochs, data, options, &self.orders)
    }

    /// The `loss` and each metric over all of `data`, in eval mode.
    ///
    /// # Errors
    /// Those of the data, the network and the loss, and [`Argument`](crate::ErrorKind::Argument) if there is no batch.
    #[doc(alias = "eval")]
    pub fn evaluate(&self, data: &DataLoader<(Input, Target)>) -> Result<Scores> {
        self.compiled()?.evaluate(data)
    }

    /// The network's output for one batch, in eval mode.
    ///
    /// # Errors
    /// Those of the network.
    pub fn predict(&self, input: &Input) -> Result<Output> {
        self.compiled()?.predict(input)
    }

    /// Gives the network its weights from a checkpoint, such as the best one.
    ///
    /// # Errors
    /// As [`load_weights`](crate::io::load_weights), so the file's model may have no weight that the network lacks.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        self.load_with(path, LoadOptions::default())
    }

    /// As [`load`](Self::load), with `options` that see the network's own names.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_with(&self, path: impl AsRef<Path>, options: LoadOptions) -> Result<()> {
        let (ranks, net) = (self.setup.settings.ranks, self.setup.net);
        let loaded = if ranks.is_main() { load_model(path.as_ref(), net, options) } else { Ok(()) };
        ranks.exchange(loaded.map(|()| Vec::new()))?;
        ranks.broadcast(net)
    }

    fn change(mut self, change: impl FnOnce(&mut Setup<'a, Input, Target, Output>)) -> Self {
        change(&mut self.setup);
        Self { compiled: OnceCell::new(), ..self }
    }

    fn compiled(&self) -> Result<&Compiled<'a, Input, Target, Output>> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let compiled = named("Model", || Compiled::new(&self.setup))?;
        Ok(self.compiled.get_or_init(|| compiled))
    }
}

impl<Input, Target, Output> fmt::Debug for Model<'_, Input, Target, Output> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("metrics", &self.setup.metrics).finish_non_exhaustive()
    }
}
