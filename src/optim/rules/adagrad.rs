//! Rules that divide by the sum of all squared gradients so far.
//!
//! State starts as zeros, so that sum is kept without its initial value, which is added where it is used.

use crate::error::{Result, ensure};
use crate::ops::IntoOperand;
use crate::optim::rule::{Arithmetic, Update, check_settings, settings};
use crate::tensor::Tensor;

/// Adds `gradient` squared to the first state, and gives that sum with its initial value.
fn accumulate(update: &mut Update, gradient: &Tensor, initial: f32) -> Result<Tensor> {
    update.state[0] = (&update.state[0] + gradient.square())?;
    &update.state[0] + initial
}

/// Soft thresholding, the proximal operator of an L1 penalty: `x` moved towards zero by at most `amount`.
fn shrink(x: &Tensor, amount: impl IntoOperand) -> Result<Tensor> {
    x.sign()? * (x.abs()? - amount)?.maximum(0.0)?
}

/// Adagrad.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Adagrad {
    rate: f32,
    rate_decay: f32,
    initial_sum: f32,
    eps: f32,
    weight_decay: f32,
}

impl Adagrad {
    /// Adagrad at this learning rate, with an `eps` of `1e-10` and every other setting zero.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, rate_decay: 0.0, initial_sum: 0.0, eps: 1e-10, weight_decay: 0.0 }
    }

    settings! {
        /// Divides the rate by one plus this times the number of earlier updates.
        rate_decay => rate_decay: f32;
        /// What the sum of squared gradients starts from. MindSpore's default is `0.1`.
        initial_sum => initial_sum: f32;
        /// What is added to the denominator.
        eps => eps: f32;
        /// Adds this multiple of each parameter to its gradient.
        weight_decay => weight_decay: f32;
    }
}

impl Arithmetic for Adagrad {
    fn check(&self) -> Result<()> {
        let Self { rate_decay, initial_sum, eps, weight_decay, .. } = *self;
        let decays = [("rate_decay", rate_decay), ("weight_decay", weight_decay)];
        check_settings(&[], &[decays, [("initial_sum", initial_sum), ("eps", eps)]].concat())
    }

    fn learning_rate(&self) -> f32 {
        self.rate
    }

    fn state(&self) -> &'static [&'static str] {
        &["sum"]
    }

    fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        Ok(vec![(rates / (((updates - 1.0)? * self.rate_decay)? + 1.0))?])
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(self.weight_decay)?;
        let sum = accumulate(update, &gradient, self.initial_sum)?;
        update.descend((gradient / (sum.sqrt()? + self.eps))?)
    }
}

/// What the two rules with L1 and L2 penalties share.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Penalized {
    rate: f32,
    initial_sum: f32,
    l1: f32,
    l2: f32,
    weight_decay: f32,
}

impl Penalized {
    fn new(rate: f32) -> Self {
        Self { rate, initial_sum: 0.1, l1: 0.0, l2: 0.0, weight_decay: 0.0 }
    }

    fn check(self) -> Result<()> {
        let Self { initial_sum, l1, l2, weight_decay, .. } = self;
        check_settings(&[], &[("initial_sum", initial_sum), ("l1", l1), ("l2", l2), ("weight_decay", weight_decay)])
    }
}

macro_rules! penalties {
    () => {
        settings! {
            /// What the sum of squared gradients starts from: `0.1` by default.
            shared.initial_sum => initial_sum: f32;
            /// The strength of the L1 penalty, which sets small parameters to exactly zero.
            shared.l1 => l1: f32;
            /// The strength of the L2 penalty.
            shared.l2 => l2: f32;
            /// Adds this multiple of each parameter to its gradient.
            shared.weight_decay => weight_decay: f32;
        }
    };
}

/// Adagrad with a proximal step for L1 and L2 penalties, as in MindSpore.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct ProximalAdagrad {
    shared: Penalized,
}

impl ProximalAdagrad {
    /// The rule at this learning rate, with no penalty.
    pub fn new(learning_rate: f32) -> Self {
        Self { shared: Penalized::new(learning_rate) }
    }

    penalties!();
}

impl Arithmetic for ProximalAdagrad {
    fn check(&self) -> Result<()> {
        self.shared.check()
    }

    fn learning_rate(&self) -> f32 {
        self.shared.rate
    }

    fn state(&self) -> &'static [&'static str] {
        &["sum"]
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let Penalized { initial_sum, l1, l2, weight_decay, .. } = self.shared;
        let gradient = update.decayed(weight_decay)?;
        let sum = accumulate(update, &gradient, initial_sum)?;
        // An element that has never had a gradient stays.
        let rate = sum.eq(0.0)?.select(0.0, sum.rsqrt() * update.learning_rate())?;
        let moved = (&update.value - &rate * gradient)?;
        update.value = (shrink(&moved, &rate * l1)? / ((rate * l2)? + 1.0))?;
        Ok(())
    }
}

/// FTRL-Proximal (follow the regularised leader), as in MindSpore. It computes each parameter from its sums alone, so
/// the first step all but forgets the initial value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Ftrl {
    shared: Penalized,
    rate_power: f32,
}

impl Ftrl {
    /// The rule at this learning rate, with a `rate_power` of `-0.5` and no penalty.
    pub fn new(learning_rate: f32) -> Self {
        Self { shared: Penalized::new(learning_rate), rate_power: -0.5 }
    }

    penalties!();

    settings! {
        /// The power of the sum of squared gradients that scales the rate. It is at most zero, which is a fixed rate.
        rate_power => rate_power: f32;
    }
}

impl Arithmetic for Ftrl {
    fn check(&self) -> Result<()> {
        let power = self.rate_power;
        ensure!(power <= 0.0 && power.is_finite(), Argument, "rate_power must be finite and at most 0, and is {power}");
        self.shared.check()
    }

    fn learning_rate(&self) -> f32 {
        self.shared.rate
    }

    fn state(&self) -> &'static [&'static str] {
        &["sum", "linear"]
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let Penalized { initial_sum, l1, l2, weight_decay, .. } = self.shared;
        let (gradient, rate) = (update.decayed(weight_decay)?, update.learning_rate().clone());
        let raise = |sum: Tensor| if self.rate_power == -0.5 { sum.sqrt() } else { sum.pow(-self.rate_power) };
        let before = raise((&update.state[0] + initial_sum)?)?;
        let after = raise(accumulate(update, &gradient, initial_sum)?)?;
        let linear = ((&update.state[1] + gradient)? - (&after - before) / &rate * &update.value)?;
        let solved = (shrink(&linear.neg()?, l1)? / ((after / &rate)? + 2.0 * l2))?;
        // The formula divides by the rate, which a schedule may take to zero.
        let is_paused = rate.eq(0.0)?;
        update.value = is_paused.select(&update.value, linear.abs()?.le(l1)?.select(0.0, solved))?;
        update.state[1] = is_paused.select(&update.state[1], linear)?;
        Ok(())
    }
}
