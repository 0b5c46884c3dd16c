//! Average pooling and resizing: linear maps that treat the height and the width separately.

use super::image::{Band, ONE_PASS, gcd, image_shape, image_size, over_pixels, pixel_at, resized, with_bands};
use super::window::{Window, pool_windows};
use super::{Align, Pair, PoolOptions};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Source, source};

const SHADER: Source = source!("conv/resample.wgsl");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Filter {
    Average { window: Window, count_padding: bool },
    Nearest,
    Bilinear { align_corners: bool },
}

/// The map along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct AxisMap {
    filter: Filter,
    input: usize,
    output: usize,
}

impl AxisMap {
    /// The inputs of one output, with their weights.
    fn taps(self, at: usize) -> impl Iterator<Item = (usize, f64)> {
        let Self { input, output, .. } = self;
        // They are adjacent, and only the first may have a weight of its own.
        let (first, count, weights) = match self.filter {
            Filter::Average { window, count_padding } => {
                let taps = window.taps(at, input);
                let padded = window.size.min(input + 2 * window.padding[0] - at * window.stride);
                let count = if count_padding { padded } else { taps.len() };
                (window.input(at, taps.start), taps.len(), [1.0 / count as f64; 2])
            }
            Filter::Nearest => ((at as u64 * input as u64 / output as u64) as usize, 1, [1.0; 2]),
            Filter::Bilinear { align_corners } => {
                let [at, from, to] = [at, input, output].map(|n| n as f64);
                let position =
                    if align_corners { at * (from - 1.0) / (to - 1.0).max(1.0) } else { (at + 0.5) * from / to - 0.5 };
                let position = position.clamp(0.0, from - 1.0);
                let (below, past) = (position as usize, position.fract());
                (below, if past > 0.0 { 2 } else { 1 }, [1.0 - past, past])
            }
        };
        (0..count).map(move |tap| (first + tap, weights[tap.min(1)]))
    }

    /// The inputs that each output reads, and what the weight function of the shader takes.
    fn on_device(self) -> (Band, [u32; 4]) {
        let Self { input, output, .. } = self;
        let reduced = |a: usize, b: usize| [a, b].map(|n| (n / gcd(a, b)) as i64);
        match self.filter {
            Filter::Average { window, count_padding } => {
                let padding = window.padding[0];
                let (first, end) = if count_padding { (0, input + 2 * padding) } else { (padding, input + padding) };
                (window.band(), [window.stride, window.size, first, end].map(|n| n as u32))
            }
            Filter::Nearest => {
                let [scale, unit] = reduced(input, output);
                // A window of one pixel, so every weight is 1.
                (Band { scale, unit, low: 0, high: unit - 1 }, [0, 1, 0, 1])
            }
            Filter::Bilinear { align_corners } => {
                let [scale, shift, unit] = if align_corners && input > 1 {
                    let [from, to] = reduced(input - 1, (output - 1).max(1));
                    [from, 0, to]
                } else {
                    let [from, to] = reduced(input, output);
                    [2 * from, from - to, 2 * to]
                };
                let last = ((input as i64 - 1) * unit).min(i32::MAX.into());
                let band = Band { scale, unit, low: 1 - unit - shift, high: unit - 1 - shift };
                (band, [scale, shift, unit, last].map(|n| n as u32))
            }
        }
    }

    /// A map with the same shader that leaves an axis of `size` as it is.
    fn identity(self, size: usize) -> Self {
        let filter = match self.filter {
            Filter::Average { count_padding, .. } => Filter::Average { window: Window::IDENTITY, count_padding },
            other => other,
        };
        Self { filter, input: size, output: size }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Resample {
    axes: [AxisMap; 2],
    /// Whether this is the transposed map, from outputs to inputs.
    backward: bool,
}

impl Resample {
    fn size(&self) -> [usize; 2] {
        self.axes.map(|along| if self.backward { along.input } else { along.output })
    }

    fn only_copies(&self) -> bool {
        matches!(self.axes[0].filter, Filter::Nearest) && !self.backward
    }

    fn bands(&self) -> [Band; 2] {
        self.axes.map(|along| along.on_device().0).map(|band| if self.backward { band.reversed() } else { band })
    }

    fn launch(&self, program: &mut Program, source: &Operand, dtype: DType) -> Result<Operand> {
        let out = program.allocate(&resized(&source.ty(), self.size()).with_dtype(dtype))?;
        let kernel = if self.only_copies() {
            over_pixels(SHADER, "resize_nearest", &source.bits(), &out.bits())
        } else {
            let is_bilinear = matches!(self.axes[0].filter, Filter::Bilinear { .. });
            over_pixels(SHADER, "resample", source, &out)
                .function("WEIGHT", &[if is_bilinear { "weight_by_distance" } else { "weight_in_window" }])
                .param("weights_y", self.axes[0].on_device().1)
                .param("weights_x", self.axes[1].on_device().1)
                .param("backward", u32::from(self.backward))
        };
        program.launch(with_bands(kernel, self.bands(), source, &out)?)?;
        Ok(out)
    }
}

impl Op for Resample {
    fn name(&self) -> &str {
        let names = match self.axes[0].filter {
            Filter::Average { .. } => ["avg_pool2d", "avg_pool2d_backward"],
            Filter::Nearest => ["resize_nearest", "resize_nearest_backward"],
            Filter::Bilinear { .. } => ["resize_bilinear", "resize_bilinear_backward"],
        };
        names[usize::from(self.backward)]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        if !self.only_copies() {
            inputs[0].dtype.require(Domain::Floats)?;
        }
        Ok(vec![resized(&inputs[0], self.size())])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (source, [down, across]) = (&inputs[0], self.axes);
        let (size, bands) = (image_size(source.shape()), self.bands());
        if bands[0].longest(size[0]) * bands[1].longest(size[1]) <= ONE_PASS {
            return Ok(vec![self.launch(program, source, source.dtype)?]);
        }
        let rows = Self { axes: [down.identity(size[0]), across], ..*self }.launch(program, source, DType::F32)?;
        Ok(vec![Self { axes: [down, across.identity(self.size()[1])], ..*self }.launch(
            program,
            &rows,
            source.dtype,
        )?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (source, ty, [down, across]) = (&call.inputs[0], &call.outputs[0], self.axes);
        // The terms of one output of the forward map.
        let terms = |index: usize| {
            let [plane, row, column] = pixel_at(index, [down.output, across.output]);
            down.taps(row).flat_map(move |(y, weight)| {
                across.taps(column).map(move |(x, other)| ((plane * down.input + y) * across.input + x, weight * other))
            })
        };
        if self.only_copies() {
            return Ok(vec![HostArray::from_bits(ty, |index| {
                terms(index).next().map_or(0, |(input, _)| source.bits(input))
            })?]);
        }
        let mut sums = sums_for(ty)?;
        for output in 0..if self.backward { source.count() } else { ty.count() } {
            for (input, weight) in terms(output) {
                let (from, to) = if self.backward { (output, input) } else { (input, output) };
                sums[to] += weight * source.get(from).float();
            }
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Self { backward: !self.backward, ..*self }, &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The mean of each window of images `[n, channels, h, w]`. The result is `[n, channels, h', w']`, where
    /// `h' = (h + 2 * padding - kh) / stride + 1`.
    ///
    /// # Errors
    /// Those of [`max_pool2d`](Self::max_pool2d), and [`Argument`](crate::ErrorKind::Argument) for a dilation.
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1f32, 5.0, 2.0, 1.0, 2.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.avg_pool2d(2, PoolOptions::default())?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn avg_pool2d(&self, kernel: impl Into<Pair>, options: PoolOptions) -> Result<Tensor> {
        let (kernel, PoolOptions { dilation, count_padding, .. }) = (kernel.into().0, options);
        named("avg_pool2d", || {
            ensure!(dilation == [1; 2], Argument, "only a max pool takes a dilation, here {dilation:?}");
            let (windows, size) = pool_windows(self.shape(), kernel, options)?;
            self.resample(windows.map(|window| Filter::Average { window, count_padding }), size)
        })
    }

    /// Resizes images `[n, channels, h, w]` of any dtype to `[n, channels, size[0], size[1]]`. Row `y` of the result
    /// is row `y * h / size[0]`, rounded down, and likewise for columns.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not 4 or the images are empty, and
    /// [`Argument`](crate::ErrorKind::Argument) for a size of 0.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 1, 2], [1u8, 2], &Device::auto()?)?;
    /// assert_eq!(x.resize_nearest([1, 4])?.to_vec::<u8>()?, [1, 1, 2, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn resize_nearest(&self, size: impl Into<Pair>) -> Result<Tensor> {
        named("resize_nearest", || self.resample([Filter::Nearest; 2], size.into().0))
    }

    /// Resizes images `[n, channels, h, w]` to `[n, channels, size[0], size[1]]` by linear interpolation, without
    /// antialiasing.
    ///
    /// # Errors
    /// Those of [`resize_nearest`](Self::resize_nearest), and [`DType`](crate::ErrorKind::DType) unless the dtype is
    /// `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Align, Device, Tensor};
    /// let x = Tensor::new([1, 1, 1, 2], [0f32, 4.0], &Device::auto()?)?;
    /// assert_eq!(x.resize_bilinear([1, 4], Align::Edges)?.to_vec::<f32>()?, [0.0, 1.0, 3.0, 4.0]);
    /// assert_eq!(x.resize_bilinear([1, 3], Align::Corners)?.to_vec::<f32>()?, [0.0, 2.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn resize_bilinear(&self, size: impl Into<Pair>, align: Align) -> Result<Tensor> {
        let align_corners = align == Align::Corners;
        named("resize_bilinear", || self.resample([Filter::Bilinear { align_corners }; 2], size.into().0))
    }

    fn resample(&self, filters: [Filter; 2], size: [usize; 2]) -> Result<Tensor> {
        let input = image_size(&image_shape(self.shape())?);
        ensure!(!input.contains(&0), Shape, "the images of shape {:?} are empty", self.shape());
        ensure!(!size.contains(&0), Argument, "the size {size:?} is empty");
        let axes = [0, 1].map(|axis| AxisMap { filter: filters[axis], input: input[axis], output: size[axis] });
        apply(Resample { axes, backward: false }, &[self])
    }
}
