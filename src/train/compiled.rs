//! The work that a model does for one batch, as compiled functions.

use std::rc::Rc;

use super::history::Scores;
use super::metric::{Finish, Metric};
use super::metrics::Metrics;
use super::ranks::Ranks;
use crate::data::DataLoader;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::graph::{Jit, Mode, jit};
use crate::nn::{Cell, Gradients, Module, Visitor};
use crate::optim::{Accumulator, LossScaler, Optimizer, WeightAverage};
use crate::tensor::Tensor;
use crate::transform::autocast;
use crate::tree::{Leaves, Tree};

/// All that a model is given.
pub(super) struct Setup<'a, Input, Target, Output> {
    pub net: &'a dyn Cell<Input, Output = Output>,
    pub loss: Rc<LossFn<'a, Output, Target>>,
    pub weigh: Option<Rc<Weigher<'a, Target>>>,
    pub metrics: Vec<Metric<Output, Target>>,
    pub settings: StepSettings<'a>,
}

type LossFn<'a, Output, Target> = dyn Fn(&Output, &Target) -> Result<Tensor> + 'a;
type Weigher<'a, Target> = dyn Fn(&Target) -> Result<Tensor> + 'a;

/// The part of a [`Setup`] that is the same for any types.
#[derive(Clone)]
pub(super) struct StepSettings<'a> {
    pub optimizer: Option<&'a Optimizer>,
    pub autocast: Option<DType>,
    pub scaler: Option<&'a LossScaler>,
    pub clip_norm: Option<f32>,
    pub batches_per_step: usize,
    pub average: Option<&'a WeightAverage>,
    pub parts: Vec<(&'a str, &'a dyn Module)>,
    pub ranks: &'a dyn Ranks,
    pub mode: Mode,
}

impl StepSettings<'_> {
    pub fn optimizer(&self) -> Result<&Optimizer> {
        self.optimizer.ok_or_else(|| error!(Argument, "this model has no optimizer"))
    }

    fn in_precision<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.autocast {
            Some(dtype) => autocast(dtype, body),
            None => body(),
        }
    }

    /// One step, unless `weight` is zero or NaN.
    fn update(&self, gradients: Gradients, weight: &Tensor) -> Result<()> {
        let (optimizer, condition) = (self.optimizer()?, weight.gt(0.0)?);
        let gradients = match self.clip_norm {
            Some(limit) => gradients.clip_norm(limit)?,
            None => gradients,
        };
        let has_stepped = match self.scaler {
            Some(scaler) => scaler.step_if(optimizer, &gradients, Some(&condition))?,
            None => optimizer.step_if(&gradients, Some(&condition)).map(|()| condition)?,
        };
        self.average.map_or(Ok(()), |average| average.update_if(Some(&has_stepped)))
    }
}

struct Batch<Input, Target> {
    data: (Input, Target),
    samples: usize,
}

crate::tree!([Input: Tree, Target: Tree] Batch<Input, Target> { data, samples: _ });

/// What the metrics see of a batch. The first of them is the loss.
pub(super) struct Scored<Output> {
    output: Output,
    loss: Tensor,
    weight: Tensor,
}

pub(super) type Tally<Output, Target> = Rc<Metrics<Scored<Output>, Target>>;

type LocalJit<'a, A, R> = Jit<Box<dyn Fn(A) -> Result<R> + 'a>>;

impl<'a, Input: Tree + 'a, Target: Tree + 'static, Output: Tree + 'static> Setup<'a, Input, Target, Output> {
    fn tally(&self, device: &Device) -> Result<Tally<Output, Target>> {
        let loss = Metric::new("loss", 2, Finish::ratio(|mean| mean), |batch: &Scored<Output>, _: &Target, _| {
            // A mean over nothing is NaN, and must add nothing.
            let total = batch.weight.eq(0.0)?.select(0.0, batch.loss.cast(DType::F32) * &batch.weight)?;
            Tensor::stack(&[&total, &batch.weight], 0)
        });
        let others = self.metrics.iter().map(|metric| metric.clone().of(|batch: &Scored<Output>| &batch.output));
        Metrics::new([loss].into_iter().chain(others), device).map(Rc::new)
    }

    /// A batch's loss and weight, which it adds to `tally`.
    fn forward(&self, batch: &Batch<Input, Target>, tally: &Tally<Output, Target>) -> Result<(Tensor, Tensor)> {
        let (input, target) = &batch.data;
        let output = self.settings.in_precision(|| self.net.construct(input))?;
        let loss = self.settings.in_precision(|| (self.loss)(&output, target))?;
        let weight = match &self.weigh {
            Some(weigh) => weigh(target)?.cast(DType::F32)?,
            None => Tensor::full([], batch.samples as f32, loss.device())?,
        };
        ensure!(loss.len() == 1, Shape, "the loss must have one element, and is {}; take its mean", loss.ty());
        ensure!(weight.len() == 1, Shape, "the weight of a batch must have one element, and is {}", weight.ty());
        let scored = Scored { output, loss: loss.reshape([])?, weight: weight.reshape([])? };
        tally.update(&scored, target)?;
        Ok((scored.loss, scored.weight))
    }

    /// A batch's loss, gradients and weight. From the first loss that is not finite the weight is NaN, which keeps
    /// every later step from changing the network while the news is on its way to the host.
    fn backward(
        &self,
        batch: &Batch<Input, Target>,
        tally: &Tally<Output, Target>,
    ) -> Result<(Tensor, Gradients, Tensor)> {
        let (trained, mut weight) = (self.settings.optimizer()?.trained(), None);
        let loss = |_: &_| self.forward(batch, tally).map(|(loss, own)| (loss, weight = Some(own)).0);
        let (loss, gradients) = match self.settings.scaler {
            Some(scaler) => scaler.value_and_grad(&trained, loss),
            None => trained.value_and_grad(loss),
        }?;
        let is_sound = tally.totals().at(0, 0)?.abs()?.lt(f32::INFINITY)?;
        let weight = weight.map_or_else(|| loss.ones_like(), Ok)?;
        Ok((loss, gradients, is_sound.select(weight, f32::NAN)?))
    }
}

/// Each function is recorded when it is first called, and once more for each other size of batch.
pub(super) struct Compiled<'a, Input, Target, Output> {
    pub setup: Rc<Setup<'a, Input, Target, Output>>,
    pub device: Device,
    pub training: Tally<Output, Target>,
    /// Apart, so that a callback may evaluate in the middle of an epoch.
    evaluation: Tally<Output, Target>,
    /// Gives the loss. It steps too, unless there is a `deferred` step.
    learn: LocalJit<'a, Batch<Input, Target>, Tensor>,
    deferred: Option<DeferredStep<'a>>,
    evaluate: LocalJit<'a, Batch<Input, Target>, ()>,
    predict: LocalJit<'a, Input, Output>,
}

/// A step on the gradients of several batches or ranks.
struct DeferredStep<'a> {
    take: LocalJit<'a, (), (Gradients, Tensor)>,
    update: LocalJit<'a, (Gradients, Tensor), ()>,
}

impl<'a, Input, Target, Output> Compiled<'a, Input, Target, Output>
where
    Input: Tree + Send + 'static,
    Target: Tree + Send + 'static,
    Output: Tree + 'static,
{
    pub fn new(setup: &Setup<'a, Input, Target, Output>) -> Result<Self> {
        let Setup { net, loss, weigh, metrics, settings } = setup;
        ensure!(settings.batches_per_step > 0, Argument, "a step needs at least one batch");
        let first = net.named_state().into_iter().next();
        let device = first.ok_or_else(|| error!(Argument, "the network has no parameters"))?.1.device().clone();
        let (training, evaluation) = (setup.tally(&device)?, setup.tally(&device)?);
        let (loss, weigh, metrics, settings) = (loss.clone(), weigh.clone(), metrics.clone(), settings.clone());
        let setup = Rc::new(Setup { net: *net, loss, weigh, metrics, settings });

        let is_deferred = setup.settings.batches_per_step > 1 || !setup.settings.ranks.is_alone();
        let optimizer = setup.settings.optimizer.filter(|_| is_deferred);
        let accumulator = optimizer.map(|optimizer| Accumulator::new(&optimizer.trained()).map(Rc::new)).transpose()?;
        let deferred = accumulator.clone().map(|sums| DeferredStep {
            take: Self::compile("take", &setup, move |_, ()| {
                let weight = sums.weight();
                Ok((sums.take_as(|_| DType::F32)?, weight))
            }),
            update: Self::compile("update", &setup, |setup, (gradients, weight)| {
                setup.settings.update(gradients, &weight)
            }),
        });
        let (learning, evaluating) = (training.clone(), evaluation.clone());
        let learn = Self::compile("train", &setup, move |setup, batch| {
            let (loss, gradients, weight) = setup.backward(&batch, &learning)?;
            match &accumulator {
                Some(sums) => sums.add_weighted(&gradients, weight),
                None => setup.settings.update(gradients, &weight),
            }?;
            Ok(loss)
        });
        let evaluate =
            Self::compile("evaluate", &setup, move |setup, batch| setup.forward(&batch, &evaluating).map(drop));
        let predict =
            Self::compile("predict", &setup, |setup, x| setup.settings.in_precision(|| setup.net.construct(&x)));
        Ok(Self { setup, device, training, evaluation, learn, deferred, evaluate, predict })
    }

    fn compile<A: Tree, R: Tree>(
        name: &str,
        setup: &Rc<Setup<'a, Input, Target, Output>>,
        f: impl Fn(&Setup<'a, Input, Target, Output>, A) -> Result<R> + 'a,
    ) -> LocalJit<'a, A, R> {
        let (mode, setup) = (setup.settings.mode, setup.clone());
        jit(Box::new(move |arguments| f(&setup, arguments)) as Box<dyn Fn(A) -> Result<R>>).name(name).mode(mode)
    }

    /// Forgets the batches of a step that an error left unfinished.
    pub fn discard_gradients(&self) -> Result<()> {
        self.deferred.iter().try_for_each(|step| step.take.call(()).map(drop))
    }

    /// Takes in a batch, and gives its loss.
    pub fn learn(&self, (data, samples): ((Input, Target), usize)) -> Result<Tensor> {
        self.learn.call(Batch { data: self.upload(data)?, samples })
    }

    /// Ends a step. It gives `false` if some rank is known to have had a loss that is not finite.
    pub fn step(&self) -> Result<bool> {
        let (Some(step), ranks) = (&self.deferred, self.setup.settings.ranks) else { return Ok(true) };
        let (mut gradients, mut weight) = step.take.call(())?;
        if !ranks.is_alone() {
            let total;
            (gradients, total) = ranks.average(&gradients, weight.item())?;
            if total.is_nan() {
                return Ok(false);
            }
            weight = weight.full_like(total)?;
        }
        step.update.call((gradients, weight)).map(|()| true)
    }

    pub fn evaluate(&self, data: &DataLoader<(Input, Target)>) -> Result<Scores> {
        ensure!(!data.is_empty(), Argument, "there is no batch to evaluate on");
        let ranks = self.setup.settings.ranks;
        self.evaluation.reset()?;
        let totals = self.in_eval_mode(|| {
            for share in data.shares(0, 0, ranks.place())? {
                let Some((data, samples)) = share? else { continue };
                self.evaluate.call(Batch { data: self.upload(data)?, samples })?;
            }
            self.evaluation.read()
        });
        Ok(self.evaluation.scores_of(&ranks.sum(totals)?))
    }

    pub fn predict(&self, input: &Input) -> Result<Output> {
        let Leaves { tensors, structure, .. } = Leaves::of(input);
        self.in_eval_mode(|| self.predict.call(self.upload(structure.fill::<Input>(tensors)?)?))
    }

    /// Each layer gets its own mode back, since a frozen batch norm may be meant to stay in eval mode.
    fn in_eval_mode<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let switches = Visitor::walk(self.setup.net).switches;
        let modes: Vec<_> = switches.iter().map(|switch| switch.get()).collect();
        switches.iter().for_each(|switch| switch.set(false));
        let value = body();
        switches.iter().zip(modes).for_each(|(switch, mode)| switch.set(mode));
        value
    }

    fn upload<T: Tree>(&self, tree: T) -> Result<T> {
        let Leaves { tensors, structure, .. } = Leaves::of(&tree);
        structure.fill(tensors.iter().map(|x| x.to_device(&self.device)).collect::<Result<_>>()?)
    }
}
