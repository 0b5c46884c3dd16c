//! Rules that divide by a running root mean square.

use crate::error::Result;
use crate::optim::rule::{Arithmetic, Update, check_settings, settings};

/// RMSprop.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RmsProp {
    rate: f32,
    alpha: f32,
    eps: f32,
    momentum: f32,
    weight_decay: f32,
    centered: bool,
}

impl RmsProp {
    /// RMSprop at this learning rate, with an `alpha` of `0.99`, an `eps` of `1e-8`, and no momentum or weight decay.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, alpha: 0.99, eps: 1e-8, momentum: 0.0, weight_decay: 0.0, centered: false }
    }

    settings! {
        /// How much is kept of the running average of the squared gradient.
        alpha => alpha: f32;
        /// What is added to the denominator.
        eps => eps: f32;
        /// How much of the last step's direction is kept.
        momentum => momentum: f32;
        /// Adds this multiple of each parameter to its gradient.
        weight_decay => weight_decay: f32;
        /// Divides by the gradient's running standard deviation instead.
        centered => centered: bool;
    }
}

impl Arithmetic for RmsProp {
    fn check(&self) -> Result<()> {
        check_settings(
            &[("alpha", self.alpha)],
            &[("eps", self.eps), ("momentum", self.momentum), ("weight_decay", self.weight_decay)],
        )
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        match (self.momentum == 0.0, self.centered) {
            (true, false) => &["square_avg"],
            (true, true) => &["square_avg", "grad_avg"],
            (false, false) => &["square_avg", "momentum_buffer"],
            (false, true) => &["square_avg", "momentum_buffer", "grad_avg"],
        }
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(self.weight_decay)?;
        let mut square = update.average(0, self.alpha, &gradient.square()?)?;
        if self.centered {
            let mean = update.average(update.state.len() - 1, self.alpha, &gradient)?;
            // Rounding can take the variance of a steady gradient below zero.
            square = (square - mean.square())?.maximum(0.0)?;
        }
        let scaled = (&gradient / (square.sqrt()? + self.eps))?;
        let direction = if self.momentum == 0.0 { scaled } else { update.momentum(1, self.momentum, &scaled)? };
        update.descend(direction)
    }
}

/// Adadelta, whose steps take their size from the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Adadelta {
    rate: f32,
    rho: f32,
    eps: f32,
    weight_decay: f32,
}

impl Adadelta {
    /// Adadelta at this learning rate, which is usually 1, with a `rho` of `0.9`, an `eps` of `1e-6` and no weight decay.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, rho: 0.9, eps: 1e-6, weight_decay: 0.0 }
    }

    settings! {
        /// How much is kept of the running averages of the squared gradient and step.
        rho => rho: f32;
        /// What is added under each square root.
        eps => eps: f32;
        /// Adds this multiple of each parameter to its gradient.
        weight_decay => weight_decay: f32;
    }
}

impl Arithmetic for Adadelta {
    fn check(&self) -> Result<()> {
        check_settings(&[("rho", self.rho)], &[("eps", self.eps), ("weight_decay", self.weight_decay)])
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        &["square_avg", "acc_delta"]
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(self.weight_decay)?;
        let spread = (update.average(0, self.rho, &gradient.square()?)? + self.eps)?.sqrt()?;
        let delta = ((&update.state[1] + self.eps)?.sqrt()? / spread * gradient)?;
        update.average(1, self.rho, &delta.square()?)?;
        update.descend(delta)
    }
}
