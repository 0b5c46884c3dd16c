//! Activations that have parameters.

use super::layer;
use crate::device::Device;
use crate::error::{Result, named};
use crate::nn::LayerPath;
use crate::nn::initializer::constant;
use crate::tensor::Parameter;

/// [`Tensor::prelu`](crate::Tensor::prelu) on `[batch, channels, ...]`, with learned slopes: PyTorch's `PReLU`.
///
/// ```
/// use wspore::prelude::*;
///
/// let device = Device::auto()?;
/// let y = nn::Prelu::new(2, &device)?.construct(&tensor!([[-4f32, 4.0]], &device)?)?;
/// assert_eq!(y.to_vec::<f32>()?, [-1.0, 4.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "PReLU")]
pub struct Prelu {
    /// The slopes below zero.
    pub weight: Parameter,
    path: LayerPath,
}

impl Prelu {
    /// A layer with a slope of 0.25 for each of `channels`. With 1, all channels share it.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if there are too many.
    pub fn new(channels: usize, device: &Device) -> Result<Self> {
        named("Prelu", || constant(&[channels], 0.25, device).map(Self::from_parameters))
    }

    /// A layer on these slopes.
    pub fn from_parameters(weight: Parameter) -> Self {
        Self { weight, path: LayerPath::default() }
    }
}

crate::module!(Prelu { weight, path: "" });
layer!(Prelu, |layer, x| x.prelu(&layer.weight.value().autocast_to(x.dtype())?));
