//! The arithmetic of each optimizer.

use crate::error::{Result, ensure};
use crate::tensor::Tensor;

/// How an [`Optimizer`](super::Optimizer) moves a parameter: [`Sgd`], [`Adam`], [`AdamW`] or [`RmsProp`]. The trait is
/// sealed. For a rule of your own, go through [`Gradients::iter`](crate::nn::Gradients::iter) and
/// [assign](crate::Parameter::assign) each parameter, which a compiled step follows too.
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

/// One parameter, in `f32`. A rule replaces the value and the state.
pub struct Update {
    pub value: Tensor,
    pub gradient: Tensor,
    pub state: Vec<Tensor>,
    pub factors: Vec<Tensor>,
}

impl Update {
    /// The gradient with that of an L2 penalty.
    fn decayed(&self, weight_decay: f32) -> Result<Tensor> {
        if weight_decay == 0.0 { Ok(self.gradient.clone()) } else { &self.gradient + &self.value * weight_decay }
    }

    /// Moves a running average towards `sample`.
    fn average(&mut self, state: usize, keep: f32, sample: &Tensor) -> Result<Tensor> {
        self.state[state] = ((&self.state[state] * keep)? + sample * (1.0 - as_written(keep)))?;
        Ok(self.state[state].clone())
    }

    /// Adds `sample` to a decaying sum.
    fn momentum(&mut self, state: usize, keep: f32, sample: &Tensor) -> Result<Tensor> {
        self.state[state] = (&self.state[state] * keep + sample)?;
        Ok(self.state[state].clone())
    }

    fn descend(&mut self, direction: Tensor) -> Result<()> {
        self.value = (&self.value - direction * &self.factors[0])?;
        Ok(())
    }
}

/// The decimal that the user wrote. `1 - 0.999f32` is off by a part in 80,000, and `1 - 0.999` is not.
fn as_written(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

fn check_settings(fractions: &[(&str, f32)], amounts: &[(&str, f32)]) -> Result<()> {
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

    fn follow(&self, gradient: &Tensor, update: &mut Update) -> Result<()> {
        let mean = update.average(0, self.betas.0, gradient)?;
        let spread = update.average(1, self.betas.1, &gradient.square()?)?.sqrt()?;
        update.descend((mean / ((spread / &update.factors[1])? + self.eps))?)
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
        &["exp_avg", "exp_avg_sq"]
    }

    fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        // 1 - beta^updates, which would lose most of its digits early on if it were written so.
        let correction = |beta: f32| (updates * as_written(beta).ln().max(-100.0))?.expm1()?.neg();
        Ok(vec![(rates / correction(self.betas.0))?, correction(self.betas.1)?.sqrt()?, rates.clone()])
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        self.follow(&update.decayed(self.weight_decay)?, update)
    }
}

/// Adam with decoupled weight decay.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct AdamW {
    adam: Adam,
}

impl AdamW {
    /// As [`Adam::new`], with a weight decay of `0.01`.
    pub fn new(learning_rate: f32) -> Self {
        Self { adam: Adam::new(learning_rate).weight_decay(0.01) }
    }

    settings! {
        /// How much is kept of the running averages of the gradient and of its square.
        adam.betas => betas: (f32, f32);
        /// What is added to the denominator.
        adam.eps => eps: f32;
        /// Shrinks each parameter by this times the learning rate, at each step.
        adam.weight_decay => weight_decay: f32;
    }
}

impl Arithmetic for AdamW {
    fn check(&self) -> Result<()> {
        self.adam.check()
    }

    fn learning_rate(&self) -> f32 {
        self.adam.rate
    }

    fn state(&self) -> &'static [&'static str] {
        self.adam.state()
    }

    fn factors(&self, rates: &Tensor, updates: &Tensor) -> Result<Vec<Tensor>> {
        self.adam.factors(rates, updates)
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        update.value = (&update.value - (&update.value * self.adam.weight_decay)? * &update.factors[2])?;
        self.adam.follow(&update.gradient.clone(), update)
    }
}

/// RMSprop.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RmsProp {
    rate: f32,
    alpha: f32,
    eps: f32,
    momentum: f32,
    weight_decay: f32,
}

impl RmsProp {
    /// RMSprop at this learning rate, with an `alpha` of `0.99`, an `eps` of `1e-8`, and no momentum or weight decay.
    pub fn new(learning_rate: f32) -> Self {
        Self { rate: learning_rate, alpha: 0.99, eps: 1e-8, momentum: 0.0, weight_decay: 0.0 }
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
        if self.momentum == 0.0 { &["square_avg"] } else { &["square_avg", "momentum_buffer"] }
    }

    fn apply(&self, update: &mut Update) -> Result<()> {
        let gradient = update.decayed(self.weight_decay)?;
        let scaled = (&gradient / (update.average(0, self.alpha, &gradient.square()?)?.sqrt()? + self.eps))?;
        let direction = if self.momentum == 0.0 { scaled } else { update.momentum(1, self.momentum, &scaled)? };
        update.descend(direction)
    }
}
