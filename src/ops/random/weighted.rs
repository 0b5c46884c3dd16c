//! Draws of classes by their weights, and of places in a mask.

use super::generator::Generator;
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::Flaw;
use crate::layout::{KeepAxes, Layout, TensorType};
use crate::ops::SearchSide;
use crate::tensor::Tensor;

/// Whether a class that was drawn can be drawn again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Replacement {
    /// The draws are independent.
    With,
    /// Each draw is among the classes that are left, by their weights.
    Without,
}

impl Generator {
    /// `count` classes from each row of `weights`, `[..., classes]`, as `i32` in the shape `[..., count]`. A class is
    /// drawn in proportion to its weight, and never if that is zero.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless the weights are floats, [`Shape`](crate::ErrorKind::Shape) if they have
    /// no classes, and [`Argument`](crate::ErrorKind::Argument) for more draws without replacement than classes. Reading
    /// the result is an [`Argument`](crate::ErrorKind::Argument) error if a weight is negative or not finite, or a row
    /// has too few above zero.
    ///
    /// ```
    /// # use wspore::{Device, Generator, Replacement, tensor};
    /// let generator = Generator::new(0, &Device::auto()?)?;
    /// let weights = tensor!([1f32, 0.0, 1e9], generator.device())?;
    /// assert_eq!(generator.multinomial(&weights, 2, Replacement::With)?.to_vec::<i32>()?, [2, 2]);
    /// assert_eq!(generator.multinomial(&weights, 2, Replacement::Without)?.to_vec::<i32>()?, [2, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn multinomial(&self, weights: &Tensor, count: usize, replacement: Replacement) -> Result<Tensor> {
        const NAME: &str = "multinomial";
        named(NAME, || {
            let weights = self.rows_of_classes(weights, count, replacement)?;
            let most = weights.max(KeepAxes(-1))?;
            // Subnormal weights count as zeros, since a driver may flush them.
            let is_valid = (most.is_finite()? & most.ge(f32::MIN_POSITIVE)? & weights.min(KeepAxes(-1))?.ge(0.0)?)?;
            let drawn = match replacement {
                Replacement::With => self.by_inverse_cdf(&(weights / most)?, count)?,
                Replacement::Without => self.by_gumbel_top_k(NAME, &weights.log()?, count)?,
            };
            drawn.unless(&is_valid.logical_not()?, Flaw::BadWeights, NAME)
        })
    }

    /// As [`multinomial`](Self::multinomial), with weights of `exp(logits)`. Minus infinity rules a class out.
    ///
    /// # Errors
    /// As [`multinomial`](Self::multinomial), where a logit is NaN or plus infinity, or a row has too few finite ones.
    ///
    /// ```
    /// # use wspore::{Device, Generator, Replacement, tensor};
    /// let generator = Generator::new(0, &Device::auto()?)?;
    /// let logits = tensor!([[0f32, 99.0], [0.0, f32::NEG_INFINITY]], generator.device())?;
    /// assert_eq!(generator.categorical(&logits, 2, Replacement::With)?.to_vec::<i32>()?, [1, 1, 0, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn categorical(&self, logits: &Tensor, count: usize, replacement: Replacement) -> Result<Tensor> {
        const NAME: &str = "categorical";
        named(NAME, || {
            let logits = self.rows_of_classes(logits, count, replacement)?;
            let most = logits.max(KeepAxes(-1))?;
            let shifted = (logits - &most)?;
            let drawn = match replacement {
                Replacement::With => self.by_inverse_cdf(&shifted.exp()?, count)?,
                Replacement::Without => self.by_gumbel_top_k(NAME, &shifted, count)?,
            };
            drawn.unless(&most.is_finite()?.logical_not()?, Flaw::BadLogits, NAME)
        })
    }

    /// `count` distinct places where `mask` is true, each as likely as any other: their `i32` coordinates as
    /// `[count, rank]`, and whether each is one, as `[count]`. If too few are true, the rest are zeros and `false`.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless the mask is `bool`.
    ///
    /// ```
    /// # use wspore::{Device, Generator, tensor};
    /// let generator = Generator::new(0, &Device::auto()?)?;
    /// let (places, found) = generator.choice_with_mask(&tensor!([[false], [true]], generator.device())?, 2)?;
    /// assert_eq!((places.to_vec::<i32>()?, found.to_vec::<bool>()?), (vec![1, 0, 0, 0], vec![true, false]));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn choice_with_mask(&self, mask: &Tensor, count: usize) -> Result<(Tensor, Tensor)> {
        named("choice_with_mask", || {
            ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, and is {}", mask.ty());
            self.check_device(mask)?;
            TensorType::new(DType::I32, [count, mask.rank()]).check_limits()?;
            let (length, taken) = (mask.len(), count.min(mask.len()));
            let keys = mask.reshape([length])?.select(self.integers([length], 1..1i64 << 32, DType::U32)?, 0)?;
            let (keys, positions) = keys.top_k(taken, 0)?;
            let found = keys.gt(0)?;
            let per_axis = |values: Vec<i32>| Tensor::new([values.len()], values, self.device());
            let strides = per_axis(Layout::dense(mask.shape()).strides.iter().map(|&step| step as i32).collect())?;
            let sizes = per_axis(mask.shape().iter().map(|&size| size as i32).collect())?;
            let places = found.select(positions, 0)?.unsqueeze(1)?.div(strides)?.fmod(sizes)?;
            Ok((places.pad([[0, count - taken], [0, 0]], 0)?, found.pad([[0, count - taken]], false)?))
        })
    }

    pub(super) fn check_device(&self, x: &Tensor) -> Result<()> {
        ensure!(x.device() == self.device(), Device, "{} is not on the generator's device", x.ty());
        Ok(())
    }

    /// `x` in `f32`, once it is known to allow the draws.
    fn rows_of_classes(&self, x: &Tensor, count: usize, replacement: Replacement) -> Result<Tensor> {
        x.dtype().require(Domain::Floats)?;
        self.check_device(x)?;
        let classes = x.shape().last().copied().unwrap_or(0);
        ensure!(classes > 0, Shape, "{} has no classes on a last axis", x.ty());
        let is_possible = replacement == Replacement::With || count <= classes;
        ensure!(is_possible, Argument, "{count} draws without replacement are more than {classes} classes");
        x.stop_gradient()?.cast(DType::F32)
    }

    /// Inverse transform sampling, for weights whose greatest is 1. They are summed in fixed point: rounding would let
    /// a parallel sum of floats rise at a weight of zero, and stand still at a small one.
    fn by_inverse_cdf(&self, weights: &Tensor, count: usize) -> Result<Tensor> {
        let (rows, classes) = weights.shape().split_at(weights.rank() - 1);
        let unit = (1u64 << (62 - classes[0].ilog2())) as f32;
        let running = (weights * unit)?.cast(DType::U64)?.cumsum(-1)?;
        let targets = self.below(&[rows, &[count]].concat(), &running.narrow(classes[0] - 1.., -1)?)?;
        running.searchsorted(&targets, SearchSide::Right)
    }

    /// The Gumbel top-k trick: the greatest logits plus Gumbel noise are in the order of successive draws.
    pub(super) fn by_gumbel_top_k(&self, name: &'static str, logits: &Tensor, count: usize) -> Result<Tensor> {
        // The winners among many classes have fractions near zero, where 24 bits would tie.
        const STEP: f32 = 1.0 / (1u128 << 64) as f32;
        let fractions = self.blocks(logits.shape())?.cast(DType::F32)?.mul(STEP)?.clamp(STEP, 1f32.next_down())?;
        let waits = fractions.neg()?.log1p()?.neg()?;
        let (keys, classes) = (logits - waits.log())?.top_k(count, -1)?;
        classes.unless(&keys.eq(f32::NEG_INFINITY)?.any(-1)?, Flaw::TooFewWeights, name)
    }

    /// A `u64` below each of `bounds`, which broadcast to `shape`.
    pub(super) fn below(&self, shape: &[usize], bounds: &Tensor) -> Result<Tensor> {
        self.blocks(shape)?.high_product(bounds)
    }
}
