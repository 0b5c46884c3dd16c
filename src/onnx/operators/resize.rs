//! `Resize`. The usual modes are one op. The rest gather and weigh taps along each axis, from a table of the sizes.

use super::layout::along;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::host::try_with_capacity;
use crate::layout::{TensorType, resolve_axes};
use crate::onnx::call::{NodeCall, Operator, one, widened};
use crate::ops::{Align, ResizeOptions};
use crate::tensor::Tensor;

pub(super) const OPERATORS: &[Operator] =
    &[one("Resize", resize).settings(&[1, 2, 3]), one("Upsample", resize).settings(&[1])];

#[derive(Clone, Copy, PartialEq)]
enum Interpolation {
    Nearest(Rounding),
    Linear,
    /// Keys' kernel, with its coefficient `a`.
    Cubic(f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when enlarging, and up when shrinking.
    Old,
}

/// ONNX's `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CoordinateMode {
    HalfPixel,
    Symmetric,
    PyTorch,
    Corners,
    Asymmetric,
    TensorFlow,
    Crop,
}

/// What happens to one axis.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    /// It may differ from `to / from`, since `to` is rounded.
    scale: f64,
    region: [f64; 2],
}

#[derive(Clone, Copy)]
struct Resizing {
    interpolation: Interpolation,
    coordinates: CoordinateMode,
    antialias: bool,
    excludes_outside: bool,
}

impl Resizing {
    fn new(call: &NodeCall) -> Result<Self> {
        use CoordinateMode::{Asymmetric, Corners, Crop, HalfPixel, PyTorch, Symmetric, TensorFlow};
        use Interpolation::{Cubic, Linear, Nearest};
        use Rounding::{Down, HalfDown, HalfUp, Up};
        let is_old = is_old(call);
        let roundings =
            [("round_prefer_floor", HalfDown), ("round_prefer_ceil", HalfUp), ("floor", Down), ("ceil", Up)];
        let nearest = Nearest(if is_old { Rounding::Old } else { call.choice("nearest_mode", &roundings)? });
        let cubic = Cubic(call.or("cubic_coeff_a", -0.75)?);
        let modes = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", Symmetric),
            ("pytorch_half_pixel", PyTorch),
            ("align_corners", Corners),
            ("asymmetric", Asymmetric),
            ("tf_half_pixel_for_nn", TensorFlow),
            ("tf_crop_and_resize", Crop),
        ];
        Ok(Self {
            interpolation: call
                .choice("mode", &[("nearest", nearest), ("linear", Linear), ("bilinear", Linear), ("cubic", cubic)])?,
            coordinates: if is_old { Asymmetric } else { call.choice("coordinate_transformation_mode", &modes)? },
            antialias: call.or("antialias", false)?,
            excludes_outside: call.or("exclude_outside", false)?,
        })
    }

    /// Where pixel `at` of the result lies in the input.
    fn source(self, stretch: Stretch, at: usize) -> f64 {
        let Stretch { scale, region: [start, end], .. } = stretch;
        let (at, from, to) = (at as f64, stretch.from as f64, stretch.to as f64);
        match self.coordinates {
            CoordinateMode::PyTorch | CoordinateMode::Corners if stretch.to == 1 => 0.0,
            CoordinateMode::Crop if stretch.to == 1 => (start + end) * (from - 1.0) / 2.0,
            CoordinateMode::HalfPixel | CoordinateMode::PyTorch => (at + 0.5) / scale - 0.5,
            CoordinateMode::Symmetric => (from - to / scale) / 2.0 + (at + 0.5) / scale - 0.5,
            CoordinateMode::Corners => at * (from - 1.0) / (to - 1.0),
            CoordinateMode::Asymmetric => at / scale,
            CoordinateMode::TensorFlow => (at + 0.5) / scale,
            CoordinateMode::Crop => (start + at * (end - start) / (to - 1.0)) * (from - 1.0),
        }
    }

    /// The options of [`Tensor::resize`] that do the same, if there are any.
    fn as_op(self, stretches: &[Stretch]) -> Option<ResizeOptions> {
        let is_plain = |stretch: &Stretch| stretch.to > 1 && stretch.scale == stretch.to as f64 / stretch.from as f64;
        let (leading, spatial) =
            stretches.split_at_checked(2).filter(|(_, spatial)| (1..=3).contains(&spatial.len()))?;
        let fits = leading.iter().all(|stretch| stretch.scale == 1.0) && spatial.iter().all(is_plain);
        let align = match self.coordinates {
            CoordinateMode::HalfPixel | CoordinateMode::Symmetric | CoordinateMode::PyTorch => Align::Edges,
            CoordinateMode::Corners => Align::Corners,
            CoordinateMode::Asymmetric => Align::Origins,
            CoordinateMode::TensorFlow | CoordinateMode::Crop => return None,
        };
        let options = match (self.interpolation, align) {
            (Interpolation::Nearest(Rounding::Down), Align::Origins) => ResizeOptions::nearest(),
            (Interpolation::Nearest(Rounding::Old), _) if spatial.iter().all(|stretch| stretch.scale >= 1.0) => {
                ResizeOptions::nearest()
            }
            (Interpolation::Linear, _) => ResizeOptions::linear(),
            (Interpolation::Cubic(-0.75), Align::Edges | Align::Corners) => ResizeOptions::cubic(),
            _ => return None,
        };
        (fits && !self.antialias && !self.excludes_outside).then_some(options.align(align))
    }

    fn weight(self, distance: f64) -> f64 {
        match (self.interpolation, distance.abs()) {
            (Interpolation::Cubic(a), x @ ..1.0) => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            (Interpolation::Cubic(a), x @ ..2.0) => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            (_, x) => (1.0 - x).max(0.0),
        }
    }

    fn along(self, x: &Tensor, axis: usize, stretch: Stretch) -> Result<Tensor> {
        let (last, device) = (stretch.from as f64 - 1.0, x.device());
        let sources = (0..stretch.to).map(|at| self.source(stretch, at));
        let radius = match self.interpolation {
            Interpolation::Linear => 1.0,
            Interpolation::Cubic(_) => 2.0,
            Interpolation::Nearest(rounding) => {
                // Rounding in the division must not tip a position that is exactly on a pixel or between two.
                let nearest = |source: f64| match rounding {
                    Rounding::HalfDown => (source - 0.5 - 1e-9).ceil(),
                    Rounding::HalfUp => (source + 0.5 + 1e-9).floor(),
                    Rounding::Old if stretch.scale < 1.0 => (source - 1e-9).ceil(),
                    Rounding::Up => (source - 1e-9).ceil(),
                    Rounding::Down | Rounding::Old => (source + 1e-9).floor(),
                };
                let mut pixels = try_with_capacity(stretch.to as u64)?;
                pixels.extend(sources.map(|source| nearest(source).clamp(0.0, last) as i32));
                return x.gather(&Tensor::new([stretch.to], pixels, device)?, axis as isize);
            }
        };
        let narrowing = if self.antialias { stretch.scale.min(1.0) } else { 1.0 };
        let reach = (radius / narrowing).ceil();
        let table = TensorType::new(DType::F32, [stretch.to, (2.0 * reach) as usize]);
        table.check_limits()?;
        let (mut pixels, mut weights) =
            (try_with_capacity(table.count() as u64)?, try_with_capacity(table.count() as u64)?);
        for source in sources {
            let taps = (0..table.shape[1]).map(|tap| source.floor() - reach + 1.0 + tap as f64);
            let is_left_out = |tap: f64| self.excludes_outside && !(0.0..=last).contains(&tap);
            let weight = |tap: f64| if is_left_out(tap) { 0.0 } else { self.weight((tap - source) * narrowing) };
            let total: f64 = taps.clone().map(weight).sum();
            pixels.extend(taps.clone().map(|tap| tap.clamp(0.0, last) as i32));
            weights.extend(taps.map(|tap| if total == 0.0 { 0.0 } else { (weight(tap) / total) as f32 }));
        }
        let shape = Vec::from_iter(table.shape.iter().copied().chain((axis + 1..x.rank()).map(|_| 1)));
        let taps = x.gather(&Tensor::new(&table.shape, pixels, device)?, axis as isize)?;
        (taps * Tensor::new(shape, weights, device)?)?.sum(axis as isize + 1)
    }
}

/// Before opset 11 there are only scales, and one kind of coordinates.
fn is_old(call: &NodeCall) -> bool {
    call.node.version < 11 || call.node.operator == "Upsample"
}

fn stretches(call: &NodeCall, x: &Tensor, is_cropped: bool) -> Result<Vec<Stretch>> {
    let axes = resolve_axes(&call.or("axes", Vec::from_iter(0..x.rank() as isize))?, x.rank())?;
    let scales: Vec<f64> = call.setting("scales", if is_old(call) { 1 } else { 2 })?.unwrap_or_default();
    let (sizes, count) = (call.read_optional::<Vec<usize>>(3)?.unwrap_or_default(), axes.len());
    ensure!(
        scales.len() + sizes.len() == count && scales.len() * sizes.len() == 0,
        Argument,
        "it needs {count} scales or {count} sizes"
    );
    let region = if is_cropped { call.read_optional::<Vec<f64>>(1)?.unwrap_or_default() } else { Vec::new() };
    ensure!(region.is_empty() || region.len() == 2 * count, Argument, "its region needs {} bounds", 2 * count);

    let ratios = || sizes.iter().zip(&axes).map(|(&size, &axis)| size as f64 / x.shape()[axis] as f64);
    let policies =
        [("stretch", None), ("not_larger", ratios().reduce(f64::min)), ("not_smaller", ratios().reduce(f64::max))];
    let common = call.choice("keep_aspect_ratio_policy", &policies)?;
    let mut all =
        Vec::from_iter(x.shape().iter().map(|&size| Stretch { from: size, to: size, scale: 1.0, region: [0.0, 1.0] }));
    for (at, &axis) in axes.iter().enumerate() {
        let from = x.shape()[axis] as f64;
        let (scale, to) = match (scales.get(at), common) {
            // The product is an f32, as the scale is: 0.6 of 5 pixels is 3, and so is a third of 9.
            (Some(&scale), _) => (scale, (scale as f32 * from as f32) as usize),
            (None, Some(scale)) => (scale, (scale * from).round() as usize),
            (None, None) if from == 0.0 && sizes[at] == 0 => (1.0, 0),
            (None, None) => (sizes[at] as f64 / from, sizes[at]),
        };
        ensure!(
            scale.is_finite() && (scale > 0.0 || !sizes.is_empty()),
            Argument,
            "axis {axis} of {} cannot be scaled by {scale}",
            x.ty()
        );
        let region = if region.is_empty() { [0.0, 1.0] } else { [region[at], region[count + at]] };
        all[axis] =
            if scale == 1.0 { Stretch { region, ..all[axis] } } else { Stretch { to, scale, region, ..all[axis] } };
    }
    Ok(all)
}

fn resize(call: &NodeCall) -> Result<Tensor> {
    let (input, resizing) = (call.tensor(0)?, Resizing::new(call)?);
    let stretches = stretches(call, &input, resizing.coordinates == CoordinateMode::Crop)?;
    let result = input.ty().with_shape(Vec::from_iter(stretches.iter().map(|stretch| stretch.to)));
    result.check_limits()?;
    if result.count() == 0 {
        return Tensor::filled(&result, 0, call.device);
    }
    let is_blended = !matches!(resizing.interpolation, Interpolation::Nearest(_));
    if let Some(options) = resizing.as_op(&stretches).filter(|_| input.dtype().is_float() || !is_blended) {
        return input.resize(&result.shape[2..], options);
    }
    let is_rounded = is_blended && !input.dtype().is_float();
    let mut y = if is_rounded { input.cast(DType::F32) } else { widened(&input) }?;
    let changed = || {
        stretches
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, stretch)| stretch.scale != 1.0 || stretch.region != [0.0, 1.0])
    };
    y = changed().try_fold(y, |y, (axis, stretch)| resizing.along(&y, axis, stretch))?;
    for (axis, stretch) in changed().filter(|_| resizing.coordinates == CoordinateMode::Crop) {
        let is_inside = |at| (0.0..=stretch.from as f64 - 1.0).contains(&resizing.source(stretch, at));
        let is_inside = Tensor::new([stretch.to], Vec::from_iter((0..stretch.to).map(is_inside)), call.device)?;
        let outside = Tensor::full([], call.or("extrapolation_value", 0f32)?, call.device)?.cast(y.dtype());
        y = along(&is_inside, axis, y.rank())?.select(&y, outside)?;
    }
    if is_rounded { y.round() } else { Ok(y) }?.cast(input.dtype())
}
