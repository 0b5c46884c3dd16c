//! The checks that these ops share, and the list that names each box's image.

use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::HostArray;
use crate::layout::same_dtype;
use crate::tensor::{BatchCall, Tensor};

/// Two tensors that share a float dtype, as `autocast` makes them.
pub(super) fn float_pair(a: &Tensor, b: &Tensor) -> Result<[Tensor; 2]> {
    let pair = Tensor::promoted(&[a, b])?;
    same_dtype(&[pair[0].ty().clone(), pair[1].ty().clone()])?.require(Domain::Floats)?;
    Ok([pair[0].clone(), pair[1].clone()])
}

/// The length of a list of boxes.
pub(super) fn box_count(boxes: &Tensor) -> Result<usize> {
    let shape = boxes.shape();
    ensure!(matches!(shape, [_, 4]), Shape, "boxes must be [count, 4], not shape {shape:?}");
    Ok(shape[0])
}

/// The corners of a box, by its position among all.
pub(super) fn box_at(boxes: &HostArray, at: usize) -> [f64; 4] {
    [0, 1, 2, 3].map(|corner| boxes.get(4 * at + corner).float())
}

/// `0..count` as `i32`, where `count` is a size of a tensor.
pub(super) fn numbered(count: usize, beside: &Tensor) -> Result<Tensor> {
    Tensor::arange(0, count as i32, 1, beside.device())
}

/// The operands of an op that cuts boxes from images.
pub(super) struct Regions {
    pub x: Tensor,
    /// In `f32`.
    pub boxes: Tensor,
    /// Each box's image, as a checked `i32`.
    pub images: Tensor,
}

impl Regions {
    pub fn new(name: &'static str, [x, boxes, images]: [&Tensor; 3], size: [usize; 2]) -> Result<Self> {
        let [x, boxes] = float_pair(x, boxes)?;
        let (shape, count, listed) = (x.shape(), box_count(&boxes)?, images.shape());
        let has_pixels = shape.len() == 4 && !shape[2..].contains(&0);
        ensure!(has_pixels, Shape, "needs [batch, channels, height, width] with a pixel, not shape {shape:?}");
        ensure!(listed == [count], Shape, "{count} boxes need as many image indices, not shape {listed:?}");
        ensure!(!size.contains(&0), Argument, "the size must be positive, and is {size:?}");
        x.ty().with_shape([count, shape[1], size[0], size[1]]).check_limits()?;
        let images = numbered(shape[0], &x)?.lookup(name, images)?;
        Ok(Self { boxes: boxes.cast(DType::F32)?, images, x })
    }
}

/// The list of images at `input` under `vmap`, with the samples end to end. Each has `stride` images of its own, or
/// shares them if that is 0.
pub(super) fn batched_images(call: &BatchCall, input: usize, stride: usize) -> Result<Tensor> {
    if stride == 0 {
        return call.merged(input);
    }
    let firsts = (numbered(call.size, call.inputs[input])? * stride)?;
    (call.whole(input)? + firsts.unsqueeze(1))?.flatten(0)
}

/// The inputs of an op on images, places in them and the list of images under `vmap`. Shared images are not copied.
pub(super) fn batched_reading(call: &BatchCall, input: usize) -> Result<Tensor> {
    match input {
        0 if !call.is_batched[0] => Ok(call.inputs[0].clone()),
        2 => batched_images(call, 2, if call.is_batched[0] { call.shape(0)[0] } else { 0 }),
        _ => call.merged(input),
    }
}
