//! Gradient accumulation.

use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::nn::{Gradients, Module, State, Visitor};
use crate::tensor::{Parameter, Tensor};

/// Averages the gradients of several small batches, to step once as on a large one. Its sums are `f32` on the device,
/// so both [`add`](Self::add) and [`take`](Self::take) may be inside compiled functions.
#[derive(Debug)]
pub struct Accumulator {
    sums: Vec<(String, Parameter, State)>,
    count: State,
}

impl Accumulator {
    /// An empty accumulator for the parameters of `module`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none.
    pub fn new(module: &(impl Module + ?Sized)) -> Result<Self> {
        named("Accumulator", || {
            let sum = |(name, parameter): (String, Parameter)| {
                let zeros = Tensor::zeros(parameter.shape(), DType::F32, parameter.device())?;
                Ok((name, parameter, State::new(zeros)?))
            };
            let floats = module.named_parameters().into_iter().filter(|(_, parameter)| parameter.dtype().is_float());
            let sums = floats.map(sum).collect::<Result<Vec<_>>>()?;
            let (_, first, _) = sums.first().ok_or_else(|| error!(Argument, "the module has no float parameters"))?;
            Ok(Self { count: State::new(Tensor::full([], 0f32, first.device())?)?, sums })
        })
    }

    /// Adds one batch's gradients. If it fails, nothing changes.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a trainable parameter has no gradient, and
    /// [`Shape`](crate::ErrorKind::Shape) if a gradient does not have its parameter's shape.
    pub fn add(&self, gradients: &Gradients) -> Result<()> {
        named("Accumulator", || {
            let mut changes = vec![(&*self.count, (self.count.value() + 1.0)?)];
            for (_, parameter, sum) in self.trainable() {
                let gradient =
                    gradients.get(parameter).ok_or_else(|| error!(Argument, "{parameter:?} has no gradient"))?;
                ensure!(
                    gradient.shape() == parameter.shape(),
                    Shape,
                    "the gradient of {parameter:?} is {}",
                    gradient.ty()
                );
                changes.push((sum, (sum.value() + gradient.cast(DType::F32))?));
            }
            Parameter::assign_all(&changes)
        })
    }

    /// The mean of what was added since the last call, or zeros, for each trainable parameter. It starts over.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn take(&self) -> Result<Gradients> {
        named("Accumulator", || {
            let count = self.count.value().maximum(1.0)?;
            let mean = |(_, parameter, sum): &(_, Parameter, State)| {
                Ok((parameter.clone(), (sum.value() / &count)?.cast(parameter.dtype())?))
            };
            let means = self.trainable().map(mean).collect::<Result<_>>()?;
            for state in self.sums.iter().map(|(.., sum)| sum).chain([&self.count]) {
                state.assign(&Tensor::zeros(state.shape(), DType::F32, state.device())?)?;
            }
            Ok(means)
        })
    }

    fn trainable(&self) -> impl Iterator<Item = &(String, Parameter, State)> {
        self.sums.iter().filter(|(_, parameter, _)| parameter.is_trainable())
    }
}

impl Module for Accumulator {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.field("count", &self.count);
        self.sums.iter().for_each(|(name, _, sum)| visitor.field(&format!("sum.{name}"), sum));
    }
}
