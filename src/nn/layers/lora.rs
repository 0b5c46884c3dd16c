//! Low-rank adaptation (LoRA): training a small update to a frozen weight.

use super::linear::affine;
use super::{Dropout, Linear, QuantizedLinear};
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::nn::initializer::{constant, within_fan};
use crate::nn::{Cell, LayerPath, Module, State, with_dtype};
use crate::ops::Generator;
use crate::tensor::{Parameter, Tensor};

/// The update `alpha / rank · b · a` to a weight of `[outputs, inputs]`. Its factors are `f32` whatever the weight is,
/// as in PEFT. [`Lora`] pairs one with a layer; use it alone for a product of your own.
///
/// Its state is `lora_A.weight`, `lora_B.weight` and `lora_alpha`, so whatever loads the factors brings their scale.
#[derive(Clone, Debug)]
pub struct LoraAdapter {
    a: Parameter,
    b: Parameter,
    alpha: State,
    dropout: Option<Dropout>,
    path: LayerPath,
}

crate::module!(LoraAdapter { a: "lora_A.weight", b: "lora_B.weight", alpha: "lora_alpha", dropout: "", path: "" });

impl LoraAdapter {
    /// An update of zero, on the device of `random`: `a` starts as a [`Linear`]'s weight does, and `b` as zeros.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if `rank` is 0 or `alpha` is not finite, and
    /// [`Limit`](crate::ErrorKind::Limit) if a factor is too large.
    pub fn new(inputs: usize, outputs: usize, rank: usize, alpha: f32, random: &Generator) -> Result<Self> {
        named("Lora", || {
            let factors =
                || Ok([within_fan([rank, inputs], inputs, random)?, constant(&[outputs, rank], 0.0, random.device())?]);
            Self::from_factors(with_dtype(DType::F32, factors)?, alpha)
        })
    }

    /// The factors must be `f32` matrices of one rank.
    pub(crate) fn from_factors([a, b]: [Parameter; 2], alpha: f32) -> Result<Self> {
        ensure!(a.shape()[0] > 0, Argument, "the rank must be at least 1");
        ensure!(alpha.is_finite(), Argument, "alpha must be finite, and is {alpha}");
        let alpha = State::new(Tensor::full([], alpha, a.device())?)?;
        Ok(Self { a, b, alpha, dropout: None, path: LayerPath::default() })
    }

    /// Puts a [`Dropout`] on the update's input.
    ///
    /// # Errors
    /// As [`Dropout::new`].
    pub fn dropout(self, probability: f32, random: &Generator) -> Result<Self> {
        Ok(Self { dropout: Some(Dropout::new(probability, random)?), ..self })
    }

    /// The factor `[rank, inputs]`.
    pub fn a(&self) -> &Parameter {
        &self.a
    }

    /// The factor `[outputs, rank]`.
    pub fn b(&self) -> &Parameter {
        &self.b
    }

    /// Adds the update, for the input `x`, to the result `y` of the frozen weight. With `first`, `y` is the outputs
    /// from that one on.
    pub(super) fn add_to(&self, y: Tensor, x: &Tensor, first: usize) -> Result<Tensor> {
        let (b, count) = (self.b.value(), y.shape()[y.rank() - 1]);
        let b = if count == b.shape()[0] { b } else { b.narrow(first..first + count, 0)? };
        let update = self.through(x, &b)?.cast(y.dtype())?;
        y + update
    }

    /// Two thin products, so that nothing of the weight's size is formed. The scale goes where the data is narrowest.
    fn through(&self, x: &Tensor, b: &Tensor) -> Result<Tensor> {
        ensure!(x.dtype().is_float(), DType, "the input must be a float, and is {}", x.ty());
        let x = x.cast(DType::F32)?;
        let x = if let Some(dropout) = &self.dropout { dropout.construct(&x)? } else { x };
        affine(&self.scaled(&affine(&x, &self.a.value(), None)?)?, b, None)
    }

    fn scaled(&self, x: &Tensor) -> Result<Tensor> {
        (x.cast(DType::F32)? * self.alpha.value())? / self.a.shape()[0] as f32
    }

    /// A new, frozen parameter of `weight` plus the update, which is rounded once to `dtype`.
    pub(super) fn merged(&self, weight: &Tensor, dtype: DType) -> Result<Parameter> {
        let shape = [self.b.shape()[0], self.a.shape()[1]];
        ensure!(
            weight.shape() == shape,
            Shape,
            "an update of shape {shape:?} does not fit a weight of {}",
            weight.ty()
        );
        let update = self.scaled(&self.b.value().matmul(&self.a.value())?)?;
        frozen(&(weight.cast(DType::F32)? + update)?, dtype)
    }
}

/// From `[..., inputs]` to what the update adds to the weight's result, as `f32[..., outputs]`.
impl Cell for LoraAdapter {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        self.path.named("Lora", || self.through(x, &self.b.value()))
    }
}

fn frozen(value: &Tensor, dtype: DType) -> Result<Parameter> {
    Parameter::holding(&value.cast(dtype)?).inspect(|parameter| parameter.set_trainable(false))
}

/// A linear layer that [`Lora`] can wrap.
pub trait LoraBase: Cell<Output = Tensor> {
    /// The shape of its weight, which must be `[outputs, inputs]`.
    fn weight_shape(&self) -> Vec<usize>;
}

impl LoraBase for Linear {
    fn weight_shape(&self) -> Vec<usize> {
        self.weight.shape().into()
    }
}

impl LoraBase for QuantizedLinear {
    fn weight_shape(&self) -> Vec<usize> {
        self.weight().shape().into()
    }
}

/// A frozen [`Linear`] or [`QuantizedLinear`], plus a [`LoraAdapter`] that trains.
///
/// The base keeps its names, so a file of the model without adapters loads with
/// [`allow_missing`](crate::io::LoadOptions::allow_missing). [`save_adapter`](crate::io::save_adapter) saves a model's
/// adapters alone.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let random = Generator::new(0, &device)?;
/// let tuned = nn::Lora::new(nn::Linear::new(6, 4, &random)?, 2, 4.0, &random)?;
/// let x = Tensor::full([3, 6], 1f32, &device)?;
/// let (_loss, gradients) = tuned.value_and_grad(|tuned| tuned.construct(&x)?.sum(..))?;
/// assert_eq!(gradients.iter().len(), 2);
/// let plain: nn::Linear = tuned.merge()?;
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lora<Base = Linear> {
    /// The frozen layer.
    pub base: Base,
    /// The update to its weight.
    pub adapter: LoraAdapter,
}

crate::module!([Base: Module] Lora<Base> { base: "", adapter: "" });

impl<Base: LoraBase> Lora<Base> {
    /// Freezes `base`, and with it any layer that shares its parameters. The results are those of `base` until the
    /// adapter is trained. `random` must be on the device of `base`.
    ///
    /// # Errors
    /// As [`LoraAdapter::new`], and [`Shape`](crate::ErrorKind::Shape) if the weight is not a matrix.
    pub fn new(base: Base, rank: usize, alpha: f32, random: &Generator) -> Result<Self> {
        named("Lora", || {
            let [outputs, inputs] = <[usize; 2]>::try_from(base.weight_shape())
                .map_err(|shape| error!(Shape, "the weight must be [outputs, inputs], and is {shape:?}"))?;
            let adapter = LoraAdapter::new(inputs, outputs, rank, alpha, random)?;
            base.set_trainable(false);
            Ok(Self { base, adapter })
        })
    }

    /// Puts a [`Dropout`] on the adapter's input. The base sees all of it.
    ///
    /// # Errors
    /// As [`Dropout::new`].
    pub fn dropout(self, probability: f32, random: &Generator) -> Result<Self> {
        Ok(Self { adapter: self.adapter.dropout(probability, random)?, ..self })
    }
}

impl Lora<Linear> {
    /// A frozen layer whose weight has the update added, in the base's dtype. It shares the base's bias. The base's
    /// weight stays as it is, and so does a layer that is tied to it.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the adapter does not fit the base.
    pub fn merge(&self) -> Result<Linear> {
        let Linear { weight, bias, .. } = &self.base;
        named("merge", || {
            Ok(Linear::from_parameters(self.adapter.merged(&weight.value(), weight.dtype())?, bias.clone()))
        })
    }
}

impl Lora<QuantizedLinear> {
    /// A frozen layer of `dtype` whose weight is the decoded one with the update added. It is not quantised again.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is a float, and [`Shape`](crate::ErrorKind::Shape) if the
    /// adapter does not fit the base.
    pub fn merge(&self, dtype: DType) -> Result<Linear> {
        named("merge", || {
            ensure!(dtype.is_float(), DType, "the merged weight must be a float, and not {dtype}");
            let weight = self.adapter.merged(&self.base.weight().dequantize(DType::F32)?, dtype)?;
            let bias = self.base.bias.as_ref().map(|bias| frozen(&bias.value(), dtype)).transpose()?;
            Ok(Linear::from_parameters(weight, bias))
        })
    }
}

impl<Base: LoraBase> Cell for Lora<Base> {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        let y = self.base.construct(x)?;
        self.adapter.path.named("Lora", || {
            let update = self.adapter.construct(x)?.cast(y.dtype())?;
            ensure!(update.shape() == y.shape(), Shape, "the base gives {}, and the adapter {}", y.ty(), update.ty());
            y + update
        })
    }
}
