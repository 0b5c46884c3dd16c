//! Learning rates that follow the step count.

use super::rule::as_written;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::tensor::Tensor;

/// A factor on the learning rate, computed on the device from the number of steps taken.
///
/// ```
/// use wspore::optim::Schedule;
/// let schedule = Schedule::cosine(900, 0.1).after_warm_up(100);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Schedule {
    warm_up: u32,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    None,
    Step { every: u32, factor: f32 },
    Cosine { steps: u32, floor: f32 },
    Polynomial { steps: u32, power: f32, floor: f32 },
    OneCycle { steps: u32, rise: f32 },
}

impl Schedule {
    /// The rate stays as it is.
    pub fn constant() -> Self {
        Self { warm_up: 0, decay: Decay::None }
    }

    /// The rate is multiplied by `factor` after `every` steps, again and again: PyTorch's `StepLR`.
    pub fn step(every: u32, factor: f32) -> Self {
        Self { warm_up: 0, decay: Decay::Step { every, factor } }
    }

    /// The rate falls along half a cosine over `steps` steps, to the fraction `floor` of itself, and stays there.
    pub fn cosine(steps: u32, floor: f32) -> Self {
        Self { warm_up: 0, decay: Decay::Cosine { steps, floor } }
    }

    /// The rate falls as `(1 - step / steps)^power`, to the fraction `floor` of itself, and stays there. A power of 1
    /// is a straight line.
    pub fn polynomial(steps: u32, power: f32, floor: f32) -> Self {
        Self { warm_up: 0, decay: Decay::Polynomial { steps, power, floor } }
    }

    /// The rate rises from a 25th of itself to all of it over the fraction `rise` of `steps`, such as 0.3, and then
    /// falls to a 10,000th of where it began, each along half a cosine: PyTorch's `OneCycleLR` without
    /// `cycle_momentum`.
    pub fn one_cycle(steps: u32, rise: f32) -> Self {
        Self { warm_up: 0, decay: Decay::OneCycle { steps, rise } }
    }

    /// First the rate rises evenly for `steps` steps, from `1 / steps` of itself. The rest of the schedule follows.
    pub fn after_warm_up(self, steps: u32) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate after `taken` steps.
    pub(super) fn apply(&self, rate: &Tensor, taken: &Tensor) -> Result<Tensor> {
        let since = || (taken - self.warm_up)?.maximum(0);
        let decayed = match self.decay {
            Decay::None => rate.clone(),
            Decay::Step { every, factor } => {
                ensure!(every > 0 && factor > 0.0, Argument, "needs positive settings, not step({every}, {factor})");
                (rate * ((since()? / every)?.cast(DType::F32)? * factor.ln())?.exp())?
            }
            Decay::Cosine { steps, floor } => {
                ensure!(
                    steps > 0 && floor >= 0.0,
                    Argument,
                    "needs some steps and no negative floor, not cosine({steps}, {floor})"
                );
                (rate * half_cosine(&since()?.minimum(steps)?.cast(DType::F32)?, steps.into(), [1.0, floor]))?
            }
            Decay::Polynomial { steps, power, floor } => {
                let is_valid = steps > 0 && [power, floor].iter().all(|x| (0.0..f32::INFINITY).contains(x));
                ensure!(
                    is_valid,
                    Argument,
                    "needs some steps and nothing negative, not polynomial({steps}, {power}, {floor})"
                );
                let left = ((since()?.minimum(steps)? - steps)?.neg()?.cast(DType::F32)? / steps)?;
                (rate * ((left.pow(power)? * (1.0 - floor))? + floor))?
            }
            Decay::OneCycle { steps, rise } => {
                let is_valid = steps > 0 && (0.0..=1.0).contains(&rise);
                ensure!(is_valid, Argument, "needs some steps and a rise from 0 to 1, not one_cycle({steps}, {rise})");
                let (start, peak, last) = (1.0 / 25.0, as_written(rise) * f64::from(steps) - 1.0, steps - 1);
                let step = since()?.minimum(last)?.cast(DType::F32)?;
                let rising = half_cosine(&step, peak, [start, 1.0])?;
                let falling = half_cosine(&(&step - peak)?, f64::from(last) - peak, [1.0, start / 1e4])?;
                (rate * step.lt(peak)?.select(rising, falling))?
            }
        };
        if self.warm_up == 0 {
            return Ok(decayed);
        }
        decayed * ((taken + 1)?.cast(DType::F32)? / self.warm_up)?.minimum(1.0)
    }
}

/// Goes from `from` to `to` as `step` goes from zero to `length`.
fn half_cosine(step: &Tensor, length: f64, [from, to]: [f32; 2]) -> Result<Tensor> {
    let angle = (step * if length > 0.0 { std::f64::consts::PI / length } else { 0.0 })?;
    ((angle.cos()? + 1.0)? * ((from - to) / 2.0))? + to
}
