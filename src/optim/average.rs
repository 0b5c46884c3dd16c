//! Running averages of a model's weights.

use super::optimizer::only_if;
use super::rule::as_written;
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::graph::in_place;
use crate::nn::{Form, Module, State, Visitor, float_parameters};
use crate::tensor::{Parameter, Tensor};

/// An `f32` average of a module's weights over its steps, which often predicts better than the last ones: PyTorch's
/// `AveragedModel`. It covers the parameters that are trainable when it is made. It is a [`Module`], for checkpoints.
///
/// ```
/// use wspore::optim::WeightAverage;
/// use wspore::prelude::*;
///
/// let weight = Parameter::new(tensor!(1f32, &Device::auto()?)?)?;
/// let average = WeightAverage::uniform(&weight)?;
/// average.update()?;
/// weight.assign(&(weight.value() + 2.0)?)?;
/// average.update()?;
/// assert_eq!(average.during(|| weight.value().item::<f32>())?, 2.0);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias("ema", "swa"))]
pub struct WeightAverage {
    averages: Vec<(Vec<String>, Parameter, State)>,
    count: State,
    decay: Option<f32>,
}

impl WeightAverage {
    /// An exponential moving average, of which each update keeps the fraction `decay`, such as 0.999.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `decay` is from 0 to 1 and some float parameter is trainable.
    pub fn exponential(module: &(impl Module + ?Sized), decay: f32) -> Result<Self> {
        Self::new(module, Some(decay))
    }

    /// The plain mean over all updates: stochastic weight averaging.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless some float parameter is trainable.
    pub fn uniform(module: &(impl Module + ?Sized)) -> Result<Self> {
        Self::new(module, None)
    }

    fn new(module: &(impl Module + ?Sized), decay: Option<f32>) -> Result<Self> {
        named("WeightAverage", || {
            let kept = decay.unwrap_or_default();
            ensure!((0.0..=1.0).contains(&kept), Argument, "the decay must be from 0 to 1, and is {kept}");
            let trainable = float_parameters(module).into_iter().filter(|(_, parameter)| parameter.is_trainable());
            let averages = trainable.map(|(names, one)| (names, one.clone(), State::blank(one.shape(), one.device())));
            let averages: Vec<_> = averages.collect();
            let (_, first, _) = averages.first().ok_or_else(|| error!(Argument, "no float parameter is trainable"))?;
            Ok(Self { count: State::new(Tensor::full([], 0, first.device())?)?, averages, decay })
        })
    }

    /// Takes in the weights as they are now, after an optimizer's step. The first call copies them.
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if there is no room for the averages.
    pub fn update(&self) -> Result<()> {
        self.update_if(None)
    }

    pub(crate) fn update_if(&self, condition: Option<&Tensor>) -> Result<()> {
        let update = || {
            let count = (self.count.value() + 1)?;
            let share = match self.decay {
                Some(decay) => count.eq(1)?.select(1f32, (1.0 - as_written(decay)) as f32)?,
                None => count.cast(DType::F32)?.reciprocal()?,
            };
            let mut changes = vec![(&*self.count, count)];
            for (_, parameter, average) in &self.averages {
                let distance = parameter.value().cast(DType::F32)?.gap(&average.value())?;
                changes.push((average, (average.value() + distance * &share)?));
            }
            only_if(condition, &mut changes)?;
            Parameter::assign_all(&changes)
        };
        named("WeightAverage", || in_place(self.count.device(), update))
    }

    /// Gives the module the averages as its weights. Before the first update it keeps its own.
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory), after which the module is as it was.
    pub fn apply(&self) -> Result<()> {
        named("WeightAverage", || {
            let has_begun = self.count.value().gt(0)?;
            let changes = self.averages.iter().map(|(_, parameter, average)| {
                Ok((parameter, has_begun.select(average.value().cast(parameter.dtype()), parameter)?))
            });
            Parameter::assign_all(&changes.collect::<Result<Vec<_>>>()?)
        })
    }

    /// Runs `body`, such as an evaluation or a save, on the averages. Then the module gets its own weights back.
    ///
    /// # Errors
    /// Those of `body` and of [`apply`](Self::apply).
    pub fn during<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let own: Vec<_> = self.averages.iter().map(|(_, parameter, _)| (parameter, parameter.value())).collect();
        let value = self.apply().and_then(|()| body());
        Parameter::assign_all(&own).and(value)
    }
}

impl Module for WeightAverage {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.field("count", &self.count);
        for (names, _, average) in &self.averages {
            visitor.state_of("average", names, average, Form::Blankable { is_optional: false });
        }
    }
}
