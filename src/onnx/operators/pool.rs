//! Pools. ONNX's padding may differ by side and exceed half a window, so where it does, the images are padded first.

use super::layout::along;
use super::pad::{filling, pad_or_crop};
use super::window::{Slide, each, extent};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::KeepAxes;
use crate::onnx::call::{NodeCall, Operator, one, several, widened};
use crate::ops::{Combine, Pool3dOptions, PoolOptions};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] = &[
    one("AveragePool", average_pool),
    one("GlobalAveragePool", |call| global(call, |x, axes| x.mean(axes))),
    one("GlobalLpPool", |call| global(call, |x, axes| lp(call, x, |x| x.sum(axes)))).widening(),
    one("GlobalMaxPool", |call| global(call, |x, axes| x.max(axes))),
    one("LpPool", lp_pool).widening(),
    several("MaxPool", max_pool),
    one("MaxUnpool", max_unpool).settings(&[2]),
];

fn global(call: &NodeCall, reduce: impl FnOnce(&Tensor, KeepAxes<Vec<isize>>) -> Result<Tensor>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    reduce(&x, KeepAxes((2..x.rank() as isize).collect()))
}

fn lp(call: &NodeCall, x: &Tensor, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let p = call.or("p", 2f32)?;
    sum(&x.abs()?.pow(p)?)?.pow(p.recip())
}

struct Pooling {
    slides: Vec<Slide>,
    /// The padding that the windows reach: more than is given when rounding up, and less where pixels are left over.
    reached: Vec<[i64; 2]>,
}

impl Pooling {
    fn new(call: &NodeCall, x: &Tensor) -> Result<Self> {
        let slides = Slide::over(call, x.shape(), &call.required::<Vec<usize>>("kernel_shape")?)?;
        ensure!(slides.len() <= 3, Limit, "a window of {} axes is not supported", slides.len());
        let rounds_up = call.or("ceil_mode", false)?;
        let reached =
            |slide: &Slide| Ok([slide.pads[0], slide.reach(slide.places(rounds_up)?) - slide.size - slide.pads[0]]);
        Ok(Self { reached: slides.iter().map(reached).collect::<Result<_>>()?, slides })
    }

    /// Whether the pools' own padding gives the same windows.
    fn is_plain(&self) -> bool {
        self.slides.iter().zip(&self.reached).all(|(Slide { pads: [before, after], kernel, .. }, reached)| {
            before == after && before * 2 <= *kernel && reached[1] <= *after
        })
    }

    fn is_dilated(&self) -> bool {
        self.slides.iter().any(|slide| slide.dilation > 1)
    }

    fn padded(&self, x: &Tensor, fill: f64) -> Result<Tensor> {
        pad_or_crop(x, &self.reached, filling(x, fill))
    }

    /// `own_padding` says whether the pool pads, and if so whether an average counts that.
    fn pool(&self, x: &Tensor, is_max: bool, own_padding: Option<bool>) -> Result<Tensor> {
        let slides = &self.slides;
        macro_rules! pool {
            ($x:expr, $options:ty, $axes:literal, $max:ident, $average:ident) => {{
                let kernel = each::<$axes>(slides, 1, |slide| slide.kernel);
                let options = <$options>::default()
                    .stride(each::<$axes>(slides, 1, |slide| slide.stride))
                    .dilation(each::<$axes>(slides, 1, |slide| slide.dilation))
                    .padding(each::<$axes>(slides, 0, |slide| own_padding.map_or(0, |_| slide.pads[0])))
                    .count_padding(own_padding.unwrap_or(true));
                if is_max { $x.$max(kernel, options) } else { $x.$average(kernel, options) }
            }};
        }
        match slides.len() {
            1 => pool!(x.unsqueeze(2)?, PoolOptions, 2, max_pool2d, avg_pool2d)?.squeeze(2),
            2 => pool!(x, PoolOptions, 2, max_pool2d, avg_pool2d),
            _ => pool!(x, Pool3dOptions, 3, max_pool3d, avg_pool3d),
        }
    }

    /// Replaces axis `2 + at` of padded images by two: the window's places, and its taps.
    fn taps(&self, call: &NodeCall, x: &Tensor, at: usize) -> Result<Tensor> {
        let slide @ Slide { kernel, stride, dilation, .. } = self.slides[at];
        let places = (x.shape()[2 + at] as i64 - slide.span()) / stride + 1;
        let starts = (call.ramp(places as usize)? * stride)?.unsqueeze(1)?;
        x.gather(&(starts + call.ramp(kernel as usize)? * dilation)?, 2 + at as isize)
    }

    /// The mean of each window, with zeros for padding.
    fn mean(&self, call: &NodeCall, x: &Tensor) -> Result<Tensor> {
        let padded = self.padded(x, 0.0)?;
        if !self.is_dilated() {
            return self.pool(&padded, false, None);
        }
        (0..self.slides.len()).try_fold(padded, |x, at| self.taps(call, &x, at)?.mean(3 + at as isize))
    }
}

fn average_pool(call: &NodeCall) -> Result<Tensor> {
    let (x, counts_padding) = (call.tensor(0)?, call.or("count_include_pad", false)?);
    let pooling = Pooling::new(call, &x)?;
    if pooling.is_plain() && !pooling.is_dilated() {
        return pooling.pool(&x, false, Some(counts_padding));
    }
    // ONNX's tests, the one authority on dilated windows, count what rounding up adds. PyTorch never does.
    if counts_padding && pooling.is_dilated() {
        return pooling.mean(call, &x);
    }
    // The share of each window that counts.
    let mut counted = Pooling { slides: pooling.slides.clone(), reached: pooling.reached.clone() };
    let mut shape = vec![1, 1];
    for (slide, reached) in pooling.slides.iter().zip(&mut counted.reached) {
        let [before, after] = if counts_padding { slide.pads } else { [0; 2] };
        shape.push((slide.size + before + after) as usize);
        *reached = [reached[0] - before, reached[1] - after];
    }
    let share = counted.mean(call, &Tensor::ones(shape, DType::F32, call.device)?)?;
    (pooling.mean(call, &widened(&x)?)? / share)?.cast(x.dtype())
}

fn lp_pool(call: &NodeCall) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let pooling = Pooling::new(call, &x)?;
    lp(call, &x, |powers| {
        pooling.mean(call, powers)? * pooling.slides.iter().map(|slide| slide.kernel as f32).product::<f32>()
    })
}

fn max_pool(call: &NodeCall) -> Result<Vec<Tensor>> {
    let input = call.tensor(0)?;
    let x = if matches!(input.dtype(), DType::I8 | DType::U8) { input.cast(DType::F32)? } else { input.clone() };
    let pooling = Pooling::new(call, &x)?;
    if !call.wants(1) && pooling.is_plain() {
        return Ok(vec![pooling.pool(&x, true, Some(true))?.cast(input.dtype())?]);
    }
    let mut y = pooling.padded(&x, f64::NEG_INFINITY)?;
    if !call.wants(1) {
        return Ok(vec![pooling.pool(&y, true, None)?.cast(input.dtype())?]);
    }
    // An axis at a time, the last first, so that the first of equal pixels wins. Each carries its index along.
    let mut indices = pooling.padded(&flat_indices(call, x.shape())?, -1.0)?;
    for at in (0..pooling.slides.len()).rev() {
        let (taps, axis) = (pooling.taps(call, &y, at)?, 3 + at as isize);
        let best = taps.argmax(KeepAxes(axis))?;
        y = taps.gather_elements(&best, axis)?.squeeze(axis)?;
        indices = pooling.taps(call, &indices, at)?.gather_elements(&best, axis)?.squeeze(axis)?;
    }
    Ok(vec![y.cast(input.dtype())?, indices])
}

/// Each element's position in the whole tensor. `storage_order` counts an image's pixels by columns.
fn flat_indices(call: &NodeCall, shape: &[usize]) -> Result<Tensor> {
    let mut axes = Vec::from_iter(0..shape.len());
    if call.or("storage_order", false)? {
        axes[2..].reverse();
    }
    axes.into_iter().try_fold(Tensor::full([], 0i64, call.device)?, |indices, axis| {
        (indices * shape[axis])? + along(&call.ramp(shape[axis])?, axis, shape.len())
    })
}

fn max_unpool(call: &NodeCall) -> Result<Tensor> {
    let (x, indices) = (call.tensor(0)?, call.tensor(1)?);
    let slides = Slide::as_given(call, extent(x.shape())?, &call.required::<Vec<usize>>("kernel_shape")?)?;
    let size = |slide: &Slide| usize::try_from(slide.reach(slide.size) - slide.pads[0] - slide.pads[1]).unwrap_or(0);
    let smallest = || Vec::from_iter(x.shape()[..2].iter().copied().chain(slides.iter().map(size)));
    let shape = call.read_optional(2)?.unwrap_or_else(smallest);
    let zeros = Tensor::zeros(&shape, x.dtype(), call.device)?.flatten(0)?;
    zeros.scatter_elements(&indices.flatten(0)?, &x.flatten(0)?, 0, Combine::Replace)?.reshape(shape)
}
