//! The resizes, as users call them.

use super::filter::{Align, Filter};
use super::image::{Extent, Names, SIGNAL, VOLUME, checked_extent, extent, names, shape_of, wanted_extent};
use super::resample::resample;
use super::{Pair, Triple};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::tensor::Tensor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ResizeMethod {
    Nearest,
    Linear,
    Cubic,
}

/// How [`resize`](crate::Tensor::resize) interpolates.
///
/// ```
/// # use wspore::{Align, Device, ResizeOptions, Tensor};
/// let x = Tensor::new([1, 1, 2], [1u8, 2], &Device::auto()?)?;
/// assert_eq!(x.resize([3], ResizeOptions::nearest())?.to_vec::<u8>()?, [1, 1, 2]);
/// assert_eq!(x.resize([3], ResizeOptions::nearest().align(Align::Corners))?.to_vec::<u8>()?, [1, 2, 2]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ResizeOptions {
    method: ResizeMethod,
    align: Align,
    antialias: bool,
}

impl ResizeOptions {
    /// Copies one pixel, in any dtype. With [`Align::Origins`], its default, the position is rounded down. With the
    /// others it is rounded to the nearest pixel, and halves up.
    pub fn nearest() -> Self {
        Self { method: ResizeMethod::Nearest, align: Align::Origins, antialias: false }
    }

    /// Blends two pixels along each axis: linear, bilinear or trilinear interpolation.
    pub fn linear() -> Self {
        Self { method: ResizeMethod::Linear, align: Align::Edges, antialias: false }
    }

    /// Blends four pixels along each axis, by Keys' kernel with `a = -0.75`, or `-0.5` when antialiasing. Results may
    /// overshoot the input's range.
    pub fn cubic() -> Self {
        Self { method: ResizeMethod::Cubic, ..Self::linear() }
    }

    /// What coincides in the two images. For a blend, the default is [`Align::Edges`].
    pub fn align(self, align: Align) -> Self {
        Self { align, ..self }
    }

    /// Whether a blend's kernel widens when shrinking, so that every pixel counts, as in Pillow. It needs
    /// [`Align::Edges`]. The default is `false`.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    fn filter(self) -> Result<Filter> {
        Ok(match (self.method, self.align, self.antialias) {
            (ResizeMethod::Nearest, align, false) => Filter::Nearest(align),
            (ResizeMethod::Linear, align, false) => Filter::Linear(align),
            (ResizeMethod::Cubic, align, false) => Filter::Cubic(align),
            (ResizeMethod::Linear, Align::Edges, true) => Filter::WideLinear,
            (ResizeMethod::Cubic, Align::Edges, true) => Filter::WideCubic,
            _ => return Err(error!(Argument, "antialiasing needs a linear or cubic resize with Align::Edges")),
        })
    }

    fn run(self, names: Names, x: &Tensor, size: &[usize]) -> Result<Tensor> {
        named(names[0], || {
            let rank = size.len() + 2;
            ensure!((SIGNAL..=VOLUME).contains(&rank), Argument, "the size {size:?} needs 1, 2 or 3 axes");
            checked_extent(x.shape(), rank)?;
            let (filters, size) = ([self.filter()?; 3], wanted_extent(size)?);
            if self.antialias { antialiased(names, x, filters, size) } else { resample(names, x, filters, size) }
        })
    }
}

/// Divides by the sum of each result's weights, which is the product of what each axis makes of ones.
fn antialiased(names: Names, x: &Tensor, filters: [Filter; 3], size: Extent) -> Result<Tensor> {
    x.dtype().require(Domain::Floats)?;
    let (input, sums) = (extent(x.shape()), resample(names, &x.cast(DType::F32)?, filters, size)?);
    let mut totals = Tensor::ones([], DType::F32, x.device())?;
    for axis in (0..3).filter(|&axis| input[axis] != size[axis]) {
        let (mut from, mut to) = ([1; 3], [1; 3]);
        (from[axis], to[axis]) = (input[axis], size[axis]);
        let ones = Tensor::ones(shape_of(&[1, 1], from, x.rank()), DType::F32, x.device())?;
        totals = (totals * resample(names, &ones, filters, to)?)?;
    }
    (sums / totals)?.cast(x.dtype())
}

impl Tensor {
    /// Resizes signals `[n, channels, length]`, images or volumes. `size` has a value for each axis after the channels.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank does not suit `size` or the images are empty.
    /// [`Argument`](crate::ErrorKind::Argument) for a size of 0, for no axes or more than 3, and for antialiasing with
    /// options that cannot have it. [`DType`](crate::ErrorKind::DType) for a blend of anything but `f32`, `f16` or
    /// `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, ResizeOptions, Tensor};
    /// let stripes = Tensor::new([1, 1, 1, 6], [0f32, 1.0, 0.0, 0.0, 1.0, 0.0], &Device::auto()?)?;
    /// assert_eq!(stripes.resize([1, 2], ResizeOptions::linear())?.to_vec::<f32>()?, [1.0, 1.0]);
    /// let smooth = stripes.resize([1, 2], ResizeOptions::linear().antialias(true))?;
    /// assert!(smooth.to_vec::<f32>()?.iter().all(|y| (y - 0.375).abs() < 1e-6));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn resize(&self, size: impl AsRef<[usize]>, options: ResizeOptions) -> Result<Tensor> {
        options.run(names!("resize"), self, size.as_ref())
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
        ResizeOptions::nearest().run(names!("resize_nearest"), self, &size.into().0)
    }

    /// Resizes images `[n, channels, h, w]` to `[n, channels, size[0], size[1]]` by linear interpolation, without
    /// antialiasing, which [`resize`](Self::resize) has.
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
        ResizeOptions::linear().align(align).run(names!("resize_bilinear"), self, &size.into().0)
    }

    /// As [`resize_bilinear`](Self::resize_bilinear), by [cubic](ResizeOptions::cubic) interpolation.
    ///
    /// # Errors
    /// Those of `resize_bilinear`.
    ///
    /// ```
    /// # use wspore::{Align, Device, Tensor};
    /// let step = Tensor::new([1, 1, 1, 3], [0f32, 0.0, 32.0], &Device::auto()?)?;
    /// assert_eq!(step.resize_bicubic([1, 5], Align::Corners)?.to_vec::<f32>()?, [0.0, -3.0, 0.0, 16.0, 32.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn resize_bicubic(&self, size: impl Into<Pair>, align: Align) -> Result<Tensor> {
        ResizeOptions::cubic().align(align).run(names!("resize_bicubic"), self, &size.into().0)
    }

    /// As [`resize_bilinear`](Self::resize_bilinear) on volumes `[n, channels, d, h, w]`.
    ///
    /// # Errors
    /// Those of `resize_bilinear`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Align, Device, Tensor};
    /// let x = Tensor::new([1, 1, 2, 1, 1], [0f32, 4.0], &Device::auto()?)?;
    /// assert_eq!(x.resize_trilinear([4, 1, 1], Align::Edges)?.to_vec::<f32>()?, [0.0, 1.0, 3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn resize_trilinear(&self, size: impl Into<Triple>, align: Align) -> Result<Tensor> {
        ResizeOptions::linear().align(align).run(names!("resize_trilinear"), self, &size.into().0)
    }
}
