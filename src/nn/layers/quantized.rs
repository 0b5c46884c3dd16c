//! A linear layer whose weight stays packed.

use super::layer;
use crate::error::{Result, ensure, named};
use crate::nn::{LayerPath, Module, State, Visitor};
use crate::ops::{Quantization, Quantized};
use crate::tensor::Parameter;

/// `x · weightᵀ + bias` with a [`Quantized`] weight, from `[..., inputs]` to `[..., outputs]` in the dtype of `x`.
///
/// The weight is [`State`]: it is saved and loaded with its model, and never trained. In a block format it is two
/// integer tensors whose names hold the format, such as `weight.q4_0.codes` and `weight.q4_0.headers`, so a file of
/// another format is refused. `F16` and `BF16` are saved as `weight`, like a [`Linear`](super::Linear)'s.
///
/// ```
/// # use wspore::nn::{Cell, Module, QuantizedLinear};
/// # use wspore::{Device, Quantization, Quantized, Tensor};
/// # let device = Device::auto()?;
/// let weight = Quantized::from_bytes([3, 32], Quantization::Q4_0, &[0; 3 * 18], &device)?;
/// let layer = QuantizedLinear::new(weight, None)?;
/// assert_eq!(layer.construct(&Tensor::full([5, 32], 1f32, &device)?)?.shape(), [5, 3]);
/// assert!(layer.parameters().is_empty());
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct QuantizedLinear {
    format: Quantization,
    planes: Vec<State>,
    /// `[outputs]`, of any float dtype.
    pub bias: Option<Parameter>,
    path: LayerPath,
}

impl QuantizedLinear {
    /// A layer on a weight of `[outputs, inputs]`, whose memory it shares.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape), [`DType`](crate::ErrorKind::DType) or [`Device`](crate::ErrorKind::Device)
    /// unless the bias is a float for each output, on the weight's device.
    pub fn new(weight: Quantized, bias: Option<Parameter>) -> Result<Self> {
        named("QuantizedLinear", || {
            if let Some(bias) = &bias {
                let (ty, own, other) = (bias.ty(), weight.device(), bias.device());
                ensure!(bias.shape() == &weight.shape()[..1], Shape, "a bias of {ty} does not fit {weight:?}");
                ensure!(ty.dtype.is_float(), DType, "the bias must be a float, and is {ty}");
                ensure!(own == other, Device, "the weight is on {own:?}, and the bias on {other:?}");
            }
            let planes = weight.planes().iter().cloned().map(State::new).collect::<Result<_>>()?;
            Ok(Self { format: weight.format(), planes, bias, path: LayerPath::default() })
        })
    }

    /// The weight that it holds now. An embedding that is tied to this layer is `weight().gather(..)`.
    pub fn weight(&self) -> Quantized {
        Quantized::from_planes(self.format, self.planes.iter().map(|plane| plane.value()).collect())
    }
}

impl Module for QuantizedLinear {
    fn visit(&self, visitor: &mut Visitor) {
        for (plane, name) in self.planes.iter().zip(["codes", "headers"]) {
            match self.format.dtype() {
                Some(_) => visitor.field("weight", plane),
                None => visitor.field(&format!("weight.{}.{name}", self.format.lowercase()), plane),
            }
        }
        visitor.field("bias", &self.bias);
        visitor.field("", &self.path);
    }
}

layer!(QuantizedLinear, |layer, x| {
    let product = x.matmul_quantized(&layer.weight())?;
    let Some(bias) = &layer.bias else { return Ok(product) };
    &product + bias.value().cast(product.dtype())?
});
