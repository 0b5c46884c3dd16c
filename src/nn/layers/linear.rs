//! The layer that is one matrix.

use super::layer;
use crate::error::{Result, ensure, named};
use crate::nn::LayerPath;
use crate::nn::initializer::within_fan;
use crate::ops::Generator;
use crate::tensor::{Parameter, Tensor};

/// `x · weightᵀ + bias`, from `[..., inputs]` to `[..., outputs]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Parameter,
    /// `[outputs]`.
    pub bias: Option<Parameter>,
    path: LayerPath,
}

impl Linear {
    /// A layer with a bias, on the device of `random`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if the weight is too large.
    pub fn new(inputs: usize, outputs: usize, random: &Generator) -> Result<Self> {
        named("Linear", || {
            let weight = within_fan([outputs, inputs], inputs, random)?;
            Ok(Self::from_parameters(weight, Some(within_fan([outputs], inputs, random)?)))
        })
    }

    /// A layer on these parameters, such as an [`Embedding`](super::Embedding)'s weight, to tie the two.
    pub fn from_parameters(weight: Parameter, bias: Option<Parameter>) -> Self {
        Self { weight, bias, path: LayerPath::default() }
    }

    /// Drops the bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

crate::module!(Linear { weight, bias, path: "" });
layer!(Linear, |layer, x| affine(x, &layer.weight.value(), layer.bias.as_ref().map(Parameter::value)));

pub(super) fn affine(x: &Tensor, weight: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let (x, weight) = (x.narrowed()?, weight.narrowed()?);
    let fits = weight.rank() == 2 && x.shape().last() == weight.shape().last();
    ensure!(fits, Shape, "an input of shape {:?} does not fit a weight of shape {:?}", x.shape(), weight.shape());
    ensure!(
        x.dtype() == weight.dtype(),
        DType,
        "the input is {}, and the weight {}; cast the input",
        x.ty(),
        weight.ty()
    );
    let product = x.matmul(&weight.transpose(0, 1)?)?;
    bias.map_or(Ok(product.clone()), |bias| product + bias.narrowed())
}
