//! RoIAlign as users call it.

use super::bins::{NAME, PoolRegions};
use super::operands::Regions;
use super::options::RoiAlignOptions;
use crate::error::{Result, ensure, named};
use crate::ops::Pair;
use crate::tensor::{Tensor, apply};

const MOST_SAMPLES: usize = 1 << 16;

impl Tensor {
    /// Cuts each of `boxes`, which are `[count, 4]`, into `size` bins, and averages bilinear samples of images `[batch,
    /// channels, height, width]` in each. `image_indices` has the index of each box's image, and the result is `[count,
    /// channels, size[0], size[1]]`.
    ///
    /// A box is `left, top, right, bottom`, and gives NaN unless it is finite. A sample more than a pixel outside the
    /// outer ones counts as zero, and others clamp to the image. Only the images get gradient, with the same bits on
    /// every run.
    ///
    /// MindSpore's `ROIAlign` is the form that is not `aligned`, with the indices as the boxes' first column. That is
    /// with a `roi_end_mode` of 0. Its default of 1 adds a pixel to each side's length, and lets a scaled side be under
    /// 1: use the `aligned` form, and add `[0, 0, 1, 1]` and `0.5 / scale` to the boxes.
    ///
    /// # Errors
    /// As [`Tensor::crop_and_resize`], and [`Argument`](crate::ErrorKind::Argument) for a scale that is not finite or
    /// too many samples.
    ///
    /// ```
    /// # use wspore::{Device, RoiAlignOptions, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 1, 4], [1f32, 3.0, 5.0, 9.0], &device)?;
    /// let (boxes, images) = (Tensor::new([1, 4], [0f32, 0.0, 4.0, 1.0], &device)?, Tensor::new([1], [0], &device)?);
    /// let pooled = x.roi_align(&boxes, &images, [1, 2], RoiAlignOptions::default().aligned(true))?;
    /// assert_eq!(pooled.to_vec::<f32>()?, [2.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn roi_align(
        &self,
        boxes: &Tensor,
        image_indices: &Tensor,
        size: impl Into<Pair>,
        options: RoiAlignOptions,
    ) -> Result<Tensor> {
        pool([self, boxes, image_indices], size.into().0, options)
    }
}

fn pool(operands: [&Tensor; 3], bins: [usize; 2], options: RoiAlignOptions) -> Result<Tensor> {
    let RoiAlignOptions { scale, samples, aligned } = options;
    named(NAME, || {
        ensure!(scale.is_finite(), Argument, "the scale must be finite, and is {scale}");
        ensure!(samples <= MOST_SAMPLES, Argument, "{samples} samples a side are more than {MOST_SAMPLES}");
        let Regions { x, boxes, images } = Regions::new(NAME, operands, bins)?;
        let (image_count, size) = (x.shape()[0], [x.shape()[2], x.shape()[3]]);
        let op = PoolRegions { image_count, size, bins, samples, is_aligned: aligned, is_adjoint: false };
        apply(op, &[&x, &(boxes.stop_gradient()? * scale)?, &images])
    })
}
