//! Between images and their matrices of patches: im2col, and its transpose.

use super::image::{Extent, IMAGE, Names, checked_extent, each_axis, names, pixel_at, pixels_in, wanted_extent};
use super::pixels::{Bands, Reading};
use super::sizes::deepened;
use super::window::Window;
use super::{ConvOptions, Pair};
use crate::dtype::Domain;
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{Layout, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Source, source};

const SHADER: Source = source!("conv/unfold.wgsl");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Unfold {
    /// Its own, and then that of its gradient.
    names: Names,
    windows: [Window; 3],
    image: Extent,
    /// How many windows there are along each axis.
    places: Extent,
    /// Whether this is the transposed map, from patches to images.
    folds: bool,
}

impl Unfold {
    fn new(names: Names, image: Extent, kernel: Pair, options: ConvOptions) -> Result<Self> {
        let is_plain = options.groups == 1 && options.output_padding == [0; 2];
        ensure!(is_plain, Argument, "only a convolution takes groups or output_padding");
        let windows = Window::of_kernel(deepened(1, kernel.0), options.deepened());
        let count = |axis: usize| windows[axis].count(image[axis], false);
        Ok(Self { names, windows, image, places: [1, count(1)?, count(2)?], folds: false })
    }

    fn taps(&self) -> usize {
        pixels_in(self.windows.map(|window| window.size))
    }

    /// The position among the images of an element of the patches, unless it is padding.
    fn source(&self, index: usize) -> Option<usize> {
        let ([_, down, across], [_, height, width]) = (self.windows, self.image);
        let [plane, tap, row, column] = pixel_at(index, [self.taps(), self.places[1], self.places[2]]);
        let (y, x) = (tap / across.size, tap % across.size);
        let is_inside = down.taps(row, height).contains(&y) && across.taps(column, width).contains(&x);
        is_inside.then(|| (plane * height + down.input(row, y)) * width + across.input(column, x))
    }

    fn unfold(&self, program: &mut Program, x: &Operand, ty: &TensorType) -> Result<Operand> {
        let volumes = ty.with_shape([x.shape()[0], x.shape()[1], self.taps(), self.places[1], self.places[2]]);
        let out = program.allocate(&volumes)?;
        let kernel = Reading::new(&volumes, [1; 3])
            .kernel(SHADER, "unfold_patches", &x.bits(), self.image)
            .class("T", ty.dtype.bits())
            .param("kernel_width", Divisor(self.windows[2].size))
            .param("window_y", self.windows[1].words())
            .param("window_x", self.windows[2].words());
        program.launch(kernel.output("out", &out.bits()))?;
        Ok(out.with_layout(Layout::dense(&ty.shape)))
    }

    fn fold(&self, program: &mut Program, patches: &Operand, ty: &TensorType) -> Result<Operand> {
        let places = pixels_in(self.places);
        // The strides of a window and of a tap, along each axis.
        let strides = [[0; 2], [self.places[2], self.windows[2].size * places], [1, places]];
        let counted = each_axis(|axis| {
            let (window, count, [of_window, of_tap]) = (self.windows[axis], self.places[axis], strides[axis]);
            let by_place = (window, count, [of_window, of_tap]);
            let by_tap = (window.exchanged(count), window.size, [of_tap, of_window]);
            std::cmp::min_by_key(by_place, by_tap, |(window, count, _)| window.band().reversed().longest(*count))
        });
        let axes = counted.map(|(window, ..)| window.band().reversed());
        let bands = Bands { axes, own: self.image, other: counted.map(|(_, count, _)| count) };
        let walks = counted.map(|(window, _, [own, other])| [window.padding[0], own, other, 0].map(|n| n as u32));
        let reading = Reading::new(ty, bands.block());
        let kernel = reading
            .kernel(SHADER, "fold_patches", patches, [1, self.taps(), places])
            .param("steps_y", counted[1].0.steps())
            .param("steps_x", counted[2].0.steps())
            .param("walk_y", walks[1])
            .param("walk_x", walks[2]);
        reading.sum(program, bands.describe(kernel)?)
    }
}

impl Op for Unfold {
    fn name(&self) -> &str {
        self.names[0]
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, taps, places) = (&inputs[0], self.taps(), pixels_in(self.places));
        if !self.folds {
            return Ok(vec![x.with_shape([x.shape[0], x.shape[1].saturating_mul(taps), places])]);
        }
        x.dtype.require(Domain::Floats)?;
        let fits = matches!(*x.shape, [_, rows, columns] if rows.is_multiple_of(taps) && columns == places);
        ensure!(fits, Shape, "needs [batch, channels * {taps}, {places}] for these windows, not shape {:?}", x.shape);
        Ok(vec![x.with_shape([x.shape[0], x.shape[1] / taps, self.image[1], self.image[2]])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, ty) = (&inputs[0], &outputs[0]);
        Ok(vec![match self.folds {
            _ if ty.count() == 0 => Operand::zeros(ty),
            true => self.fold(program, x, ty)?,
            false => self.unfold(program, x, ty)?,
        }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, ty) = (&call.inputs[0], &call.outputs[0]);
        if !self.folds {
            return Ok(vec![HostArray::from_bits(ty, |index| self.source(index).map_or(0, |at| x.bits(at)))?]);
        }
        let mut sums = sums_for(ty)?;
        for index in 0..x.count() {
            if let Some(at) = self.source(index) {
                sums[at] += x.get(index).float();
            }
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(Self { names: [self.names[1]; 2], folds: !self.folds, ..*self }, &[call.grad()?]))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The patches that [`conv2d`](Self::conv2d) would read with these options, from images `[n, channels, h, w]` of
    /// any dtype. The result is `[n, channels * kh * kw, h' * w']`, with a column for each window. Padding is zeros.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not 4, the images are empty, or the kernel is larger than the
    /// padded image. [`Argument`](crate::ErrorKind::Argument) for a kernel, stride or dilation of 0, for groups, and
    /// for output padding.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let x = Tensor::new([1, 1, 1, 4], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.unfold([1, 2], ConvOptions::default())?.to_vec::<i32>()?, [1, 2, 3, 2, 3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unfold(&self, kernel: impl Into<Pair>, options: ConvOptions) -> Result<Tensor> {
        let kernel = kernel.into();
        named("unfold", || {
            apply(Unfold::new(names!("unfold"), checked_extent(self.shape(), IMAGE)?, kernel, options)?, &[self])
        })
    }

    /// The transpose of [`unfold`](Self::unfold): puts patches `[n, channels * kh * kw, h' * w']` back into images
    /// `[n, channels, size[0], size[1]]`, and adds where they overlap.
    ///
    /// # Errors
    /// Those of `unfold`, and [`Argument`](crate::ErrorKind::Argument) for a size of 0.
    /// [`Shape`](crate::ErrorKind::Shape) if unfolding such images would not give this shape, and
    /// [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{ConvOptions, Device, Tensor};
    /// let patches = Tensor::full([1, 2, 3], 1f32, &Device::auto()?)?;
    /// assert_eq!(patches.fold([1, 4], [1, 2], ConvOptions::default())?.to_vec::<f32>()?, [1.0, 2.0, 2.0, 1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn fold(&self, size: impl Into<Pair>, kernel: impl Into<Pair>, options: ConvOptions) -> Result<Tensor> {
        let (size, kernel) = (size.into().0, kernel.into());
        named("fold", || {
            let unfold = Unfold::new(names!("fold"), wanted_extent(&size)?, kernel, options)?;
            apply(Unfold { folds: true, ..unfold }, &[self])
        })
    }
}
