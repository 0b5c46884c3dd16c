//! The source of random numbers.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::distribution::Distribution;
use super::draw::Draw;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::layout::TensorType;
use crate::ops::Order;
use crate::sync::lock;
use crate::tensor::{Parameter, Tensor, apply_all, journal};

/// Further out than any of the 2^24 quantiles that a normal draw takes.
const UNTRUNCATED: f64 = 8.0;

/// A seeded stream of random numbers, drawn on a device.
///
/// The stream is Threefry-2x32-20 of the seed and a counter, which each element drawn advances by one. Integers and
/// `bool`s are the same on every device, and floats differ only by rounding, which may on rare occasions change a draw
/// by weights. It is not for cryptography.
///
/// The state is a [`Parameter`], so a [compiled](crate::jit) function draws fresh numbers on each call, the same as it
/// would eagerly. Clones share the stream. Eager draws from several threads never overlap, but replays that run at the
/// same time may, so give each thread that replays a generator of its own.
///
/// ```
/// # use wspore::{DType, Device, Generator};
/// let generator = Generator::new(7, &Device::auto()?)?;
/// let noise = wspore::jit(|()| generator.normal([4], 0.0, 1.0, DType::F32));
/// assert_ne!(noise.call(())?.to_vec::<f32>()?, noise.call(())?.to_vec::<f32>()?);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Generator {
    state: Parameter,
    /// Held from reading the state until its successor is assigned.
    draw_lock: Arc<Mutex<()>>,
}

impl Generator {
    /// The start of the stream of `seed`.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    ///
    /// ```
    /// # use wspore::{DType, Device, Generator};
    /// let device = Device::auto()?;
    /// let draw = |device| Generator::new(1, device)?.integers([8], 0..100, DType::I32)?.to_vec::<i32>();
    /// let host = Device::host();
    /// assert_eq!(draw(&device)?, draw(&host)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        let state = named("generator", || Parameter::new(Tensor::new([2], [seed, 0], device)?))?;
        Ok(Self { state, draw_lock: Arc::default() })
    }

    /// The whole state, `[seed, counter]` in `u64`. Save it with a checkpoint, and assign it to resume or reseed.
    ///
    /// ```
    /// # use wspore::{Device, Generator};
    /// let generator = Generator::new(7, &Device::auto()?)?;
    /// generator.bernoulli([2, 3], 0.5)?;
    /// assert_eq!(generator.state().value().to_vec::<u64>()?, [7, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn state(&self) -> &Parameter {
        &self.state
    }

    /// The device that it draws on.
    pub fn device(&self) -> &Device {
        self.state.device()
    }

    /// Floats spread evenly over `range`. None is outside it, even after rounding to `dtype`.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is `f32`, `f16` or `bf16`, and
    /// [`Argument`](crate::ErrorKind::Argument) if the range is empty or not finite.
    ///
    /// ```
    /// # use wspore::{DType, Device, Generator};
    /// let x = Generator::new(0, &Device::auto()?)?.uniform([100], -1.0..1.0, DType::F32)?;
    /// assert!(x.to_vec::<f32>()?.iter().all(|x| (-1.0..1.0).contains(x)));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn uniform(&self, shape: impl AsRef<[usize]>, range: Range<f32>, dtype: DType) -> Result<Tensor> {
        self.draw("uniform", Distribution::Uniform(range), TensorType::new(dtype, shape))
    }

    /// Normally distributed floats. The furthest lie 5.4 deviations from the mean.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is `f32`, `f16` or `bf16`, and
    /// [`Argument`](crate::ErrorKind::Argument) if `std` is negative or an argument is not finite.
    ///
    /// ```
    /// # use wspore::{DType, Device, Generator};
    /// let x = Generator::new(0, &Device::auto()?)?.normal([10_000], 3.0, 1.0, DType::F32)?;
    /// assert!((x.sum(..)?.item::<f32>()? / 10_000.0 - 3.0).abs() < 0.05);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn normal(&self, shape: impl AsRef<[usize]>, mean: f32, std: f32, dtype: DType) -> Result<Tensor> {
        self.draw("normal", Distribution::Normal { mean, std, bound: UNTRUNCATED }, TensorType::new(dtype, shape))
    }

    /// The part of a normal distribution within two `std` of its mean. The values' own deviation is 0.88 `std`.
    ///
    /// # Errors
    /// As [`Generator::normal`].
    ///
    /// ```
    /// # use wspore::{DType, Device, Generator};
    /// let x = Generator::new(0, &Device::auto()?)?.truncated_normal([100], 0.0, 0.5, DType::F32)?;
    /// assert!(x.to_vec::<f32>()?.iter().all(|x| x.abs() <= 1.0));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn truncated_normal(&self, shape: impl AsRef<[usize]>, mean: f32, std: f32, dtype: DType) -> Result<Tensor> {
        self.draw("truncated_normal", Distribution::Normal { mean, std, bound: 2.0 }, TensorType::new(dtype, shape))
    }

    /// Integers from `range`, each as likely as any other.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless `dtype` is an integer, and [`Argument`](crate::ErrorKind::Argument) if
    /// the range is empty or has values that `dtype` does not.
    ///
    /// ```
    /// # use wspore::{DType, Device, Generator};
    /// let dice = Generator::new(0, &Device::auto()?)?.integers([100], 1..7, DType::U8)?;
    /// assert!(dice.to_vec::<u8>()?.iter().all(|die| (1..7).contains(die)));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn integers(
        &self,
        shape: impl AsRef<[usize]>,
        range: Range<impl TryInto<i128>>,
        dtype: DType,
    ) -> Result<Tensor> {
        let range = named("integers", || match (range.start.try_into(), range.end.try_into()) {
            (Ok(start), Ok(end)) => Ok(start..end),
            _ => Err(error!(Argument, "the range has values that {dtype} does not")),
        })?;
        self.draw("integers", Distribution::Integers(range), TensorType::new(dtype, shape))
    }

    /// `bool`s, each `true` with probability `p`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `p` is from 0 to 1.
    ///
    /// ```
    /// # use wspore::{Device, Generator};
    /// let generator = Generator::new(0, &Device::auto()?)?;
    /// assert_eq!(generator.bernoulli([3], 1.0)?.to_vec::<bool>()?, [true; 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn bernoulli(&self, shape: impl AsRef<[usize]>, p: f32) -> Result<Tensor> {
        self.draw("bernoulli", Distribution::Bernoulli(p), TensorType::new(DType::Bool, shape))
    }

    /// The `i32` vector of `0..count` in a random order.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if `count` is too large.
    ///
    /// ```
    /// # use wspore::{Device, Generator};
    /// let mut order = Generator::new(0, &Device::auto()?)?.permutation(5)?.to_vec::<i32>()?;
    /// order.sort();
    /// assert_eq!(order, [0, 1, 2, 3, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn permutation(&self, count: usize) -> Result<Tensor> {
        // Threefry maps distinct counters to distinct blocks, so no tie favours the order that the keys began in.
        named("permutation", || Ok(self.blocks(&[count])?.sort(0, Order::Ascending)?.1))
    }

    /// The stream's own 64-bit blocks.
    pub(super) fn blocks(&self, shape: &[usize]) -> Result<Tensor> {
        self.integers(shape, 0..1i128 << 64, DType::U64)
    }

    fn draw(&self, name: &'static str, distribution: Distribution, ty: TensorType) -> Result<Tensor> {
        named(name, || {
            let is_batching = journal::any_level(|level| level.is_batching());
            ensure!(
                !is_batching,
                Transform,
                "under vmap, all samples would get one draw; draw outside and pass it in, or put dropout in eval mode"
            );
            Ok(())
        })?;
        let _drawing = lock(&self.draw_lock);
        let mut results = apply_all(Draw { name, distribution, ty }, &[&self.state.value()])?;
        self.state.assign(&results[1])?;
        Ok(results.swap_remove(0))
    }
}
