//! The norms, as users call them.

use super::normalize::{Kind, Normalize};
use crate::error::Result;
use crate::tensor::{Tensor, apply, apply_all};

impl Tensor {
    /// `(x - mean) / sqrt(variance + eps) * weight + bias`, in the same shape. The statistics are over the last axes,
    /// whose sizes are the shape of `weight` and of `bias`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes do not fit, [`DType`](crate::ErrorKind::DType) unless all
    /// share `f32`, `f16` or `bf16`, and [`Argument`](crate::ErrorKind::Argument) if `eps` is negative or not finite.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (weight, bias) = (Tensor::full([2], 1f32, &device)?, Tensor::full([2], 5f32, &device)?);
    /// let y = Tensor::new([1, 2], [10f32, 30.0], &device)?.layer_norm(&weight, &bias, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [4.0, 6.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn layer_norm(&self, weight: &Tensor, bias: &Tensor, eps: f32) -> Result<Tensor> {
        apply(Normalize::new(Kind::Layer, eps), &[self, weight, bias])
    }

    /// `x / sqrt(mean(x²) + eps) * weight`, in the same shape. The mean is over the last axes, whose sizes are the
    /// shape of `weight`.
    ///
    /// # Errors
    /// As [`layer_norm`](Self::layer_norm).
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let y = Tensor::new([2], [-8f32, 8.0], &device)?.rms_norm(&Tensor::full([2], 3f32, &device)?, 1e-6)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-3.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn rms_norm(&self, weight: &Tensor, eps: f32) -> Result<Tensor> {
        apply(Normalize::new(Kind::Rms, eps), &[self, weight])
    }

    /// Normalises `[samples, channels, ..]` over each of `groups` runs of channels in each sample, and then applies
    /// `weight` and `bias`, which are `[channels]`. The shape stays the same.
    ///
    /// # Errors
    /// As [`layer_norm`](Self::layer_norm). Also [`Argument`](crate::ErrorKind::Argument) if `groups` is zero, and
    /// [`Shape`](crate::ErrorKind::Shape) if it does not divide the channels.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (weight, bias) = (Tensor::full([4], 1f32, &device)?, Tensor::full([4], 0f32, &device)?);
    /// let y = Tensor::new([1, 4], [1f32, 3.0, 90.0, 10.0], &device)?.group_norm(&weight, &bias, 2, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn group_norm(&self, weight: &Tensor, bias: &Tensor, groups: usize, eps: f32) -> Result<Tensor> {
        apply(Normalize::new(Kind::Group(groups), eps), &[self, weight, bias])
    }

    /// Normalises each channel of `[samples, channels, ..]` by its statistics in this batch, and then applies `weight`
    /// and `bias`, which are `[channels]`.
    ///
    /// Returns the result, in the same shape, with the mean and the variance that it used. Those are `f32` of shape
    /// `[channels]`, for running statistics: no gradient flows through them, and the variance is the population's.
    ///
    /// # Errors
    /// As [`layer_norm`](Self::layer_norm).
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let (weight, bias) = (Tensor::full([1], 1f32, &device)?, Tensor::full([1], 0f32, &device)?);
    /// let (y, mean, variance) = Tensor::new([2, 1], [1f32, 5.0], &device)?.batch_norm(&weight, &bias, 1e-5)?;
    /// assert_eq!(y.round()?.to_vec::<f32>()?, [-1.0, 1.0]);
    /// assert_eq!((mean.item::<f32>()?, variance.item::<f32>()?), (3.0, 4.0));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn batch_norm(&self, weight: &Tensor, bias: &Tensor, eps: f32) -> Result<(Tensor, Tensor, Tensor)> {
        let results = apply_all(Normalize::new(Kind::Batch, eps), &[self, weight, bias])?;
        Ok((results[0].clone(), results[1].stop_gradient()?, results[2].stop_gradient()?))
    }

    /// As [`batch_norm`](Self::batch_norm), but by a given `mean` and `variance` of shape `[channels]`, which are
    /// `f32` or this tensor's dtype.
    ///
    /// # Errors
    /// As [`layer_norm`](Self::layer_norm).
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let [weight, bias, mean, variance] = [1f32, 0.0, 3.0, 4.0].map(|value| Tensor::full([1], value, &device));
    /// let x = Tensor::new([1, 1], [9f32], &device)?;
    /// let y = x.batch_norm_with(&weight?, &bias?, &mean?, &variance?, 1e-5)?;
    /// assert!((y.item::<f32>()? - 3.0).abs() < 1e-4);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn batch_norm_with(
        &self,
        weight: &Tensor,
        bias: &Tensor,
        mean: &Tensor,
        variance: &Tensor,
        eps: f32,
    ) -> Result<Tensor> {
        apply(Normalize::new(Kind::Given, eps), &[self, weight, bias, mean, variance])
    }
}
