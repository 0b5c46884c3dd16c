//! Padding, where a negative width crops.

use crate::dtype::{Number, Scalar};
use crate::error::{Result, ensure};
use crate::layout::{Slice, resolve_axes};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::ops::PadMode;
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] =
    &[one("CenterCropPad", center_crop_pad).settings(&[1]), one("Pad", pad).settings(&[1, 2, 3])];

pub(super) fn filling(x: &Tensor, number: impl Into<Number>) -> PadMode {
    PadMode::Constant(Scalar { dtype: x.dtype(), number: number.into().cast(x.dtype()) })
}

/// `widths` are for the last axes.
pub(super) fn pad_or_crop(x: &Tensor, widths: &[[i64; 2]], mode: PadMode) -> Result<Tensor> {
    ensure!(widths.len() <= x.rank(), Shape, "{} has fewer than {} axes", x.ty(), widths.len());
    let all = || std::iter::repeat_n([0; 2], x.rank() - widths.len()).chain(widths.iter().copied());
    let fits = |([before, after], &size): ([i64; 2], &usize)| {
        [before, after].iter().all(|&width| i32::try_from(width).is_ok()) && size as i64 + before + after >= 0
    };
    ensure!(all().zip(x.shape()).all(fits), Shape, "{} cannot be padded by {widths:?}", x.ty());
    let positive = Vec::from_iter(all().map(|widths| widths.map(|width| width.max(0) as usize)));
    let kept =
        |[before, after]: [i64; 2]| Slice::new(-before.min(0) as isize, (after < 0).then_some(after as isize), 1);
    let padded = |x: &Tensor| {
        if positive.iter().all(|&widths| widths == [0; 2]) { Ok(x.clone()) } else { x.pad(&positive, mode) }
    };
    let cropped = |x: &Tensor| x.slice(Vec::from_iter(all().map(kept)));
    // A mirror or a wrap sees only what is left. A constant may be cropped again from the other side.
    if matches!(mode, PadMode::Constant(_)) { cropped(&padded(x)?) } else { padded(&cropped(x)?) }
}

/// One pair of widths for each axis, from those of the `listed` ones.
fn spread(
    x: &Tensor,
    listed: Option<Vec<isize>>,
    count: usize,
    widths: impl Fn(usize, usize) -> [i64; 2],
) -> Result<Vec<[i64; 2]>> {
    let axes = resolve_axes(&listed.unwrap_or_else(|| Vec::from_iter(0..x.rank() as isize)), x.rank())?;
    ensure!(axes.len() == count, Argument, "it has widths for {count} axes, and must have them for {}", axes.len());
    let mut all = vec![[0; 2]; x.rank()];
    axes.iter().enumerate().for_each(|(at, &axis)| all[axis] = widths(at, axis));
    Ok(all)
}

fn pad(call: &NodeCall) -> Result<Tensor> {
    let (x, pads) = (call.tensor(0)?, call.required_setting::<Vec<i64>>("pads", 1)?);
    let count = pads.len() / 2;
    ensure!(pads.len() == 2 * count, Argument, "it needs two pads for each axis, and has {}", pads.len());
    let widths = spread(&x, call.read_optional(3)?, count, |at, _| [pads[at], pads[count + at]])?;
    let constant = filling(&x, call.known_number(2).unwrap_or(call.or("value", 0f64)?.into()));
    let modes =
        [("constant", constant), ("reflect", PadMode::Reflect), ("edge", PadMode::Edge), ("wrap", PadMode::Wrap)];
    let mode = call.choice("mode", &modes)?;
    let padded = pad_or_crop(&x, &widths, mode)?;
    match call.optional(2)? {
        // A value that is on the device stays there.
        Some(value) if matches!(mode, PadMode::Constant(_)) && call.known_number(2).is_none() && !value.is_empty() => {
            let is_inside = pad_or_crop(&Tensor::full(x.shape(), true, call.device)?, &widths, false.into())?;
            is_inside.select(padded, value.reshape([]))
        }
        _ => Ok(padded),
    }
}

fn center_crop_pad(call: &NodeCall) -> Result<Tensor> {
    let (x, sizes) = (call.tensor(0)?, call.read::<Vec<usize>>(1)?);
    let widths = spread(&x, call.attribute("axes")?, sizes.len(), |at, axis| {
        let growth = sizes[at] as i64 - x.shape()[axis] as i64;
        [growth / 2, growth - growth / 2]
    })?;
    pad_or_crop(&x, &widths, filling(&x, 0))
}
