//! Boxes as offsets from anchors, and within bounds.

use super::operands::float_pair;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::tensor::Tensor;

/// How [`box_encode`](Tensor::box_encode) and [`box_decode`](Tensor::box_decode) normalise their four deltas.
///
/// ```
/// # use wspore::BoxCoding;
/// let faster_rcnn = BoxCoding::default().stds([0.1, 0.1, 0.2, 0.2]);
/// assert_ne!(faster_rcnn, BoxCoding::default());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct BoxCoding {
    means: [f32; 4],
    stds: [f32; 4],
    max_ratio: f32,
}

impl Default for BoxCoding {
    fn default() -> Self {
        Self { means: [0.0; 4], stds: [1.0; 4], max_ratio: 62.5 }
    }
}

impl BoxCoding {
    /// What encoding subtracts from each delta. The default is 0.
    pub fn means(self, means: [f32; 4]) -> Self {
        Self { means, ..self }
    }

    /// What it then divides each by. The default is 1.
    pub fn stds(self, stds: [f32; 4]) -> Self {
        Self { stds, ..self }
    }

    /// The most that decoding grows or shrinks an anchor's side by. The default is 62.5, the reciprocal of MindSpore's
    /// `wh_ratio_clip`, and infinity sets no limit.
    pub fn max_ratio(self, max_ratio: f32) -> Self {
        Self { max_ratio, ..self }
    }

    /// Calls `code` on two tensors in `f32`, and on the means and the standard deviations.
    fn apply(self, a: &Tensor, b: &Tensor, code: &dyn Fn([Tensor; 4]) -> Result<Tensor>) -> Result<Tensor> {
        let Self { means, stds, max_ratio } = self;
        ensure!(means.iter().all(|mean| mean.is_finite()), Argument, "the means must be finite, and are {means:?}");
        ensure!(
            stds.iter().all(|std| std.is_normal()),
            Argument,
            "the stds must be finite and not 0, and are {stds:?}"
        );
        ensure!(max_ratio >= 1.0, Argument, "the greatest ratio must be at least 1, and is {max_ratio}");
        let [a, b] = float_pair(a, b)?;
        let [means, stds] = [means, stds].map(|four| Tensor::new([4], four, a.device()));
        code([wide_boxes(&a)?, wide_boxes(&b)?, means?, stds?])?.cast(a.dtype())
    }
}

fn wide_boxes(boxes: &Tensor) -> Result<Tensor> {
    let shape = boxes.shape();
    ensure!(shape.last() == Some(&4), Shape, "boxes and deltas need a last axis of 4, not shape {shape:?}");
    boxes.cast(DType::F32)
}

fn halves(boxes: &Tensor) -> Result<[Tensor; 2]> {
    Ok([boxes.narrow(..2, -1)?, boxes.narrow(2.., -1)?])
}

fn centers_and_sides(boxes: &Tensor) -> Result<[Tensor; 2]> {
    let [low, high] = halves(boxes)?;
    Ok([((&low + &high)? * 0.5)?, (high - low)?])
}

impl Tensor {
    /// The deltas that take `anchors` to these boxes, as in Faster R-CNN: the centre's shift in x and y as a part of
    /// the anchor's sides, and then the logarithms of the ratios of the sides. Both are `[.., 4]` of `left, top, right,
    /// bottom`, and broadcast together.
    ///
    /// MindSpore's `BoundingBoxEncode` adds a pixel to each side's length: add `[0, 0, 1, 1]` to both for that.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those, [`DType`](crate::ErrorKind::DType) unless both
    /// have the same float dtype, and [`Argument`](crate::ErrorKind::Argument) for a mean or a std that is not finite,
    /// a std of 0, or a greatest ratio below 1.
    ///
    /// ```
    /// # use wspore::{BoxCoding, Device, tensor};
    /// let device = Device::auto()?;
    /// let (anchor, truth) = (tensor!([0f32, 0.0, 4.0, 2.0], &device)?, tensor!([1f32, 1.0, 5.0, 3.0], &device)?);
    /// assert_eq!(truth.box_encode(&anchor, BoxCoding::default())?.to_vec::<f32>()?, [0.25, 0.5, 0.0, 0.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "bounding_box_encode")]
    pub fn box_encode(&self, anchors: &Tensor, coding: BoxCoding) -> Result<Tensor> {
        let encode = |[boxes, anchors, means, stds]: [Tensor; 4]| {
            let ([centers, sides], [origins, units]) = (centers_and_sides(&boxes)?, centers_and_sides(&anchors)?);
            Tensor::concat(&[(centers - origins)?.div(&units)?, (sides / units)?.log()?], -1)?.sub(means)? / stds
        };
        named("box_encode", || coding.apply(self, anchors, &encode))
    }

    /// The boxes that these deltas make of `anchors`: the inverse of [`Tensor::box_encode`], up to the greatest ratio.
    ///
    /// MindSpore's `BoundingBoxDecode` adds a pixel to each side's length, and clips. For its results, add `[0, 0, 1,
    /// 1]` to the anchors, subtract that from the boxes, and `clamp` them between 0 and `[width, height, width,
    /// height]`.
    ///
    /// # Errors
    /// As [`Tensor::box_encode`].
    ///
    /// ```
    /// # use wspore::{BoxCoding, Device, tensor};
    /// let device = Device::auto()?;
    /// let (anchor, deltas) = (tensor!([0f32, 0.0, 4.0, 2.0], &device)?, tensor!([0.25f32, 0.5, 0.0, 0.0], &device)?);
    /// assert_eq!(deltas.box_decode(&anchor, BoxCoding::default())?.to_vec::<f32>()?, [1.0, 1.0, 5.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "bounding_box_decode")]
    pub fn box_decode(&self, anchors: &Tensor, coding: BoxCoding) -> Result<Tensor> {
        let decode = |[deltas, anchors, means, stds]: [Tensor; 4]| {
            let ([shifts, growths], [origins, units]) =
                (halves(&(deltas * stds + means)?)?, centers_and_sides(&anchors)?);
            let (centers, most) = ((origins + shifts * &units)?, coding.max_ratio.ln());
            let radii = ((growths.clamp(-most, most)?.exp()? * units)? * 0.5)?;
            Tensor::concat(&[(&centers - &radii)?, (centers + radii)?], -1)
        };
        named("box_decode", || coding.apply(self, anchors, &decode))
    }

    /// Whether each of these `[.., 4]` boxes has its left and top at 0 or more, and its right and bottom within `size`.
    /// That is `[.., 2]` of `height, width`, and broadcasts against the boxes.
    ///
    /// MindSpore's `CheckValid` takes `height, width, ratio` and counts the pixel that a box ends on, so its size is
    /// `[height, width] * ratio - 1`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those, and [`DType`](crate::ErrorKind::DType) unless
    /// both have the same float dtype.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let device = Device::auto()?;
    /// let boxes = tensor!([[0f32, 0.0, 8.0, 4.0], [0.0, 0.0, 4.0, 8.0]], &device)?;
    /// assert_eq!(boxes.box_is_inside(&tensor!([4f32, 8.0], &device)?)?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "check_valid")]
    pub fn box_is_inside(&self, size: &Tensor) -> Result<Tensor> {
        named("box_is_inside", || {
            let [boxes, size] = float_pair(self, size)?;
            let ([low, high], given) = (halves(&wide_boxes(&boxes)?)?, size.shape());
            ensure!(given.last() == Some(&2), Shape, "the size needs a last axis of 2, not shape {given:?}");
            low.ge(0.0)?.logical_and(high.le(size.cast(DType::F32)?.flip(-1)))?.all(-1)
        })
    }
}
