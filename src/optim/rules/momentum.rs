//! Rules that keep one average of the gradient.

use crate::error::{Result, ensure};
use crate::optim::rule::{Arithmetic, Update, as_written, check_settings, settings};

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Sgd {
    rate: f32,
    momentum: f32,
    nesterov: bool,
    weight_decay: f32,
}

impl Sgd {
    /// Plain descent at this learning rate.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, momentum: 0.0, nesterov: false, weight_decay: 0.0 }
    }

    settings! {
        /// How much of the last step's direction is kept.
        momentum => momentum: f32;
        /// Looks ahead along the momentum.
        nesterov => nesterov: bool;
        /// Adds this multiple of each parameter to its gradient.
        weight_decay => weight_decay: f32;
    }
}

impl Arithmetic for Sgd {
    fn check(&self) -> Result<()> {
        ensure!(!self.nesterov || self.momentum > 0.0, Argument, "Nesterov's method needs a momentum");
        check_settings(&[], &[("momentum", self.momentum), ("weight_decay", self.weight_decay)])
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        if self.momentum == 0.0 { &[] } else { &["momentum_buffer"] }
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(self.weight_decay)?;
        if self.momentum == 0.0 {
            return update.descend(gradient);
        }
        let velocity = update.momentum(0, self.momentum, &gradient)?;
        update.descend(if self.nesterov { (gradient + velocity * self.momentum)? } else { velocity })
    }
}

/// Lion, which steps by the sign of the momentum. It wants a rate some ten times smaller than Adam's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Lion {
    rate: f32,
    betas: (f32, f32),
    weight_decay: f32,
}

impl Lion {
    /// Lion at this learning rate, with betas of `(0.9, 0.99)` and no weight decay.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, betas: (0.9, 0.99), weight_decay: 0.0 }
    }

    settings! {
        /// The weight of the momentum against the gradient in the step, and how much of it is kept.
        betas => betas: (f32, f32);
        /// Shrinks each parameter by this times the learning rate, at each step.
        weight_decay => weight_decay: f32;
    }
}

impl Arithmetic for Lion {
    fn check(&self) -> Result<()> {
        check_settings(&[("beta1", self.betas.0), ("beta2", self.betas.1)], &[("weight_decay", self.weight_decay)])
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        &["exp_avg"]
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.gradient.clone();
        let blend = ((&update.state[0] * self.betas.0)? + &gradient * (1.0 - as_written(self.betas.0)))?;
        update.average(0, self.betas.1, &gradient)?;
        // The sign of NaN is zero, which would freeze the parameter without a word.
        let sign = blend.is_nan()?.select(&blend, blend.sign()?)?;
        update.descend((sign + &update.value * self.weight_decay)?)
    }
}
