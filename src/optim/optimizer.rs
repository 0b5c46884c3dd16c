//! What all optimizers share: state for each parameter, the step count and the learning rates.

use rustc_hash::FxHashMap;

use super::pending::{Pending, increments, match_gradients};
use super::trained::Trained;
use super::{RowGradient, Rule, Schedule};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::graph::{in_place, rows_in_place};
use crate::nn::{Form, Gradients, Module, NamedParameters, State, Visitor, float_parameters};
use crate::tensor::{Parameter, Tensor};

/// Updates a module's parameters by a [`Rule`]. It is a [`Module`] itself, so that checkpoints can hold its state.
///
/// A parameter's state is `f32`, and takes memory from its first update on, so a frozen one costs none. For a 16-bit
/// parameter it also keeps what rounding has lost, so that small updates add up.
#[derive(Debug)]
pub struct Optimizer {
    /// The first has no name, and takes the parameters that no other does.
    groups: Vec<ParameterGroup>,
    schedule: Schedule,
    skips_unused: bool,
    steps: State,
    /// How often each parameter has been updated. One tensor, so that all are counted in one dispatch.
    updates: State,
    trained: Vec<Trained>,
    positions: FxHashMap<u64, usize>,
}

#[derive(Debug)]
struct ParameterGroup {
    name: Option<String>,
    rule: Box<dyn Rule>,
    learning_rate: State,
}

impl ParameterGroup {
    fn new(name: Option<String>, rule: impl Rule + 'static, device: &Device) -> Result<Self> {
        rule.check()?;
        let learning_rate = State::new(Tensor::full([], checked_rate(rule.learning_rate())?, device)?)?;
        Ok(Self { name, rule: Box::new(rule), learning_rate })
    }

    fn set_rate(&self, rate: f32) -> Result<()> {
        self.learning_rate.assign(&Tensor::full([], checked_rate(rate)?, self.learning_rate.device())?)
    }
}

impl Optimizer {
    /// An optimizer for the parameters of `module`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none, or a setting of `rule` is out of range.
    pub fn new(module: &(impl Module + ?Sized), rule: impl Rule + 'static) -> Result<Self> {
        named("Optimizer", || {
            let found = float_parameters(module);
            let (_, first) = found.first().ok_or_else(|| error!(Argument, "the module has no float parameters"))?;
            let (device, count) = (&first.device().clone(), found.len());
            let group = ParameterGroup::new(None, rule, device)?;
            let optimizer = Self {
                positions: found.iter().enumerate().map(|(position, (_, one))| (one.id(), position)).collect(),
                trained: found.into_iter().map(|(names, one)| Trained::new(names, one, 0, &*group.rule)).collect(),
                groups: vec![group],
                schedule: Schedule::constant(),
                skips_unused: false,
                steps: State::new(Tensor::full([], 0, device)?)?,
                updates: State::new(Tensor::full([count], 0, device)?)?,
            };
            // The walk names the state, for saved graphs.
            optimizer.named_state();
            Ok(optimizer)
        })
    }

    /// Gives the parameters of `part` a rule of their own, with its rate and decay: PyTorch's parameter group. `part`
    /// may be a `Vec` of parameters. Their state starts anew, and the schedule scales every group's rate.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if `name` is taken, a setting of `rule` is out of range, or a float
    /// parameter of `part` is not this optimizer's or is in a group already.
    pub fn group(mut self, name: &str, part: &(impl Module + ?Sized), rule: impl Rule + 'static) -> Result<Self> {
        named("group", || {
            ensure!(self.find(name).is_err(), Argument, "there is a group {name:?} already");
            let group = ParameterGroup::new(Some(name.into()), rule, self.device())?;
            let mut is_kept = vec![true; self.trained.len()];
            // Not `parameters`, whose walk would rename them after their place in `part`.
            for parameter in Visitor::parameters_of(part).into_iter().filter(|one| one.dtype().is_float()) {
                let position = self.positions.get(&parameter.id()).copied();
                let position = position.ok_or_else(|| error!(Argument, "{parameter:?} is not this optimizer's"))?;
                let trained = &mut self.trained[position];
                is_kept[position] = false;
                let is_free = [0, self.groups.len()].contains(&trained.group);
                ensure!(is_free, Argument, "{parameter:?} is in another group already");
                *trained = Trained::new(trained.names.clone(), parameter, self.groups.len(), &*group.rule);
            }
            self.updates.assign(&Tensor::new([is_kept.len()], is_kept, self.device())?.select(&*self.updates, 0)?)?;
            self.groups.push(group);
            self.named_state();
            Ok(self)
        })
    }

    /// Scales the learning rate by `schedule`, step by step.
    #[must_use]
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Leaves a parameter and its state alone in a step whose loss does not depend on it, as PyTorch does. By default
    /// its gradient is zeros, so momentum and decay still move it. Gradients that were accumulated, averaged or
    /// collected by hand count as unused where they are all zeros.
    #[must_use]
    pub fn skip_unused(self, skips_unused: bool) -> Self {
        Self { skips_unused, ..self }
    }

    /// Updates each of its parameters that has a gradient, and ignores other gradients. If it fails, nothing changes.
    /// Memory that nothing else holds is updated in place.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if no gradient is for one of its parameters, or one has two, and
    /// [`Shape`](crate::ErrorKind::Shape) if a gradient does not have its parameter's shape.
    pub fn step(&self, gradients: &Gradients) -> Result<()> {
        self.step_if(gradients, None)
    }

    /// As [`step`](Self::step), with some gradients given by rows. The rule moves only the named rows of those
    /// parameters and of their state, so momentum and decay leave the others alone, as in MindSpore's sparse updates and
    /// `LazyAdam`. Rows with one index are summed first. After the first step, time and memory follow the number of
    /// indices and not the table, unless a tensor still holds the table's value.
    ///
    /// # Errors
    /// As [`step`](Self::step). An index that is negative or past the table is an [`Index`](crate::ErrorKind::Index)
    /// error when the parameter is read.
    ///
    /// ```
    /// use wspore::optim::{RowGradient, Sgd};
    /// use wspore::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let (table, ids) = (Parameter::new(tensor!([[1f32], [1.0]], &device)?)?, tensor!([1, 1], &device)?);
    /// let optimizer = Optimizer::new(&table, Sgd::new(0.25))?;
    /// let rows = grad(|rows: Tensor| rows.sum(..))(table.value().gather(&ids, 0)?)?;
    /// optimizer.sparse_step(&nn::Gradients::default(), &[RowGradient::new(&table, &ids, &rows)?])?;
    /// assert_eq!(table.value().to_vec::<f32>()?, [1.0, 0.5]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("SparseApplyFtrl", "SparseApplyProximalAdagrad", "LazyAdam"))]
    pub fn sparse_step(&self, dense: &Gradients, sparse: &[RowGradient]) -> Result<()> {
        named("sparse_step", || self.apply(dense, sparse, None))
    }

    /// As [`step`](Self::step). Where `condition`, a `bool` of rank 0, is false, no weight, state or count changes.
    pub(crate) fn step_if(&self, gradients: &Gradients, condition: Option<&Tensor>) -> Result<()> {
        named("step", || self.apply(gradients, &[], condition))
    }

    fn apply(&self, dense: &Gradients, sparse: &[RowGradient], condition: Option<&Tensor>) -> Result<()> {
        let pending = match_gradients(&self.positions, dense, sparse, self.skips_unused)?;
        let update = || self.update(&pending, condition);
        if sparse.is_empty() { in_place(self.device(), update) } else { rows_in_place(self.device(), update) }
    }

    fn update(&self, pending: &[Pending], condition: Option<&Tensor>) -> Result<()> {
        let updates = (self.updates.value() + increments(pending, self.device()))?;
        let factors = |group: &ParameterGroup| {
            group.rule.factors(&self.scheduled(group)?.broadcast_to(updates.shape())?, &updates.cast(DType::F32)?)
        };
        let factors = self.groups.iter().map(factors).collect::<Result<Vec<_>>>()?;
        let mut changes = vec![(&*self.steps, (self.steps.value() + 1)?), (&*self.updates, updates)];
        for (position, (trained, pending)) in self.trained.iter().zip(pending).enumerate() {
            let Some((slope, is_used)) = pending else { continue };
            let own = factors[trained.group].iter().map(|all| all.at(position as isize, 0)).collect::<Result<_>>()?;
            let mut made = trained.changes(&*self.groups[trained.group].rule, *slope, own)?;
            only_if(is_used.as_ref(), &mut made)?;
            changes.extend(made);
        }
        only_if(condition, &mut changes)?;
        Parameter::assign_all(&changes)
    }

    /// The learning rate of the next step, with the schedule applied, as an `f32` of rank 0. It is that of the
    /// parameters in no [group](Self::group).
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a setting of the schedule is out of range.
    pub fn learning_rate(&self) -> Result<Tensor> {
        self.scheduled(&self.groups[0])
    }

    /// Changes the learning rate that the schedule scales, for the parameters in no [group](Self::group). A compiled
    /// step follows, without recording again.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if it is negative or not finite.
    pub fn set_learning_rate(&self, rate: f32) -> Result<()> {
        named("set_learning_rate", || self.groups[0].set_rate(rate))
    }

    /// As [`set_learning_rate`](Self::set_learning_rate), for the group `name`.
    ///
    /// # Errors
    /// The same, also if there is no such group.
    pub fn set_group_learning_rate(&self, name: &str, rate: f32) -> Result<()> {
        named("set_group_learning_rate", || self.find(name)?.set_rate(rate))
    }

    /// How many steps it has taken, as an `i32` of rank 0.
    pub fn steps(&self) -> Tensor {
        self.steps.value()
    }

    /// Its parameters, frozen or not, under each of their names.
    pub(crate) fn trained(&self) -> NamedParameters {
        let each =
            self.trained.iter().flat_map(|one| one.names.iter().map(|name| (name.clone(), one.parameter.clone())));
        NamedParameters(each.collect())
    }

    fn device(&self) -> &Device {
        self.steps.device()
    }

    /// Each group's rate before the schedule.
    pub(super) fn rates(&self) -> impl Iterator<Item = &Parameter> {
        self.groups.iter().map(|group| &*group.learning_rate)
    }

    fn scheduled(&self, group: &ParameterGroup) -> Result<Tensor> {
        named("schedule", || self.schedule.apply(&group.learning_rate.value(), &self.steps.value()))
    }

    fn find(&self, name: &str) -> Result<&ParameterGroup> {
        let found = self.groups.iter().find(|group| group.name.as_deref() == Some(name));
        found.ok_or_else(|| error!(Argument, "there is no group {name:?}"))
    }
}

/// Keeps the old values where `condition` is false. That is chosen on the device, so the host need not wait to know.
pub(super) fn only_if(condition: Option<&Tensor>, changes: &mut [(&Parameter, Tensor)]) -> Result<()> {
    let Some(condition) = condition else { return Ok(()) };
    changes.iter_mut().try_for_each(|(parameter, new)| condition.select(&*new, *parameter).map(|kept| *new = kept))
}

fn checked_rate(rate: f32) -> Result<f32> {
    ensure!(
        rate >= 0.0 && rate.is_finite(),
        Argument,
        "the learning rate must be finite and not negative, and is {rate}"
    );
    Ok(rate)
}

impl Module for Optimizer {
    fn visit(&self, visitor: &mut Visitor) {
        for ParameterGroup { name, learning_rate, .. } in &self.groups {
            visitor.state_of("learning_rate", name.as_slice(), learning_rate, Form::Plain);
        }
        visitor.field("steps", &self.steps);
        visitor.state_of("updates", &[], &self.updates, Form::Whole);
        for (position, Trained { names, parameter, group, state, remainder }) in self.trained.iter().enumerate() {
            visitor.state_of("updates", names, &self.updates, Form::Element(position));
            for (kind, state) in self.groups[*group].rule.state().iter().zip(state) {
                visitor.state_of(kind, names, state, Form::Blankable { is_optional: false });
            }
            match remainder {
                Some(remainder) => {
                    visitor.state_of("remainder", names, remainder, Form::Blankable { is_optional: true })
                }
                None => visitor.state_of("remainder", names, parameter, Form::Remainder),
            }
        }
    }
}
