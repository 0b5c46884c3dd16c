//! Dropout.

use super::layer;
use crate::error::{Result, ensure, named};
use crate::nn::{LayerPath, Module, Training, Visitor};
use crate::ops::Generator;

/// In train mode, zeroes each element with some probability and scales the rest up to keep the mean. In eval mode it
/// does nothing.
#[derive(Clone, Debug)]
pub struct Dropout {
    probability: f32,
    random: Generator,
    training: Training,
    path: LayerPath,
}

impl Dropout {
    /// A layer that draws from `random`. To resume training exactly, put that generator in the checkpoint.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `probability` is from 0 to 1.
    pub fn new(probability: f32, random: &Generator) -> Result<Self> {
        named("Dropout", || {
            ensure!(
                (0.0..=1.0).contains(&probability),
                Argument,
                "the probability must be from 0 to 1, and is {probability}"
            );
            Ok(Self { probability, random: random.clone(), training: Training::default(), path: LayerPath::default() })
        })
    }
}

impl Module for Dropout {
    fn visit(&self, visitor: &mut Visitor) {
        // PyTorch's weights have no entry for the generator.
        visitor.generator(&self.random);
        visitor.field("training", &self.training);
        visitor.field("", &self.path);
    }
}

layer!(Dropout, |layer, x| {
    if layer.probability == 0.0 || !layer.training.get() {
        return Ok(x.clone());
    }
    let scale = if layer.probability < 1.0 { 1.0 / (1.0 - layer.probability) } else { 0.0 };
    layer.random.bernoulli(x.shape(), layer.probability)?.select(0.0, x * scale)
});
