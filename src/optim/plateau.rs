//! The schedule that follows a loss instead of the step count.

use super::Optimizer;
use super::rule::settings;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::State;
use crate::ops::IntoOperand;
use crate::tensor::{Parameter, Tensor};

/// Lowers an optimizer's rates when a loss has stopped falling: PyTorch's `ReduceLROnPlateau`. It is a
/// [`Module`](crate::nn::Module), for checkpoints, and a [callback](crate::train::ReduceOnPlateau) can drive it.
///
/// ```
/// use wspore::optim::{Plateau, Sgd};
/// use wspore::prelude::*;
///
/// let device = Device::auto()?;
/// let optimizer = Optimizer::new(&Parameter::new(tensor!(1f32, &device)?)?, Sgd::new(1.0))?;
/// let plateau = Plateau::new(0.5, 1, &device)?;
/// [3.0, 2.0, 2.1, 2.2].into_iter().try_for_each(|loss| plateau.step(&optimizer, loss))?;
/// assert_eq!(optimizer.learning_rate()?.item::<f32>()?, 0.5);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "ReduceLROnPlateau")]
#[must_use]
pub struct Plateau {
    best: State,
    bad_steps: State,
    cooling: State,
    factor: f32,
    patience: u16,
    threshold: f32,
    cooldown: u16,
    least_rate: f32,
}

crate::module!(Plateau { best, bad_steps, cooling, factor: _, patience: _, threshold: _, cooldown: _, least_rate: _ });

impl Plateau {
    /// Multiplies the rates by `factor` once more than `patience` steps in a row have not improved on the best.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `factor` is at least 0 and below 1.
    pub fn new(factor: f32, patience: u16, device: &Device) -> Result<Self> {
        named("Plateau", || {
            ensure!(
                (0.0..1.0).contains(&factor),
                Argument,
                "the factor must be at least 0 and below 1, and is {factor}"
            );
            let count = || State::new(Tensor::full([], 0, device)?);
            let (best, bad_steps, cooling) =
                (State::new(Tensor::full([], f32::INFINITY, device)?)?, count()?, count()?);
            Ok(Self { best, bad_steps, cooling, factor, patience, threshold: 1e-4, cooldown: 0, least_rate: 0.0 })
        })
    }

    settings! {
        /// The fraction of the best loss by which another must be lower to improve on it: `1e-4` by default.
        threshold => threshold: f32;
        /// How many steps after a reduction do not count.
        cooldown => cooldown: u16;
        /// The rate that it goes no lower than.
        least_rate => least_rate: f32;
    }

    /// Takes the latest loss, a number or a tensor of rank 0. For a score that should rise, give its negative.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if `loss` has an axis, and [`Argument`](crate::ErrorKind::Argument) if a
    /// setting is out of range.
    pub fn step(&self, optimizer: &Optimizer, loss: impl IntoOperand) -> Result<()> {
        named("Plateau", || {
            super::rule::check_settings(&[("threshold", self.threshold)], &[("least_rate", self.least_rate)])?;
            let (best, cooling) = (self.best.value(), self.cooling.value());
            let loss = loss.beside(&best, "Plateau")?.cast(DType::F32)?;
            ensure!(loss.rank() == 0, Shape, "the loss must have rank 0, and is {}", loss.ty());
            let bar = (&best * best.lt(0.0)?.select(1.0 + self.threshold, 1.0 - self.threshold))?;
            let is_better = loss.lt(bar)?;
            let bad_steps = is_better.logical_or(cooling.gt(0))?.select(0, self.bad_steps.value() + 1)?;
            let is_due = bad_steps.gt(self.patience)?;
            let mut changes: Vec<(&Parameter, _)> = vec![
                (&self.best, is_better.select(loss, best)?),
                (&self.bad_steps, is_due.select(0, bad_steps)?),
                (&self.cooling, is_due.select(self.cooldown, (cooling - 1)?.maximum(0))?),
            ];
            for rate in optimizer.rates() {
                let lowered = (rate.value() * self.factor)?.maximum(self.least_rate)?.minimum(rate)?;
                changes.push((rate, is_due.select(lowered, rate)?));
            }
            Parameter::assign_all(&changes)
        })
    }
}
