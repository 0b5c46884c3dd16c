//! Resizing as a layer.

use super::layer;
use crate::error::{Result, ensure};
use crate::nn::LayerPath;
use crate::ops::ResizeOptions;

#[derive(Clone, Debug)]
enum Upsampling {
    Size(Vec<usize>),
    /// One for all axes, or one for each.
    Factors(Vec<f64>),
}

/// [`Tensor::resize`](crate::Tensor::resize) as a layer, for signals, images and volumes. It shrinks them too.
///
/// A factor only sets the result's size, which is rounded down, as with PyTorch's `recompute_scale_factor=True`.
///
/// ```
/// # use wspore::nn::{Cell, Upsample};
/// # use wspore::{Device, ResizeOptions, Tensor};
/// let x = Tensor::full([1, 1, 2, 3, 4], 1f32, &Device::auto()?)?;
/// assert_eq!(Upsample::by_factor(2.0, ResizeOptions::nearest()).construct(&x)?.shape(), [1, 1, 4, 6, 8]);
/// assert_eq!(Upsample::to_size([2, 5, 5], ResizeOptions::linear()).construct(&x)?.shape(), [1, 1, 2, 5, 5]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Upsample {
    result: Upsampling,
    options: ResizeOptions,
    path: LayerPath,
}

impl Upsample {
    /// A layer whose results have this `size`, with a value for each axis after the channels.
    pub fn to_size(size: impl AsRef<[usize]>, options: ResizeOptions) -> Self {
        Self { result: Upsampling::Size(size.as_ref().to_vec()), options, path: LayerPath::default() }
    }

    /// A layer that scales every axis after the channels by `factor`.
    pub fn by_factor(factor: f64, options: ResizeOptions) -> Self {
        Self::by_factors([factor], options)
    }

    /// A layer that scales each axis after the channels by a factor of its own.
    pub fn by_factors(factors: impl AsRef<[f64]>, options: ResizeOptions) -> Self {
        Self { result: Upsampling::Factors(factors.as_ref().to_vec()), options, path: LayerPath::default() }
    }

    fn size(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let factors = match &self.result {
            Upsampling::Size(size) => return Ok(size.clone()),
            Upsampling::Factors(factors) => factors,
        };
        let are_positive = factors.iter().all(|factor| factor.is_finite() && *factor > 0.0);
        ensure!(are_positive, Argument, "the factors {factors:?} must be finite and above 0");
        let fits = (3..=5).contains(&shape.len()) && (factors.len() == 1 || factors.len() == shape.len() - 2);
        ensure!(fits, Shape, "the factors {factors:?} are not for a signal, image or volume of shape {shape:?}");
        let scaled = |(&size, factor): (&usize, &f64)| (size as f64 * factor) as usize;
        Ok(shape[2..].iter().zip(factors.iter().cycle()).map(scaled).collect())
    }
}

crate::module!(Upsample { result: _, options: _, path: "" });
layer!(Upsample, |layer, x| x.resize(layer.size(x.shape())?, layer.options));
