//! Learning rates that follow the step count.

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
                let angle = (since()?.minimum(steps)?.cast(DType::F32)? * (std::f64::consts::PI / f64::from(steps)))?;
                (rate * (((angle.cos()? + 1.0)? * ((1.0 - floor) / 2.0))? + floor))?
            }
        };
        if self.warm_up == 0 {
            return Ok(decayed);
        }
        decayed * ((taken + 1)?.cast(DType::F32)? / self.warm_up)?.minimum(1.0)
    }
}
