//! What all optimizers share: state for each parameter, the step count and the learning rate.

use rustc_hash::FxHashMap;

use super::rules::Update;
use super::{Rule, Schedule};
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::graph::in_place;
use crate::nn::{Gradients, Module, State, Visitor};
use crate::tensor::{Parameter, Tensor};

/// Updates a module's parameters by a [`Rule`]. It is a [`Module`] itself, so that checkpoints can hold its state.
///
/// It keeps `f32` state for every float parameter of the module, frozen or not, so that one can be thawed later. To
/// save that memory, give it only the part that trains.
#[derive(Debug)]
pub struct Optimizer {
    rule: Box<dyn Rule>,
    schedule: Schedule,
    learning_rate: State,
    steps: State,
    /// How often each parameter has been updated. One tensor, so that all are counted in one dispatch.
    updates: State,
    trained: Vec<Trained>,
    positions: FxHashMap<u64, usize>,
}

#[derive(Debug)]
struct Trained {
    name: String,
    parameter: Parameter,
    state: Vec<State>,
}

impl Optimizer {
    /// An optimizer for the parameters of `module`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none, or a setting of `rule` is out of range.
    pub fn new(module: &(impl Module + ?Sized), rule: impl Rule + 'static) -> Result<Self> {
        named("Optimizer", || {
            rule.check()?;
            let mut trained = Vec::new();
            for (name, parameter) in
                module.named_parameters().into_iter().filter(|(_, parameter)| parameter.dtype().is_float())
            {
                let zeros = |_| State::new(Tensor::zeros(parameter.shape(), DType::F32, parameter.device())?);
                trained.push(Trained {
                    state: rule.state().iter().map(zeros).collect::<Result<_>>()?,
                    name,
                    parameter,
                });
            }
            let first = trained.first().ok_or_else(|| error!(Argument, "the module has no float parameters"))?;
            let device = first.parameter.device();
            let optimizer = Self {
                learning_rate: State::new(Tensor::full([], checked_rate(rule.learning_rate())?, device)?)?,
                steps: State::new(Tensor::full([], 0, device)?)?,
                updates: State::new(Tensor::full([trained.len()], 0, device)?)?,
                positions: trained
                    .iter()
                    .enumerate()
                    .map(|(position, trained)| (trained.parameter.id(), position))
                    .collect(),
                rule: Box::new(rule),
                schedule: Schedule::constant(),
                trained,
            };
            // The walk names the state, for saved graphs.
            optimizer.named_state();
            Ok(optimizer)
        })
    }

    /// Scales the learning rate by `schedule`, step by step.
    #[must_use]
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Updates each of its parameters that has a gradient, and ignores other gradients. If it fails, nothing changes.
    /// Memory that nothing else holds is updated in place.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if no gradient is for one of its parameters, or one has two, and
    /// [`Shape`](crate::ErrorKind::Shape) if a gradient does not have its parameter's shape.
    pub fn step(&self, gradients: &Gradients) -> Result<()> {
        named("step", || {
            let mut given = vec![None; self.trained.len()];
            for (parameter, gradient) in gradients.iter() {
                ensure!(
                    gradient.shape() == parameter.shape(),
                    Shape,
                    "the gradient of {parameter:?} is {}",
                    gradient.ty()
                );
                let earlier =
                    self.positions.get(&parameter.id()).and_then(|&position| given[position].replace(gradient));
                ensure!(earlier.is_none(), Argument, "{parameter:?} has two gradients");
            }
            ensure!(given.iter().any(Option::is_some), Argument, "no gradient is for a parameter of this optimizer");

            in_place(self.steps.device(), || self.update(&given))
        })
    }

    /// `given` has the gradient of each trained parameter, if there is one.
    fn update(&self, given: &[Option<&Tensor>]) -> Result<()> {
        let counted: Vec<_> = given.iter().map(|gradient| i32::from(gradient.is_some())).collect();
        let updates = (self.updates.value() + Tensor::new([counted.len()], counted, self.updates.device()))?;
        let factors =
            self.rule.factors(&self.learning_rate()?.broadcast_to(updates.shape())?, &updates.cast(DType::F32)?)?;
        let mut changes = vec![(&*self.steps, (self.steps.value() + 1)?), (&*self.updates, updates)];
        for (position, (Trained { parameter, state, .. }, gradient)) in self.trained.iter().zip(given).enumerate() {
            let Some(gradient) = gradient else { continue };
            let mut update = Update {
                value: parameter.value().cast(DType::F32)?,
                gradient: gradient.cast(DType::F32)?,
                state: state.iter().map(|state| state.value()).collect(),
                factors: factors.iter().map(|all| all.at(position as isize, 0)).collect::<Result<_>>()?,
            };
            self.rule.apply(&mut update)?;
            changes.push((parameter, update.value.cast(parameter.dtype())?));
            changes.extend(state.iter().map(|state| &**state).zip(update.state));
        }
        Parameter::assign_all(&changes)
    }

    /// The learning rate of the next step, with the schedule applied, as an `f32` of rank 0.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a setting of the schedule is out of range.
    pub fn learning_rate(&self) -> Result<Tensor> {
        named("schedule", || self.schedule.apply(&self.learning_rate.value(), &self.steps.value()))
    }

    /// Changes the learning rate that the schedule scales. A compiled step follows, without recording again.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if it is negative or not finite.
    pub fn set_learning_rate(&self, rate: f32) -> Result<()> {
        named("set_learning_rate", || {
            self.learning_rate.assign(&Tensor::full([], checked_rate(rate)?, self.steps.device())?)
        })
    }

    /// How many steps it has taken, as an `i32` of rank 0.
    pub fn steps(&self) -> Tensor {
        self.steps.value()
    }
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
        visitor.field("learning_rate", &self.learning_rate);
        visitor.field("steps", &self.steps);
        visitor.field("updates", &self.updates);
        for Trained { name, state, .. } in &self.trained {
            self.rule
                .state()
                .iter()
                .zip(state)
                .for_each(|(kind, state)| visitor.field(&format!("{kind}.{name}"), state));
        }
    }
}
