use wspore::DType::*;
use wspore::nn::loss::{self, CtcOptions, Reduction};
use wspore::{
    Align, BoxCoding, CropOptions, GridSampleOptions, Result, RoiAlignOptions, SampleMode, SamplePadding, Tensor,
};

use super::{Case, Row, row};
use crate::draw::{Draw, Size};

pub fn rows() -> Vec<Row> {
    vec![
        row("grid_sample", &[F32], |draw| warp(draw, SampleMode::Linear, 2)),
        row("grid_sample_of_volumes", &[F32], |draw| {
            let mode = pick(draw, [SampleMode::Linear, SampleMode::Linear, SampleMode::Nearest]);
            warp(draw, mode, 3).order(1)
        }),
        row("grid_sample_bicubic", &[F32], |draw| warp(draw, SampleMode::Cubic, 2).order(1)),
        row("affine_grid", &[F32], |draw| {
            let (axes, align) = (draw.rng.usize(2..=3), pick(draw, [Align::Edges, Align::Corners]));
            let (batch, size) = (count(draw, 9), sizes(draw, axes));
            Case::new([draw.tensor(&[batch, axes, axes + 1])], move |x| x[0].affine_grid(&size, align)).order(0)
        }),
        row("crop_and_resize", &[F32], |draw| {
            let (x, count, images) = images_to_cut(draw);
            let mode = pick(draw, [SampleMode::Linear, SampleMode::Linear, SampleMode::Nearest]);
            // Only a box's own sides are sure to lie clear of the pixels, where finite differences would cross a kink.
            let size = if draw.is_measurable() { [2, 2] } else { [draw.rng.usize(1..5), draw.rng.usize(1..5)] };
            let options = CropOptions::default().mode(mode).extrapolation(0.5);
            let inputs = [x, draw.floats(&[count, 4], -0.2..1.2), images];
            Case::new(inputs, move |x| x[0].crop_and_resize(&x[1], &x[2], size, options)).order(0)
        }),
        row("roi_align", &[F32], |draw| {
            let (x, count, images) = images_to_cut(draw);
            let (size, samples) = ([draw.rng.usize(1..4), draw.rng.usize(1..4)], pick(draw, [0, 0, 1, 2]));
            let options = RoiAlignOptions::default().scale(0.25).samples(samples).aligned(draw.rng.bool());
            // Boxes get no gradient, so they are integers here. No sample lands on the line where it turns to zero.
            let reach = 4 * x.shape()[2] as i128;
            let inputs = [x, draw.integers(&[count, 4], -8..reach + 8, I32), images];
            Case::new(inputs, move |x| {
                let boxes = upright(&(x[1].cast(F32)? + 0.25)?, 6.0)?;
                x[0].roi_align(&boxes, &x[2], size, options)
            })
        }),
        row("box_iou", &[F32], |draw| {
            let (count, others, is_over_union) = (count(draw, 60), draw.rng.usize(1..5), draw.rng.bool());
            let corners = draw.distinct(&[count + others, 4]).split([count, others], 0).expect("the sizes add up");
            Case::new(corners, move |x| {
                let (a, b) = (upright(&x[0], 1.5)?, upright(&x[1], 1.5)?);
                if is_over_union { a.box_iou(&b) } else { a.box_iof(&b) }
            })
            .order(0)
        }),
        row("box_coding", &[F32], |draw| {
            let (count, coding) = (count(draw, 60), BoxCoding::default().means([0.1, 0.0, -0.2, 0.3]).stds([0.5; 4]));
            let inputs = [draw.floats(&[count, 4], 0.0..1.0), draw.floats(&[4], 0.0..1.0)];
            let all = move |x: &[Tensor], _: &_| {
                let (boxes, anchor) = (upright(&x[0], 2.0)?, upright(&x[1], 2.0)?);
                let is_inside = boxes.box_is_inside(&anchor.narrow(2.., 0)?)?;
                Ok(vec![boxes.box_encode(&anchor, coding)?, x[0].box_decode(&anchor, coding)?, is_inside])
            };
            Case::many(inputs, all).order(0)
        }),
        row("nms", &[F32], |draw| {
            Case::new(scored_boxes(draw), |x| upright(&x[0].cast(F32)?, 12.0)?.nms(&x[1], 0.3)).not_differentiable()
        }),
        row("nms_mask", &[F32], |draw| {
            let mask = |x: &[Tensor]| upright(&x[0].cast(F32)?, 12.0)?.nms_mask(&x[1], 0.3);
            Case::new(scored_boxes(draw), mask).not_differentiable()
        }),
        row("ctc_loss", &[F32], |draw| {
            let (batch, classes) = (count(draw, 3), draw.rng.usize(2..6));
            let (frames, longest) = if draw.size == Size::Large { (20, 7) } else { (5, draw.rng.usize(..4)) };
            let reduction = pick(draw, [Reduction::None, Reduction::Mean, Reduction::Sum]);
            let options = CtcOptions::from(reduction).blank(draw.rng.usize(..classes)).zero_infinity(true);
            let inputs = [
                draw.tensor(&[frames, batch, classes]),
                draw.integers(&[batch, longest], 0..classes as i128, I32),
                draw.integers(&[batch], frames as i128 / 2..frames as i128 + 1, I32),
                draw.integers(&[batch], longest as i128 / 2..longest as i128 + 1, I32),
            ];
            Case::new(inputs, move |x| loss::ctc_loss(&x[0], &x[1], &x[2], &x[3], options)).order(1)
        }),
    ]
}

fn pick<T: Copy, const N: usize>(draw: &mut Draw, choices: [T; N]) -> T {
    choices[draw.rng.usize(..N)]
}

fn count(draw: &mut Draw, large: usize) -> usize {
    match draw.size {
        Size::Small => draw.rng.usize(1..4),
        Size::Large => large + draw.rng.usize(..=large / 4),
        Size::Empty => 0,
    }
}

/// Up to 4 pixels a side, no drawn place is within a finite difference of a pixel.
fn sizes(draw: &mut Draw, axes: usize) -> Vec<usize> {
    (0..axes).map(|_| draw.rng.usize(if draw.size == Size::Large { 5..8 } else { 1..5 })).collect()
}

fn warp(draw: &mut Draw, mode: SampleMode, axes: usize) -> Case {
    let padding = pick(draw, [SamplePadding::Zeros, SamplePadding::Edge, SamplePadding::Reflect]);
    let align = pick(draw, [Align::Edges, Align::Corners]);
    let options = GridSampleOptions::default().mode(mode).padding(padding).align(align);
    let (batch, channels) = (draw.rng.usize(1..3), draw.rng.usize(1..6));
    let image = [vec![batch, channels], sizes(draw, axes)].concat();
    let grid = [vec![batch, count(draw, 7)], vec![2; axes - 1], vec![axes]].concat();
    Case::new([draw.tensor(&image), draw.floats(&grid, -1.5..1.5)], move |x| x[0].grid_sample(&x[1], options))
}

/// Images, a number of boxes, and the image of each.
fn images_to_cut(draw: &mut Draw) -> (Tensor, usize, Tensor) {
    let (batch, count) = (draw.rng.usize(1..3), count(draw, 33));
    let shape = [vec![batch, draw.rng.usize(1..6)], sizes(draw, 2)].concat();
    (draw.tensor(&shape), count, draw.integers(&[count], 0..batch as i128, I32))
}

/// Enough for two blocks.
fn scored_boxes(draw: &mut Draw) -> [Tensor; 2] {
    let count = count(draw, 260);
    [draw.integers(&[count, 4], 0..24, I32), draw.tensor(&[count])]
}

/// Boxes whose right and bottom have moved by `margin`, so that few are inverted.
fn upright(corners: &Tensor, margin: f32) -> Result<Tensor> {
    Tensor::concat(&[corners.narrow(..2, -1)?, (corners.narrow(2.., -1)? + margin)?], -1)
}
