//! Normalisation layers.

use super::layer;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::initializer::constant;
use crate::nn::{LayerPath, State, Training};
use crate::tensor::{Parameter, Tensor};

const EPS: f32 = 1e-5;

/// A scale of ones and a bias of zeros.
fn scale_and_bias(shape: &[usize], device: &Device) -> Result<(Parameter, Parameter)> {
    Ok((constant(shape, 1.0, device)?, constant(shape, 0.0, device)?))
}

/// [`Tensor::layer_norm`] over the last axes.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    /// The scale.
    pub weight: Parameter,
    /// The shift.
    pub bias: Option<Parameter>,
    eps: f32,
    path: LayerPath,
}

impl LayerNorm {
    /// A layer for inputs whose last axes have `shape`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if the shape is too large.
    pub fn new(shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        named("LayerNorm", || {
            let (weight, bias) = scale_and_bias(shape.as_ref(), device)?;
            Ok(Self { weight, bias: Some(bias), eps: EPS, path: LayerPath::default() })
        })
    }

    /// Drops the bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

crate::module!(LayerNorm { weight, bias, eps: _, path: "" });
layer!(LayerNorm, |layer, x| {
    let weight = layer.weight.value();
    let bias = layer.bias.as_ref().map_or_else(|| weight.zeros_like(), |bias| Ok(bias.value()))?;
    x.layer_norm(&weight, &bias, layer.eps)
});

/// [`Tensor::rms_norm`] over the last axes.
#[derive(Clone, Debug)]
pub struct RmsNorm {
    /// The scale.
    pub weight: Parameter,
    eps: f32,
    path: LayerPath,
}

impl RmsNorm {
    /// A layer for inputs whose last axes have `shape`.
    ///
    /// # Errors
    /// As [`LayerNorm::new`].
    pub fn new(shape: impl AsRef<[usize]>, device: &Device) -> Result<Self> {
        named("RmsNorm", || {
            let weight = constant(shape.as_ref(), 1.0, device)?;
            Ok(Self { weight, eps: f32::EPSILON, path: LayerPath::default() })
        })
    }
}

crate::module!(RmsNorm { weight, eps: _, path: "" });
layer!(RmsNorm, |layer, x| x.rms_norm(&layer.weight.value(), layer.eps));

/// [`Tensor::group_norm`] on `[batch, channels, ...]`.
#[derive(Clone, Debug)]
pub struct GroupNorm {
    /// The scale of each channel.
    pub weight: Parameter,
    /// The shift of each channel.
    pub bias: Parameter,
    groups: usize,
    eps: f32,
    path: LayerPath,
}

impl GroupNorm {
    /// A layer that normalises `channels` channels in `groups` groups.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless the groups divide the channels.
    pub fn new(groups: usize, channels: usize, device: &Device) -> Result<Self> {
        named("GroupNorm", || {
            ensure!(
                groups > 0 && channels.is_multiple_of(groups),
                Argument,
                "{groups} groups do not divide {channels} channels"
            );
            let (weight, bias) = scale_and_bias(&[channels], device)?;
            Ok(Self { weight, bias, groups, eps: EPS, path: LayerPath::default() })
        })
    }
}

crate::module!(GroupNorm { weight, bias, groups: _, eps: _, path: "" });
layer!(GroupNorm, |layer, x| x.group_norm(&layer.weight.value(), &layer.bias.value(), layer.groups, layer.eps));

/// [`Tensor::batch_norm`] on `[batch, channels, ...]`, for PyTorch's `BatchNorm1d` to `BatchNorm3d`. Train mode uses
/// the batch's statistics and updates the running ones, which eval mode uses.
#[derive(Clone, Debug)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Parameter,
    /// The shift of each channel.
    pub bias: Parameter,
    /// The running mean of each channel.
    pub running_mean: State,
    /// The running unbiased variance of each channel.
    pub running_var: State,
    num_batches_tracked: State,
    training: Training,
    momentum: f32,
    eps: f32,
    path: LayerPath,
}

impl BatchNorm {
    /// A layer for `channels` channels.
    ///
    /// # Errors
    /// As [`LayerNorm::new`].
    pub fn new(channels: usize, device: &Device) -> Result<Self> {
        named("BatchNorm", || {
            let (weight, bias) = scale_and_bias(&[channels], device)?;
            Ok(Self {
                // In `f32` whatever the parameters are: a small step of a 16-bit average would round away.
                running_mean: State::new(Tensor::zeros([channels], DType::F32, device)?)?,
                running_var: State::new(Tensor::ones([channels], DType::F32, device)?)?,
                num_batches_tracked: State::new(Tensor::full([], 0i64, device)?)?,
                training: Training::default(),
                momentum: 0.1,
                eps: EPS,
                path: LayerPath::default(),
                weight,
                bias,
            })
        })
    }

    /// How far each batch moves the running statistics towards its own: 0.1 by default.
    #[must_use]
    pub fn momentum(self, momentum: f32) -> Self {
        Self { momentum, ..self }
    }

    fn train(&self, x: &Tensor) -> Result<Tensor> {
        let (y, mean, variance) = x.batch_norm(&self.weight.value(), &self.bias.value(), self.eps)?;
        let (count, momentum) = (x.len() / mean.len().max(1), self.momentum);
        ensure!(
            count > 1,
            Shape,
            "training needs more than one value for each channel, and the shape is {:?}",
            x.shape()
        );
        ensure!((0.0..=1.0).contains(&momentum), Argument, "the momentum must be from 0 to 1, and is {momentum}");
        let moved = |running: &State, batch: Tensor, scale: f64| {
            (running.value() * (1.0 - momentum))?
                + batch.stop_gradient()?.cast(running.dtype())? * (f64::from(momentum) * scale)
        };
        let (mean, variance) = (
            moved(&self.running_mean, mean, 1.0)?,
            moved(&self.running_var, variance, count as f64 / (count - 1) as f64)?,
        );
        self.running_mean.assign(&mean)?;
        self.running_var.assign(&variance)?;
        self.num_batches_tracked.assign(&(self.num_batches_tracked.value() + 1)?)?;
        Ok(y)
    }
}

crate::module!(BatchNorm {
    weight,
    bias,
    running_mean,
    running_var,
    num_batches_tracked,
    training,
    momentum: _,
    eps: _,
    path: ""
});

layer!(BatchNorm, |layer, x| {
    if layer.training.get() {
        return layer.train(x);
    }
    x.batch_norm_with(
        &layer.weight.value(),
        &layer.bias.value(),
        &layer.running_mean.value(),
        &layer.running_var.value(),
        layer.eps,
    )
});

macro_rules! with_eps {
    ($($type:ident: $default:literal),*) => {$(
        impl $type {
            #[doc = concat!("What is added under the square root: `", $default, "` by default.")]
            #[must_use]
            pub fn eps(self, eps: f32) -> Self {
                Self { eps, ..self }
            }
        }
    )*};
}

with_eps!(LayerNorm: "1e-5", RmsNorm: "f32::EPSILON", GroupNorm: "1e-5", BatchNorm: "1e-5");
