//! Sampling at given places, and non-maximum suppression.

use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::ops::{Align, GridSampleOptions, Order, RoiAlignOptions, SampleMode, SamplePadding};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("AffineGrid", affine_grid).settings(&[1]),
    one("GridSample", grid_sample),
    one("NonMaxSuppression", non_max_suppression).settings(&[2, 3, 4]),
    one("RoiAlign", roi_align),
];

fn align(call: &NodeCall) -> Result<Align> {
    Ok(if call.or("align_corners", false)? { Align::Corners } else { Align::Edges })
}

fn affine_grid(call: &NodeCall) -> Result<Tensor> {
    call.tensor(0)?.affine_grid(call.read::<Vec<usize>>(1)?.get(2..).unwrap_or_default(), align(call)?)
}

fn grid_sample(call: &NodeCall) -> Result<Tensor> {
    use SampleMode::{Cubic, Linear, Nearest};
    use SamplePadding::{Edge, Reflect, Zeros};
    let modes = [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    let padding = call.choice("padding_mode", &[("zeros", Zeros), ("border", Edge), ("reflection", Reflect)])?;
    let options = GridSampleOptions::default().mode(call.choice("mode", &modes)?).padding(padding).align(align(call)?);
    let (x, grid) = (call.tensor(0)?, call.tensor(1)?);
    let dtype = if x.dtype() == grid.dtype() { x.dtype() } else { DType::F32 };
    ensure!(x.dtype() != DType::F64, DType, "f64 is only stored, moved and cast");
    x.cast(dtype)?.grid_sample(&grid.cast(dtype)?, options)?.cast(x.dtype())
}

fn roi_align(call: &NodeCall) -> Result<Tensor> {
    let is_aligned =
        call.choice("coordinate_transformation_mode", &[("half_pixel", true), ("output_half_pixel", false)])?;
    let options = RoiAlignOptions::default()
        .scale(call.or("spatial_scale", 1.0)?)
        .samples(call.or("sampling_ratio", 0isize)?.max(0) as usize)
        .aligned(is_aligned && call.node.version >= 16);
    let size = [call.or("output_height", 1usize)?, call.or("output_width", 1)?];
    call.tensor(0)?.roi_align(&call.tensor(1)?, &call.tensor(2)?, size, options)
}

/// Gives `[sample, class, box]` for each box that is kept. Only their number is waited for.
fn non_max_suppression(call: &NodeCall) -> Result<Tensor> {
    let ((boxes, [_, _, _]), (scores, [batch, classes, count])) = (call.ranked(0)?, call.ranked(1)?);
    let (most, threshold) = (call.read_optional(2)?.unwrap_or(0i64), call.read_optional(3)?.unwrap_or(0f32));
    let (sorted, order) = scores.sort(2, Order::Descending)?;
    let is_candidate = match call.optional(4)? {
        Some(least) => sorted.gt(least.reshape([]))?,
        None => Tensor::full(sorted.shape(), true, call.device)?,
    };
    if scores.is_empty() {
        return Tensor::zeros([0, 3], DType::I64, call.device);
    }
    // Either pair of opposite corners may be given, or a centre and a size.
    let [a, b] = [boxes.narrow(..2, 2)?, boxes.narrow(2.., 2)?];
    let [a, b] = if call.or("center_point_box", false)? { [(&a - &b / 2.0)?, (&a + &b / 2.0)?] } else { [a, b] };
    let boxes = Tensor::concat(&[a.minimum(&b)?, a.maximum(&b)?], 2)?;
    let survivors = |list: usize| {
        let (sample, class) = ((list / classes) as isize, (list % classes) as isize);
        boxes.at(sample, 0)?.nms_mask(&scores.at(sample, 0)?.at(class, 0)?, threshold)
    };
    let survives = Tensor::stack(&(0..batch * classes).map(survivors).collect::<Result<Vec<_>>>()?, 0)?;
    let is_kept = survives.reshape([batch, classes, count])?.gather_elements(&order, 2)?.logical_and(is_candidate)?;
    let found = is_kept.logical_and(is_kept.cast(DType::I32)?.cumsum(2)?.le(most.clamp(0, count as i64)))?.nonzero()?;
    Tensor::concat(&[found.narrow(..2, 1)?, order.gather_nd(&found)?.unsqueeze(1)?], 1)?.cast(DType::I64)
}
