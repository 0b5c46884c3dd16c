//! Convolutions.

use super::layout::along;
use super::pad::{filling, pad_or_crop};
use super::window::{AutoPad, Slide, conv_options, each, extent, sizes};
use crate::error::{Result, ensure, error};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::ops::{Align, Conv3dOptions, ConvOptions, GridSampleOptions, INFER};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("Col2Im", col2im).settings(&[1, 2]),
    one("Conv", conv),
    one("ConvTranspose", conv_transpose),
    one("DeformConv", deform_conv).widening(),
];

pub(super) fn with_bias(y: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    bias.map_or(Ok(y.clone()), |bias| &y + along(&bias, 1, y.rank()))
}

fn too_many_axes(count: usize) -> crate::Error {
    error!(Limit, "a window of {count} axes is not supported")
}

fn conv(call: &NodeCall) -> Result<Tensor> {
    let (x, weight, groups) = (call.tensor(0)?, call.tensor(1)?, call.or("group", 1)?);
    let slides = &Slide::over(call, x.shape(), extent(weight.shape())?)?;
    let y = match slides.len() {
        1 => x.conv1d(&weight, conv_options!(ConvOptions, 2, slides, groups)),
        2 => x.conv2d(&weight, conv_options!(ConvOptions, 2, slides, groups)),
        3 => x.conv3d(&weight, conv_options!(Conv3dOptions, 3, slides, groups)),
        count => Err(too_many_axes(count)),
    };
    with_bias(y?, call.optional(2)?)
}

fn conv_transpose(call: &NodeCall) -> Result<Tensor> {
    let (x, weight, groups) = (call.tensor(0)?, call.tensor(1)?, call.or("group", 1)?);
    let (mut slides, auto_pad) =
        (Slide::as_given(call, extent(x.shape())?, extent(weight.shape())?)?, AutoPad::of(call)?);
    let (count, wanted) = (slides.len(), call.or::<Vec<usize>>("output_shape", Vec::new())?);
    ensure!(wanted.is_empty() || wanted.len() >= count, Argument, "output_shape must have {count} sizes");
    for (at, (slide, extra)) in slides.iter_mut().zip(sizes(call, "output_padding", count, 0)?).enumerate() {
        // Some exporters list the batch and the channels too.
        let wanted = wanted.len().checked_sub(count).map(|first| wanted[first + at] as i64);
        if let Some(size) = wanted.or(auto_pad.is_same().then_some(slide.size * slide.stride)) {
            let total = slide.reach(slide.size) + extra - size;
            slide.pads = if total < 0 { [0, total] } else { auto_pad.split(total) };
        }
        slide.pads[1] -= extra;
    }
    let slides = &slides;
    let y = match count {
        1 => x.conv_transpose1d(&weight, conv_options!(ConvOptions, 2, slides, groups)),
        2 => x.conv_transpose2d(&weight, conv_options!(ConvOptions, 2, slides, groups)),
        3 => x.conv_transpose3d(&weight, conv_options!(Conv3dOptions, 3, slides, groups)),
        count => Err(too_many_axes(count)),
    }?;
    // Negative padding adds pixels that no patch reaches.
    let unreached = Vec::from_iter(slides.iter().map(|slide| [0, (-slide.pads[1]).max(0)]));
    with_bias(pad_or_crop(&y, &unreached, filling(&y, 0))?, call.optional(2)?)
}

fn col2im(call: &NodeCall) -> Result<Tensor> {
    let slides = &Slide::as_given(call, &call.read::<Vec<usize>>(1)?, &call.read::<Vec<usize>>(2)?)?;
    if slides.len() > 2 {
        return Err(too_many_axes(slides.len()));
    }
    let (size, kernel) = (each(slides, 1, |slide| slide.size), each(slides, 1, |slide| slide.kernel));
    let images = call.tensor(0)?.fold(size, kernel, conv_options!(ConvOptions, 2, slides, 1))?;
    if slides.len() == 1 { images.squeeze(2) } else { Ok(images) }
}

/// A convolution as the product of weights with patches, which are `[batch, channels * taps, places]`.
fn weigh_patches(patches: &Tensor, weight: &Tensor, groups: usize, places: &[usize]) -> Result<Tensor> {
    let (batch, filters) = (patches.shape()[0], weight.shape()[0]);
    ensure!(groups > 0 && filters % groups == 0, Shape, "{filters} filters do not make {groups} groups");
    let rows = weight.reshape([groups, filters / groups, INFER])?;
    let y = rows.matmul(&patches.reshape([batch, groups, rows.shape()[2], patches.shape()[2]])?)?;
    y.reshape([&[batch, filters], places].concat())
}

/// An exact convolution of integers, by im2col.
pub(super) fn integer_conv(call: &NodeCall, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let slides = &Slide::over(call, x.shape(), extent(weight.shape())?)?;
    let images = match slides.len() {
        1 => x.unsqueeze(2)?,
        2 => x.clone(),
        count => return Err(too_many_axes(count)),
    };
    let patches = images.unfold(each(slides, 1, |slide| slide.kernel), conv_options!(ConvOptions, 2, slides, 1))?;
    let places = slides.iter().map(|slide| Ok(slide.places(false)? as usize)).collect::<Result<Vec<_>>>()?;
    weigh_patches(&patches, weight, call.or("group", 1)?, &places)
}

/// Samples each tap of each patch at its own offset, and weighs the patches.
fn deform_conv(call: &NodeCall) -> Result<Tensor> {
    let ((x, [batch, channels, height, width]), (weight, [_, _, kernel @ ..])) =
        (call.ranked::<4>(0)?, call.ranked::<4>(1)?);
    let ((offsets, [_, _, rows, columns]), groups) = (call.ranked(2)?, call.or("offset_group", 1usize)?);
    let (slides, taps) = (Slide::over(call, x.shape(), &kernel)?, kernel[0] * kernel[1]);
    let fits = [slides[0].places(false)?, slides[1].places(false)?] == [rows as i64, columns as i64];
    ensure!(fits && groups > 0, Shape, "the offsets {} do not fit the result", offsets.ty());
    let images = batch.saturating_mul(groups);
    let offsets = offsets.reshape([images, kernel[0], kernel[1], 2, rows, columns])?;
    // From -1 to 1 across the image.
    let coordinate = |at: usize| {
        let Slide { size, stride, dilation, pads, .. } = slides[at];
        let ramp = |count, step: i64, axis| along(&(call.ramp(count)? * step)?, axis, 5);
        let pixel = ((ramp(kernel[at], dilation, 1 + at)? + ramp([rows, columns][at], stride, 3 + at))? - pads[0])?;
        (((offsets.at(at as isize, 3)? + pixel.cast(x.dtype()))? + 0.5)? * (2.0 / size as f32))? - 1.0
    };
    let grid = Tensor::stack(&[coordinate(1)?, coordinate(0)?], -1)?.reshape([images, taps, rows * columns, 2])?;
    let options = GridSampleOptions::default().align(Align::Edges);
    let mut patches = x.reshape([images, channels / groups, height, width])?.grid_sample(&grid, options)?;
    if let Some(mask) = call.optional(4)? {
        patches = (patches * mask.reshape([images, 1, taps, rows * columns]))?;
    }
    let patches = patches.reshape([batch, INFER, rows * columns])?;
    with_bias(weigh_patches(&patches, &weight, call.or("group", 1)?, &[rows, columns])?, call.optional(3)?)
}
