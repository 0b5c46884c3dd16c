//! Dynamic loss scaling.

use super::Optimizer;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::{Gradients, Module, State};
use crate::tensor::{Parameter, Tensor};

/// A run of bad batches must not take the scale to zero, from which it could never grow.
const LEAST_SCALE: f32 = 1.0 / 65536.0;

/// Keeps small `f16` gradients from rounding to zero, by scaling the loss up and the gradients down: PyTorch's
/// `GradScaler`. A step whose gradients overflow is skipped and halves the scale, and a run of good ones doubles it. All
/// that is decided on the device, so the step compiles. It is a [`Module`], for checkpoints.
///
/// ```
/// use wspore::optim::{LossScaler, Sgd};
/// use wspore::prelude::*;
///
/// let device = Device::auto()?;
/// let net = nn::Linear::new(4, 1, &Generator::new(0, &device)?)?;
/// let (optimizer, scaler) = (Optimizer::new(&net, Sgd::new(0.1))?, LossScaler::new(&device)?);
/// let x = Tensor::full([8, 4], 1f32, &device)?;
/// let (_loss, gradients) = scaler.value_and_grad(&net, |net| autocast(DType::F16, || net.construct(&x)?.sum(..)))?;
/// scaler.step(&optimizer, &gradients)?;
/// assert_eq!((optimizer.steps().item::<i32>()?, scaler.scale().item::<f32>()?), (0, 32768.0));
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias("GradScaler", "DynamicLossScaleManager"))]
pub struct LossScaler {
    scale: State,
    /// Since the scale last changed.
    good_steps: State,
    growth_interval: u16,
}

crate::module!(LossScaler { scale, good_steps, growth_interval: _ });

impl LossScaler {
    /// A scaler that starts at 65,536 and doubles after 2,000 good steps.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn new(device: &Device) -> Result<Self> {
        Self::starting_at(65536.0, 2000, device)
    }

    /// A scaler that starts at `scale` and doubles after `growth_interval` good steps.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless both are positive and finite.
    pub fn starting_at(scale: f32, growth_interval: u16, device: &Device) -> Result<Self> {
        named("LossScaler", || {
            ensure!(
                scale > 0.0 && scale.is_finite(),
                Argument,
                "the scale must be positive and finite, and is {scale}"
            );
            ensure!(growth_interval > 0, Argument, "the growth interval must be at least one step");
            let (scale, good_steps) = (Tensor::full([], scale, device)?, Tensor::full([], 0, device)?);
            Ok(Self { scale: State::new(scale)?, good_steps: State::new(good_steps)?, growth_interval })
        })
    }

    /// The scale of the next step, as an `f32` of rank 0.
    pub fn scale(&self) -> Tensor {
        self.scale.value()
    }

    /// As [`Module::value_and_grad`]. Neither the loss nor the gradients, which are `f32`, are left scaled, so they can
    /// be accumulated and clipped by norm as they are.
    ///
    /// # Errors
    /// As [`Module::value_and_grad`].
    pub fn value_and_grad<M: Module>(
        &self,
        module: &M,
        f: impl FnOnce(&M) -> Result<Tensor>,
    ) -> Result<(Tensor, Gradients)> {
        let scale = self.scale();
        let ((_, loss), gradients) = module.value_and_grad_with_aux(|module| {
            let loss = f(module)?;
            let scaled = if loss.dtype().is_float() { (loss.cast(DType::F32)? * &scale)? } else { loss.clone() };
            Ok((scaled, loss))
        })?;
        Ok((loss, gradients.map(|gradient| gradient.cast(DType::F32)? / &scale)?))
    }

    /// Steps `optimizer` if every gradient is finite, and adjusts the scale. Otherwise no weight, state or step count
    /// changes.
    ///
    /// # Errors
    /// As [`Optimizer::step`].
    pub fn step(&self, optimizer: &Optimizer, gradients: &Gradients) -> Result<()> {
        self.step_if(optimizer, gradients, None).map(drop)
    }

    /// As [`step`](Self::step), but the optimizer steps only if `condition` holds too. It gives whether it did.
    pub(crate) fn step_if(
        &self,
        optimizer: &Optimizer,
        gradients: &Gradients,
        condition: Option<&Tensor>,
    ) -> Result<Tensor> {
        named("step", || {
            let is_finite = Tensor::all_finite(gradients.iter().map(|(_, gradient)| gradient), self.scale.device())?;
            let (scale, good_steps) = (self.scale(), is_finite.select(self.good_steps.value() + 1, 0)?);
            let (is_due, doubled) = (good_steps.ge(self.growth_interval)?, (&scale * 2.0)?);
            let grown = is_due.logical_and(doubled.is_inf()?.logical_not())?.select(doubled, &scale)?;
            let scale = is_finite.select(grown, (scale * 0.5)?.maximum(LEAST_SCALE))?;
            let changes: [(&Parameter, _); 2] =
                [(&self.scale, scale), (&self.good_steps, is_due.select(0, good_steps)?)];
            let condition = condition.map_or(Ok(is_finite.clone()), |condition| is_finite.logical_and(condition))?;
            optimizer.step_if(gradients, Some(&condition))?;
            Parameter::assign_all(&changes).map(|()| condition)
        })
    }
}
