//! Gradient accumulation.

use rustc_hash::FxHashMap;

use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::nn::{Form, Gradients, Module, State, Visitor, float_parameters};
use crate::ops::IntoOperand;
use crate::tensor::{Parameter, Switch, Tensor};

/// Averages the gradients of several small batches, to step once as on a large one. Its sums are `f32` on the device,
/// so both [`add`](Self::add) and [`take`](Self::take) may be inside compiled functions. A frozen parameter has none.
#[derive(Debug)]
pub struct Accumulator {
    sums: Vec<GradientSum>,
    count: State,
}

#[derive(Debug)]
struct GradientSum {
    names: Vec<String>,
    parameter: Parameter,
    sum: State,
    /// A switch, so that a compiled `take` finds out that a frozen parameter has a sum to clear.
    was_added_to: Switch,
}

impl Accumulator {
    /// An empty accumulator for the parameters of `module`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none.
    pub fn new(module: &(impl Module + ?Sized)) -> Result<Self> {
        named("Accumulator", || {
            let sum = |(names, parameter): (_, Parameter)| {
                let sum = State::blank(parameter.shape(), parameter.device());
                GradientSum { names, parameter, sum, was_added_to: Switch::new(false) }
            };
            let sums: Vec<_> = float_parameters(module).into_iter().map(sum).collect();
            let first = sums.first().ok_or_else(|| error!(Argument, "the module has no float parameters"))?;
            Ok(Self { count: State::new(Tensor::full([], 0f32, first.parameter.device())?)?, sums })
        })
    }

    /// Adds one batch's gradients. If it fails, nothing changes.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a trainable parameter has no gradient, and
    /// [`Shape`](crate::ErrorKind::Shape) if a gradient does not have its parameter's shape.
    pub fn add(&self, gradients: &Gradients) -> Result<()> {
        self.add_scaled(gradients, None)
    }

    /// As [`add`](Self::add), for a batch that counts `weight` times. Where the loss is a mean, give how many terms it
    /// has: the samples, or the [labels that are not ignored](crate::nn::loss::CrossEntropyOptions::count). `weight` is
    /// a number or a tensor of rank 0, and in a compiled function a number is frozen.
    ///
    /// # Errors
    /// As [`add`](Self::add), and [`Shape`](crate::ErrorKind::Shape) if `weight` has an axis. A negative weight makes
    /// the mean NaN.
    pub fn add_weighted(&self, gradients: &Gradients, weight: impl IntoOperand) -> Result<()> {
        let weight = named("Accumulator", || {
            let weight = weight.beside(&self.count.value(), "Accumulator")?.cast(DType::F32)?;
            ensure!(weight.rank() == 0, Shape, "the weight of a batch must have rank 0, and is {}", weight.ty());
            weight.lt(0.0)?.select(f32::NAN, &weight)
        })?;
        self.add_scaled(gradients, Some(&weight))
    }

    fn add_scaled(&self, gradients: &Gradients, weight: Option<&Tensor>) -> Result<()> {
        named("Accumulator", || {
            let by_id: FxHashMap<_, _> = gradients.iter().map(|(parameter, found)| (parameter.id(), found)).collect();
            let count = weight.map_or_else(|| self.count.value() + 1.0, |weight| self.count.value() + weight)?;
            let mut changes = vec![(&*self.count, count)];
            for GradientSum { parameter, sum, was_added_to, .. } in self.trainable() {
                was_added_to.set(true);
                let gradient =
                    by_id.get(&parameter.id()).ok_or_else(|| error!(Argument, "{parameter:?} has no gradient"))?;
                ensure!(
                    gradient.shape() == parameter.shape(),
                    Shape,
                    "the gradient of {parameter:?} is {}",
                    gradient.ty()
                );
                let gradient = gradient.cast(DType::F32)?;
                // A mean over nothing is NaN, and must add nothing.
                let weighted = |weight: &Tensor| weight.eq(0.0)?.select(0.0, &gradient * weight);
                changes.push((sum, (sum.value() + weight.map_or(Ok(gradient.clone()), weighted))?));
            }
            Parameter::assign_all(&changes)
        })
    }

    /// The mean of what was added since the last call, or zeros, for each trainable parameter. It starts over.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn take(&self) -> Result<Gradients> {
        self.take_as(Parameter::dtype)
    }

    /// The total weight of what was added since the last [`take`](Self::take), as an `f32` of rank 0.
    pub fn weight(&self) -> Tensor {
        self.count.value()
    }

    /// As [`take`](Self::take), with the `dtype` of each gradient.
    pub(crate) fn take_as(&self, dtype: impl Fn(&Parameter) -> DType) -> Result<Gradients> {
        named("Accumulator", || {
            let count = self.weight().eq(0.0)?.select(1.0, self.weight())?;
            let mean = |GradientSum { parameter, sum, .. }: &GradientSum| {
                Ok((parameter.clone(), (sum.value() / &count)?.cast(dtype(parameter))?))
            };
            let means = self.trainable().map(mean).collect::<Result<_>>()?;
            let written = self
                .sums
                .iter()
                .filter(|one| one.parameter.is_trainable() || one.was_added_to.get() || !one.sum.is_blank());
            for state in written.map(|one| &one.sum).chain([&self.count]) {
                state.assign(&Tensor::zeros(state.shape(), DType::F32, state.device())?)?;
            }
            Ok(means)
        })
    }

    fn trainable(&self) -> impl Iterator<Item = &GradientSum> {
        self.sums.iter().filter(|one| one.parameter.is_trainable())
    }
}

impl Module for Accumulator {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.field("count", &self.count);
        for GradientSum { names, sum, .. } in &self.sums {
            visitor.state_of("sum", names, sum, Form::Blankable { is_optional: false });
        }
    }
}
