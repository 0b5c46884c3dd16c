//! Choosing a language model's next token, on the device.

use super::State;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::layout::KeepAxes;
use crate::ops::{Combine, Generator};
use crate::tensor::Tensor;

/// The options of a [`Sampler`]. By default it draws from the softmax of the logits as they are.
///
/// They apply in the order of transformers: the penalty, the temperature, top-k, top-p and then min-p.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct SamplingOptions {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    min_p: f32,
    repetition_penalty: f32,
}

impl Default for SamplingOptions {
    fn default() -> Self {
        Self { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, repetition_penalty: 1.0 }
    }
}

impl SamplingOptions {
    /// What the logits are divided by. 0 is greedy: it takes the likeliest token, and draws nothing.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps the `k` likeliest tokens, and the first of equal ones. 0 keeps all.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: k, ..self }
    }

    /// Nucleus sampling: keeps the fewest likeliest tokens whose probabilities add up to `p`. Without
    /// [top-k](Self::top_k) this sorts the vocabulary.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: p, ..self }
    }

    /// Keeps the tokens that are at least `p` times as likely as the likeliest.
    pub fn min_p(self, p: f32) -> Self {
        Self { min_p: p, ..self }
    }

    /// Divides the positive logits of tokens that have occurred by `penalty`, and multiplies the negative ones.
    pub fn repetition_penalty(self, penalty: f32) -> Self {
        Self { repetition_penalty: penalty, ..self }
    }

    fn check(self) -> Result<()> {
        let Self { temperature, top_p, min_p, repetition_penalty: penalty, .. } = self;
        let is_usable = temperature.is_finite() && temperature >= 0.0;
        ensure!(is_usable, Argument, "the temperature must be finite and not negative, and is {temperature}");
        ensure!((0.0..=1.0).contains(&top_p), Argument, "top_p must be from 0 to 1, and is {top_p}");
        ensure!((0.0..=1.0).contains(&min_p), Argument, "min_p must be from 0 to 1, and is {min_p}");
        let is_usable = penalty.is_finite() && penalty > 0.0;
        ensure!(is_usable, Argument, "the repetition penalty must be finite and positive, and is {penalty}");
        Ok(())
    }
}

/// Draws each sequence's next token from its logits. All of it runs on the device, so it belongs inside a compiled
/// decoding step, of which only the tokens are read.
///
/// ```
/// # use wspore::nn::{Sampler, SamplingOptions};
/// # use wspore::{Device, Generator, Tensor};
/// let device = Device::auto()?;
/// let options = SamplingOptions::default().temperature(0.8).top_k(2);
/// let sampler = Sampler::new([1, 4], options, &Generator::new(7, &device)?)?;
/// let token = sampler.sample(&Tensor::new([1, 4], [0f32, 3.0, 1.0, 2.9], &device)?)?;
/// assert!([1, 3].contains(&token.item::<i32>()?));
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sampler {
    /// Which tokens have occurred, if they are penalised.
    seen: Option<State>,
    random: Generator,
    options: SamplingOptions,
    shape: [usize; 2],
}

crate::module!(Sampler { seen, random: _, options: _, shape: _ });

impl Sampler {
    /// A sampler for logits of `[batch, vocabulary]`, which draws from `random`. The same seed gives the same tokens.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an option out of its range, or an empty vocabulary.
    pub fn new(shape: [usize; 2], options: SamplingOptions, random: &Generator) -> Result<Self> {
        named("Sampler", || {
            options.check()?;
            ensure!(shape[1] > 0, Argument, "the vocabulary is empty");
            let none_seen = || State::new(Tensor::zeros(shape, DType::Bool, random.device())?);
            let seen = (options.repetition_penalty != 1.0).then(none_seen).transpose()?;
            Ok(Self { seen, random: random.clone(), options, shape })
        })
    }

    /// Notes `tokens`, integers of `[batch, count]`, for the repetition penalty: give it the prompt. In place of padding,
    /// repeat a real token. The tokens that it draws are noted already.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) for another shape, and with a penalty as [`Tensor::scatter_elements`].
    pub fn observe(&self, tokens: &Tensor) -> Result<()> {
        named("Sampler", || {
            let (batch, shape) = (self.shape[0], tokens.shape());
            ensure!(
                matches!(shape, &[rows, _] if rows == batch),
                Shape,
                "tokens must be [{batch}, count], not {shape:?}"
            );
            let Some(seen) = &self.seen else { return Ok(()) };
            let marks = Tensor::full(shape, true, seen.device())?;
            seen.assign(&seen.value().scatter_elements(tokens, &marks, 1, Combine::Replace)?)
        })
    }

    /// The next token of each sequence, as `i32` of `[batch]`. A logit of minus infinity is never drawn.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless `logits` is `[batch, vocabulary]`, and
    /// [`DType`](crate::ErrorKind::DType) unless it is `f32`, `f16` or `bf16`.
    pub fn sample(&self, logits: &Tensor) -> Result<Tensor> {
        named("Sampler", || {
            ensure!(logits.shape() == self.shape, Shape, "logits must be {:?}, not {:?}", self.shape, logits.shape());
            logits.dtype().require(Domain::Floats)?;
            let logits = self.penalised(logits.cast(DType::F32)?)?;
            let tokens = if self.options.temperature == 0.0 { logits.argmax(KeepAxes(1))? } else { self.draw(logits)? };
            self.observe(&tokens)?;
            tokens.squeeze(1)
        })
    }

    /// Forgets the tokens that have occurred.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    pub fn clear(&self) -> Result<()> {
        self.seen.iter().try_for_each(|seen| seen.assign(&Tensor::zeros(self.shape, DType::Bool, seen.device())?))
    }

    fn penalised(&self, logits: Tensor) -> Result<Tensor> {
        let Some(seen) = &self.seen else { return Ok(logits) };
        let penalty = self.options.repetition_penalty;
        seen.value().select(logits.gt(0.0)?.select(&logits / penalty, &logits * penalty), &logits)
    }

    /// Tokens of `[batch, 1]`.
    fn draw(&self, logits: Tensor) -> Result<Tensor> {
        let (SamplingOptions { temperature, top_k, top_p, min_p, .. }, vocabulary) = (self.options, self.shape[1]);
        let kept = if top_k == 0 { vocabulary } else { top_k.min(vocabulary) };
        let (logits, peak, tokens) = if kept < vocabulary || top_p < 1.0 {
            let (sorted, tokens) = logits.top_k(kept, 1)?;
            (sorted.clone(), sorted.narrow(..1, 1)?, Some(tokens))
        } else {
            (logits.clone(), logits.max(KeepAxes(1))?, None)
        };
        // With the peak at zero, no temperature overflows.
        let scores = ((logits - peak)? / temperature)?;
        let mut is_dropped = scores.lt(min_p.ln())?;
        if top_p < 1.0 {
            let probabilities = scores.softmax(1)?;
            // The likeliest token has nothing before it, and stays even for a `top_p` of 0.
            let before = (probabilities.cumsum(1)? - probabilities)?;
            is_dropped = (is_dropped | before.ge(top_p.max(f32::MIN_POSITIVE)))?;
        }
        // The Gumbel-max trick: the greatest score after this noise is a draw from their softmax.
        let uniform = self.random.uniform(scores.shape(), f32::MIN_POSITIVE..1.0, DType::F32)?;
        let noisy = scores - (-uniform.log()?)?.log();
        let choice = is_dropped.select(f32::NEG_INFINITY, noisy)?.argmax(KeepAxes(1))?;
        tokens.map_or(Ok(choice.clone()), |tokens| tokens.gather_elements(&choice, 1))
    }
}
