//! Convolution layers.

use super::layer;
use crate::error::{Result, ensure, named};
use crate::nn::LayerPath;
use crate::nn::initializer::within_fan;
use crate::ops::{Conv3dOptions, ConvOptions, Generator, Pair, Triple};
use crate::tensor::{Parameter, Tensor};

/// Declares a layer. `$shape` makes the weight's shape from the channels, the groups and the kernel.
macro_rules! convolution {
    ($(#[$doc:meta])* $type:ident, $op:ident, $kernel:ty, $options:ty, $layout:literal, $shape:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $type {
            #[doc = concat!("`", $layout, "`.")]
            pub weight: Parameter,
            /// `[outputs]`.
            pub bias: Option<Parameter>,
            options: $options,
            path: LayerPath,
        }

        impl $type {
            /// A layer from `inputs` channels to `outputs`, with a bias, on the device of `random`.
            ///
            /// # Errors
            /// [`Argument`](crate::ErrorKind::Argument) unless the groups divide both numbers of channels.
            pub fn new(inputs: usize, outputs: usize, kernel: $kernel, options: $options, random: &Generator) -> Result<Self> {
                named(stringify!($type), || {
                    let groups = options.groups;
                    let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
                    ensure!(divides, Argument, "{groups} groups do not divide {inputs} and {outputs} channels");
                    let shape = $shape(inputs, outputs, groups, kernel.into());
                    let fan_in = shape[1..].iter().fold(1, |fan: usize, &size| fan.saturating_mul(size));
                    let (weight, bias) = (within_fan(shape, fan_in, random)?, within_fan([outputs], fan_in, random)?);
                    Ok(Self { weight, bias: Some(bias), options, path: LayerPath::default() })
                })
            }

            /// Drops the bias.
            #[must_use]
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }
        }

        crate::module!($type { weight, bias, options: _, path: "" });
        layer!($type, |layer, x| add_bias(x.$op(&layer.weight.value(), layer.options)?, layer.bias.as_ref()));
    };
}

convolution! {
    /// [`Tensor::conv1d`] on `[batch, channels, length]`, plus a bias.
    Conv1d, conv1d, usize, ConvOptions, "[outputs, inputs / groups, kernel]",
    |inputs, outputs, groups, kernel: usize| [outputs, inputs / groups, kernel]
}

convolution! {
    /// [`Tensor::conv2d`] on `[batch, channels, height, width]`, plus a bias.
    Conv2d, conv2d, impl Into<Pair>, ConvOptions, "[outputs, inputs / groups, height, width]",
    |inputs, outputs, groups, Pair([height, width])| [outputs, inputs / groups, height, width]
}

convolution! {
    /// [`Tensor::conv3d`] on `[batch, channels, depth, height, width]`, plus a bias.
    Conv3d, conv3d, impl Into<Triple>, Conv3dOptions, "[outputs, inputs / groups, depth, height, width]",
    |inputs, outputs, groups, Triple([depth, height, width])| [outputs, inputs / groups, depth, height, width]
}

convolution! {
    /// [`Tensor::conv_transpose1d`] on `[batch, channels, length]`, plus a bias.
    ConvTranspose1d, conv_transpose1d, usize, ConvOptions, "[inputs, outputs / groups, kernel]",
    |inputs, outputs, groups, kernel: usize| [inputs, outputs / groups, kernel]
}

convolution! {
    /// [`Tensor::conv_transpose2d`] on `[batch, channels, height, width]`, plus a bias.
    ConvTranspose2d, conv_transpose2d, impl Into<Pair>, ConvOptions, "[inputs, outputs / groups, height, width]",
    |inputs, outputs, groups, Pair([height, width])| [inputs, outputs / groups, height, width]
}

convolution! {
    /// [`Tensor::conv_transpose3d`] on `[batch, channels, depth, height, width]`, plus a bias.
    ConvTranspose3d, conv_transpose3d, impl Into<Triple>, Conv3dOptions,
    "[inputs, outputs / groups, depth, height, width]",
    |inputs, outputs, groups, Triple([depth, height, width])| [inputs, outputs / groups, depth, height, width]
}

fn add_bias(x: Tensor, bias: Option<&Parameter>) -> Result<Tensor> {
    let Some(bias) = bias else { return Ok(x) };
    let mut shape = vec![1; x.rank() - 1];
    shape[0] = x.shape()[1];
    let bias = bias.value().narrowed()?.reshape(shape)?;
    x + bias
}
