//! Adam and its variants.

use crate::error::Result;
use crate::optim::rule::{Arithmetic, Update, as_written, check_settings, settings};
use crate::tensor::Tensor;

const MOMENTS: &[&str] = &["exp_avg", "exp_avg_sq"];

/// Adam.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Adam {
    rate: f32,
    betas: (f32, f32),
    eps: f32,
    weight_decay: f32,
}

impl Adam {
    /// Adam at this learning rate, with betas of `(0.9, 0.999)`, an `eps` of `1e-8` and no weight decay.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.0 }
    }

    settings! {
        /// How much is kept of the running averages of the gradient and of its square.
        betas => betas: (f32, f32);
        /// What is added to the denominator.
        eps => eps: f32;
        /// Adds this multiple of each parameter to its gradient. [`AdamW`] decays the parameter itself.
        weight_decay => weight_decay: f32;
    }

    /// The bias corrections of the mean and of the root mean square.
    fn corrections(&self, updates: &Tensor) -> Result<[Tensor; 2]> {
        // 1 - beta^updates, which would lose most of its digits early on if it were written so.
        let correction = |beta: f32| (updates * as_written(beta).ln().max(-100.0))?.expm1()?.neg();
        Ok([correction(self.betas.0)?, correction(self.betas.1)?.sqrt()?])
    }

    /// The step's direction, but for the mean's bias correction.
    fn direction(&self, gradient: &Tensor, update: &mut Update) -> Result<Tensor> {
        let mean = update.average(0, self.betas.0, gradient)?;
        let spread = update.average(1, self.betas.1, &gradient.square()?)?.sqrt()?;
        mean / ((spread / &update.factors[1])? + self.eps)
    }
}

impl Arithmetic for Adam {
    fn check(&self) -> Result<()> {
        check_settings(
            &[("beta1", self.betas.0), ("beta2", self.betas.1)],
            &[("eps", self.eps), ("weight_decay", self.weight_decay)],
        )
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        let [first, second] = self.corrections(updates)?;
        Ok(vec![(rates / first)?, second, rates.clone()])
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let direction = self.direction(&update.decayed(self.weight_decay)?, update)?;
        update.descend(direction)
    }
}

/// A rule with Adam's settings and its own arithmetic.
macro_rules! variant {
    ($(#[$doc:meta])* $type:ident, $decay:literal, $state:expr, $factors:expr, $apply:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[must_use]
        pub struct $type {
            adam: Adam,
        }

        impl $type {
            settings! {
                /// How much is kept of the running averages of the gradient and of its size.
                adam.betas => betas: (f32, f32);
                /// What is added to the denominator.
                adam.eps => eps: f32;
                #[doc = $decay]
                adam.weight_decay => weight_decay: f32;
            }
        }

        impl Arithmetic for $type {
            fn check(&self) -> Result<()> {
                self.adam.check()
            }

            fn learning_rate(&self) -> f32 {
                self.adam.rate
            }

            fn state(&self) -> &'static [&'static str] {
                $state
            }

            fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
                $factors(&self.adam, rates, updates)
            }

            fn apply(&self, update: &mut Update) -> Result<()> {
                $apply(&self.adam, update)
            }
        }
    };
}

variant! {
    /// Adam with decoupled weight decay.
    AdamW, "Shrinks each parameter by this times the learning rate, at each step.", MOMENTS, Adam::factors, Self::step
}

impl AdamW {
    /// As [`Adam::new`], with a weight decay of `0.01`.
    pub fn new(learning_rate: f32) -> Self {
        Self { adam: Adam::new(learning_rate).weight_decay(0.01) }
    }

    fn step(adam: &Adam, update: &mut Update) -> Result<()> {
        update.value = (&update.value - (&update.value * adam.weight_decay)? * &update.factors[2])?;
        let direction = adam.direction(&update.gradient.clone(), update)?;
        update.descend(direction)
    }
}

variant! {
    /// Adam with the infinity norm: it divides by a decaying maximum of the gradient's magnitude.
    Adamax, "Adds this multiple of each parameter to its gradient.", &["exp_avg", "exp_inf"], Adam::factors, Self::step
}

impl Adamax {
    /// With the defaults of [`Adam::new`].
    pub fn new(learning_rate: f32) -> Self {
        Self { adam: Adam::new(learning_rate) }
    }

    fn step(adam: &Adam, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(adam.weight_decay)?;
        let mean = update.average(0, adam.betas.0, &gradient)?;
        update.state[1] = (&update.state[1] * adam.betas.1)?.maximum(gradient.abs()? + adam.eps)?;
        update.descend((mean / &update.state[1])?)
    }
}

variant! {
    /// LAMB, for large batches: each parameter steps in Adam's direction, by the learning rate times its own norm. The
    /// ratio of the norms is not clipped.
    Lamb, "Adds this multiple of each parameter to Adam's direction.", MOMENTS, Self::rate_and_corrections, Self::step
}

impl Lamb {
    /// As [`Adam::new`], with an `eps` of `1e-6`.
    pub fn new(learning_rate: f32) -> Self {
        Self { adam: Adam::new(learning_rate).eps(1e-6) }
    }

    fn rate_and_corrections(adam: &Adam, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        let [first, second] = adam.corrections(updates)?;
        Ok(vec![rates.clone(), second, first])
    }

    fn step(adam: &Adam, update: &mut Update) -> Result<()> {
        let direction = (adam.direction(&update.gradient.clone(), update)? / &update.factors[2])?;
        let direction = (direction + &update.value * adam.weight_decay)?;
        let (size, length) = (update.value.norm(..)?, direction.norm(..)?);
        let trust = size.minimum(&length)?.gt(0.0)?.select(size / length, 1.0)?;
        update.descend((direction * trust)?)
    }
}
