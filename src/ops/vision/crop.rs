//! Crops that are resized by interpolation.

use super::operands::{Regions, numbered};
use super::options::{CropOptions, SampleMode, SamplePadding};
use super::points::SamplePoints;
use super::sampling::{Coordinates, Sampling};
use crate::dtype::DType;
use crate::error::{Result, named};
use crate::layout::Shape;
use crate::ops::Pair;
use crate::tensor::{Tensor, apply};

const NAME: &str = "crop_and_resize";

/// `[boxes, count]` places from one side of each box to the other, in pixels, of which `last` is the last.
fn places_across(boxes: &Tensor, axis: isize, last: f32, count: usize) -> Result<Tensor> {
    let side = |corner| boxes.at(corner, 1)?.unsqueeze(1)? * last;
    let (start, stop) = (side(axis)?, side(axis + 2)?);
    if count == 1 {
        return (start + stop)? * 0.5;
    }
    // Whole weights and one division put a box's side exactly on the image's, where a running sum could overshoot.
    let (steps, intervals) = (numbered(count, boxes)?.cast(DType::F32)?, (count - 1) as f32);
    ((start * (intervals - &steps))? + stop * steps)? / intervals
}

fn crop(Regions { x, boxes, images }: Regions, [rows, columns]: [usize; 2], options: CropOptions) -> Result<Tensor> {
    let (count, sizes) = (images.len(), Shape::from_slice(&[x.shape()[3], x.shape()[2]]));
    let along = |axis: usize, shape: [usize; 3]| {
        let last = (sizes[axis] - 1) as f32;
        let places = places_across(&boxes, axis as isize, last, shape[2 - axis])?.reshape(shape)?;
        let is_outside = places.lt(0.0)?.logical_or(places.gt(last))?;
        let places = if options.mode == SampleMode::Nearest { (places + 0.5)?.floor()? } else { places };
        Result::Ok((places.broadcast_to([count, rows, columns])?, is_outside))
    };
    let ((across, is_beside), (down, is_beyond)) = (along(0, [count, 1, columns])?, along(1, [count, rows, 1])?);
    let places = Tensor::stack(&[across, down], 3)?.reshape([count, rows * columns, 2])?;
    let (padding, coordinates) = (SamplePadding::Edge, Coordinates::Pixels);
    let sampling = Sampling { name: NAME, mode: options.mode, padding, coordinates, sizes, orders: [0; 3] };
    let crops =
        apply(SamplePoints(sampling), &[&x, &places, &images])?.reshape([count, x.shape()[1], rows, columns])?;
    is_beside.logical_or(is_beyond)?.unsqueeze(1)?.select(options.extrapolation, crops)
}

impl Tensor {
    /// Cuts `boxes`, which are `[count, 4]`, from images `[batch, channels, height, width]` and resizes them to
    /// `[count, channels, size[0], size[1]]`. `image_indices` has the index of each box's image.
    ///
    /// A box is `left, top, right, bottom`, where 0 and 1 are the centres of the outer pixels, and one that is inverted
    /// flips its crop. The crop's outer pixels lie on the box's sides, or a single one in its middle. A half rounds up
    /// to the nearest pixel. Both the images and the boxes get gradient.
    ///
    /// MindSpore's and TensorFlow's op has channels last and boxes of `top, left, bottom, right`. For its results,
    /// `permute` the images by `[0, 3, 1, 2]`, `gather` the boxes' columns `[1, 0, 3, 2]`, and `permute` the crops by
    /// `[0, 2, 3, 1]`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those or an image has no pixel,
    /// [`DType`](crate::ErrorKind::DType) unless images and boxes have the same float dtype and the indices are
    /// integers, and [`Argument`](crate::ErrorKind::Argument) for a size of 0. An index outside `0..batch` is an
    /// [`Index`](crate::ErrorKind::Index) error when the result is read.
    ///
    /// ```
    /// # use wspore::{CropOptions, Device, Tensor, tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 1, 3], [0f32, 4.0, 8.0], &device)?;
    /// let (boxes, images) = (tensor!([[0.25f32, 0.0, 1.25, 1.0]], &device)?, tensor!([0], &device)?);
    /// let crop = x.crop_and_resize(&boxes, &images, [1, 3], CropOptions::default().extrapolation(-1.0))?;
    /// assert_eq!(crop.to_vec::<f32>()?, [2.0, 6.0, -1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn crop_and_resize(
        &self,
        boxes: &Tensor,
        image_indices: &Tensor,
        size: impl Into<Pair>,
        options: CropOptions,
    ) -> Result<Tensor> {
        let size = size.into().0;
        named(NAME, || crop(Regions::new(NAME, [self, boxes, image_indices], size)?, size, options))
    }
}
