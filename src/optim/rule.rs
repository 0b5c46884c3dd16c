//! What a rule is, and what all rules share.

use crate::error::{Result, ensure};
use crate::tensor::Tensor;

/// How an [`Optimizer`](super::Optimizer) moves a parameter: one of this module's rules, or a [`CustomRule`].
pub trait Rule: Arithmetic {}

impl<R: Arithmetic> Rule for R {}

/// It is public only so that it may seal [`Rule`].
pub trait Arithmetic: std::fmt::Debug + Send + Sync {
    fn check(&self) -> Result<()>;

    fn learning_rate(&self) -> f32;

    /// The names of the tensors kept for each parameter, which start as zeros.
    fn state(&self) -> &'static [&'static str];

    /// Numbers that depend only on the learning rate and on which update this is, for all parameters at once.
    fn factors(&self, rates: &Tensor, _updates: &Tensor) -> Result<Vec<Tensor>> {
        Ok(vec![rates.clone()])
    }

    fn apply(&self, update: &mut Update) -> Result<()>;
}

/// A rule of your own. It is fused, updated in place, scheduled and checkpointed as the built-in ones are.
///
/// ```
/// use wspore::optim::{CustomRule, Update};
/// use wspore::prelude::*;
///
/// /// Steps by the sign of the momentum.
/// #[derive(Debug)]
/// struct Signum(f32);
///
/// impl CustomRule for Signum {
///     fn learning_rate(&self) -> f32 {
///         self.0
///     }
///
///     fn state(&self) -> &'static [&'static str] {
///         &["momentum"]
///     }
///
///     fn update(&self, update: &mut Update) -> Result<()> {
///         update.state[0] = (&update.state[0] * 0.9 + &update.gradient)?;
///         update.value = (&update.value - update.state[0].sign() * update.learning_rate())?;
///         Ok(())
///     }
/// }
///
/// let weight = Parameter::new(tensor!(3f32, &Device::auto()?)?)?;
/// Optimizer::new(&weight, Signum(0.5))?.step(&weight.value_and_grad(|w| w.value().square())?.1)?;
/// assert_eq!(weight.value().item::<f32>()?, 2.5);
/// # Ok::<(), wspore::Error>(())
/// ```
pub trait CustomRule: std::fmt::Debug + Send + Sync {
    /// The learning rate to start with.
    fn learning_rate(&self) -> f32;

    /// The names of the tensors kept for each parameter, which have its shape and start as zeros.
    fn state(&self) -> &'static [&'static str] {
        &[]
    }

    /// Replaces the value and the state of one parameter. A compiled step records this once, so whatever changes from
    /// step to step must come from `update`.
    ///
    /// # Errors
    /// Those of its ops. The step then changes nothing.
    fn update(&self, update: &mut Update) -> Result<()>;
}

impl<R: CustomRule> Arithmetic for R {
    fn check(&self) -> Result<()> {
        let names = CustomRule::state(self);
        for (position, name) in names.iter().enumerate() {
            let is_taken = ["learning_rate", "steps", "updates", "remainder", ""].contains(name);
            let is_free = !is_taken && !name.contains('.') && !names[..position].contains(name);
            ensure!(is_free, Argument, "state cannot be named {name:?}, which is taken, empty or has a dot");
        }
        Ok(())
    }

    fn learning_rate(&self) -> f32 {
        CustomRule::learning_rate(self)
    }

    fn state(&self) -> &'static [&'static str] {
        CustomRule::state(self)
    }

    fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        Ok(vec![rates.clone(), updates.clone()])
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        self.update(update)
    }
}

/// One parameter on its way through a [`CustomRule`]. Every tensor is `f32`, whatever the parameter's dtype.
#[derive(Debug)]
pub struct Update {
    /// The parameter, for the rule to replace.
    pub value: Tensor,
    /// Its gradient.
    pub gradient: Tensor,
    /// A tensor for each name of the rule's [state](CustomRule::state), for the rule to replace.
    pub state: Vec<Tensor>,
    pub(super) factors: Vec<Tensor>,
}

impl Update {
    /// This step's learning rate, with the schedule applied, of rank 0.
    pub fn learning_rate(&self) -> &Tensor {
        &self.factors[0]
    }

    /// Which update of this parameter it is, from 1, of rank 0.
    pub fn count(&self) -> &Tensor {
        &self.factors[1]
    }

    /// The gradient with that of an L2 penalty.
    pub(super) fn decayed(&self, weight_decay: f32) -> Result<Tensor> {
        if weight_decay == 0.0 { Ok(self.gradient.clone()) } else { &self.gradient + &self.value * weight_decay }
    }

    /// Moves a running average towards `sample`.
    pub(super) fn average(&mut self, state: usize, keep: f32, sample: &Tensor) -> Result<Tensor> {
        self.state[state] = ((&self.state[state] * keep)? + sample * (1.0 - as_written(keep)))?;
        Ok(self.state[state].clone())
    }

    /// Adds `sample` to a decaying sum.
    pub(super) fn momentum(&mut self, state: usize, keep: f32, sample: &Tensor) -> Result<Tensor> {
        self.state[state] = (&self.state[state] * keep + sample)?;
        Ok(self.state[state].clone())
    }

    pub(super) fn descend(&mut self, direction: Tensor) -> Result<()> {
        self.value = (&self.value - direction * &self.factors[0])?;
        Ok(())
    }
}

/// The decimal that the user wrote. `1 - 0.999f32` is off by a part in 80,000, and `1 - 0.999` is not.
pub(super) fn as_written(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

pub(super) fn check_settings(fractions: &[(&str, f32)], amounts: &[(&str, f32)]) -> Result<()> {
    for (name, value) in fractions {
        ensure!((0.0..1.0).contains(value), Argument, "{name} must be at least 0 and below 1, and is {value}");
    }
    for (name, value) in amounts {
        ensure!(
            (0.0..f32::INFINITY).contains(value),
            Argument,
            "{name} must be finite and not negative, and is {value}"
        );
    }
    Ok(())
}

/// Builder methods that each set the field of their name.
macro_rules! settings {
    ($($(#[$doc:meta])* $($path:ident).+ => $name:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($path).+ = $name;
            self
        }
    )*};
}

pub(super) use settings;
