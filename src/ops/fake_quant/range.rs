//! Fake quantisation as users call it, and the ranges that it needs.

use super::grid::FakeQuant;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::Flaw;
use crate::layout::resolve_axis;
use crate::tensor::{Tensor, apply};

/// The options of [`Tensor::fake_quant`]. By default there are 8 bits, and one range for the whole tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct FakeQuantOptions {
    bits: u32,
    is_narrow: bool,
    is_symmetric: bool,
    axis: Option<isize>,
}

impl Default for FakeQuantOptions {
    fn default() -> Self {
        Self { bits: 8, is_narrow: false, is_symmetric: false, axis: None }
    }
}

impl FakeQuantOptions {
    /// There are `2^bits` levels, for 2 to 16 bits.
    pub fn bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// Whether there is one level less, as from -127 to 127.
    pub fn narrow_range(self, is_narrow: bool) -> Self {
        Self { is_narrow, ..self }
    }

    /// Whether the range is first widened to reach equally far on both sides of zero.
    pub fn symmetric(self, is_symmetric: bool) -> Self {
        Self { is_symmetric, ..self }
    }

    /// Gives each position of this axis a range of its own.
    pub fn per_channel(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    fn axis(self, x: &Tensor) -> Result<Option<usize>> {
        self.axis.map(|axis| resolve_axis(axis, x.rank())).transpose()
    }
}

impl Tensor {
    /// Rounds to the nearest of the evenly spaced levels from `min` to `max`, halves up, and clamps to them. The range
    /// is first nudged so that zero is a level. The gradient passes straight through within the nudged range, and is
    /// zero outside it. The range gets none. A range of no width gives zeros, and one that is not finite NaN.
    ///
    /// `min` and `max` are floats of any dtype: one each, or a vector with one for each channel.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless all are floats, [`Shape`](crate::ErrorKind::Shape) if the range has
    /// another shape, and [`Argument`](crate::ErrorKind::Argument) for an axis or bits out of range, or, when the result
    /// is read, for a `min` above its `max`.
    ///
    /// ```
    /// # use wspore::{Device, FakeQuantOptions, tensor};
    /// let device = Device::auto()?;
    /// let (min, max) = (tensor!(-1.25f32, &device)?, tensor!(1.75f32, &device)?);
    /// let y = tensor!([-9f32, 0.4, 0.6, 9.0], &device)?.fake_quant(&min, &max, FakeQuantOptions::default().bits(2))?;
    /// assert_eq!(y.to_vec::<f32>()?, [-1.0, 0.0, 1.0, 2.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("FakeQuantPerLayer", "FakeQuantPerChannel", "fake_quantize"))]
    pub fn fake_quant(&self, min: &Tensor, max: &Tensor, options: FakeQuantOptions) -> Result<Tensor> {
        const NAME: &str = "fake_quant";
        named(NAME, || {
            let FakeQuantOptions { bits, is_narrow, is_symmetric, .. } = options;
            ensure!((2..=16).contains(&bits), Argument, "bits must be from 2 to 16, and is {bits}");
            let axis = options.axis(self)?;
            let (min, max) =
                (self.along("min", min, axis)?.stop_gradient()?, self.along("max", max, axis)?.stop_gradient()?);
            let min = min.unless(&min.gt(&max)?, Flaw::BadRange, NAME)?;
            let steps = (1 << bits) - 1 - u32::from(is_narrow);
            apply(FakeQuant { steps, is_symmetric, is_backward: false }, &[self, &min, &max])
        })
    }

    /// The next `min` and `max` for [`fake_quant`](Self::fake_quant) with the same options. Each moves the fraction
    /// `momentum` of the way to this tensor's extreme, and then as far as it must to keep zero in the range. With a
    /// `momentum` of 1, the old values count for nothing. The results have their types, and no gradient.
    ///
    /// # Errors
    /// As [`fake_quant`](Self::fake_quant), [`Argument`](crate::ErrorKind::Argument) unless `momentum` is from 0 to 1,
    /// and [`Shape`](crate::ErrorKind::Shape) if a channel has no elements.
    ///
    /// ```
    /// # use wspore::{Device, FakeQuantOptions, tensor};
    /// let device = Device::auto()?;
    /// let (min, max) = (tensor!(-1f32, &device)?, tensor!(1f32, &device)?);
    /// let (min, max) = tensor!([3f32, 5.0], &device)?.update_range(&min, &max, 0.5, FakeQuantOptions::default())?;
    /// assert_eq!((min.item::<f32>()?, max.item::<f32>()?), (0.0, 3.0));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias("MinMaxUpdatePerLayer", "MinMaxUpdatePerChannel"))]
    pub fn update_range(
        &self,
        min: &Tensor,
        max: &Tensor,
        momentum: f32,
        options: FakeQuantOptions,
    ) -> Result<(Tensor, Tensor)> {
        named("update_range", || {
            self.dtype().require(Domain::Floats)?;
            let (x, axis) = (self.stop_gradient()?, options.axis(self)?);
            let moved = |name: &str, old: &Tensor, extreme: Tensor| {
                let wide = self.along(name, old, axis)?.stop_gradient()?.reshape(old.shape())?;
                moved_towards(&wide, &extreme.cast(DType::F32)?, momentum)
            };
            let low = moved("min", min, x.min(self.other_axes(axis))?)?.minimum(0.0)?;
            let high = moved("max", max, x.max(self.other_axes(axis))?)?.maximum(0.0)?;
            Ok((low.cast(min.dtype())?, high.cast(max.dtype())?))
        })
    }

    /// `values` in `f32`, shaped to broadcast along `axis` of this tensor. With no axis there must be one.
    pub(super) fn along(&self, name: &str, values: &Tensor, axis: Option<usize>) -> Result<Tensor> {
        values.dtype().require(Domain::Floats)?;
        let Some(axis) = axis else {
            ensure!(matches!(values.shape(), [] | [1]), Shape, "{name} must be one number, and is {}", values.ty());
            return values.cast(DType::F32)?.reshape([]);
        };
        let mut shape = vec![1; self.rank() - axis];
        shape[0] = self.shape()[axis];
        let fits = values.shape() == &shape[..1];
        ensure!(fits, Shape, "{name} must be a vector as long as axis {axis} of {}, and is {}", self.ty(), values.ty());
        values.cast(DType::F32)?.reshape(shape)
    }

    pub(super) fn other_axes(&self, axis: Option<usize>) -> Vec<isize> {
        (0..self.rank()).filter(|&other| Some(other) != axis).map(|other| other as isize).collect()
    }
}

/// One step of an exponential moving average. A term of no weight is left out even if it is infinite.
pub(super) fn moved_towards(average: &Tensor, sample: &Tensor, momentum: f32) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&momentum), Argument, "the momentum must be from 0 to 1, and is {momentum}");
    let term = |weight: f32, x: &Tensor| Tensor::constant(f64::from(weight), DType::F32, x.device())?.weigh(x);
    term(1.0 - momentum, average)? + term(momentum, sample)
}
