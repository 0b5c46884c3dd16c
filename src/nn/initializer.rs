//! A parameter's first values.

use std::ops::Range;

use crate::device::Device;
use crate::dtype::{DType, Domain, Number};
use crate::error::{Result, ensure, named};
use crate::layout::TensorType;
use crate::ops::Generator;
use crate::tensor::{Parameter, ParameterDefaults, Tensor};

/// A rule for a parameter's first values. Fans are PyTorch's: a weight is `[out, in, kernel...]`.
///
/// ```
/// # use wspore::nn::Initializer;
/// # use wspore::{DType, Device, Generator};
/// let random = Generator::new(0, &Device::auto()?)?;
/// let weight = Initializer::HeNormal.parameter([64, 32], DType::F32, &random)?;
/// assert_eq!(weight.shape(), [64, 32]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Initializer {
    /// Every element is this.
    Constant(f32),
    /// Uniform over this range.
    Uniform(Range<f32>),
    /// Normal about zero, with this standard deviation.
    Normal(f32),
    /// As `Normal`, but within two standard deviations.
    TruncatedNormal(f32),
    /// Uniform, with variance `2 / (fan_in + fan_out)`.
    XavierUniform,
    /// Normal, with variance `2 / (fan_in + fan_out)`.
    XavierNormal,
    /// Uniform, with variance `2 / fan_in`.
    HeUniform,
    /// Normal, with variance `2 / fan_in`.
    HeNormal,
    /// This tensor's values, which must have the parameter's shape. They are cast and moved as needed.
    Tensor(Tensor),
}

impl Initializer {
    /// A parameter with these first values, on the device of `random`. [`with_dtype`](super::with_dtype) overrides a
    /// float `dtype`, and [`uninitialized`](super::uninitialized) leaves the values out.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if fans are needed and the rank is below 2, or a tensor has another shape.
    /// [`DType`](crate::ErrorKind::DType) if random values are asked of a dtype that is not a float.
    pub fn parameter(&self, shape: impl AsRef<[usize]>, dtype: DType, random: &Generator) -> Result<Parameter> {
        named("initializer", || make(shape, dtype, random.device(), |ty| self.values(ty, random)))
    }

    fn values(&self, ty: &TensorType, random: &Generator) -> Result<Tensor> {
        let (shape, dtype, device) = (&ty.shape, ty.dtype, random.device());
        if !matches!(self, Self::Constant(_) | Self::Tensor(_)) {
            dtype.require(Domain::Floats)?;
        }
        let deviation = |with_fan_out: bool| {
            ensure!(shape.len() >= 2, Shape, "{self:?} needs a shape of [out, in, ...], not {shape:?}");
            let fans = (shape[1] + if with_fan_out { shape[0] } else { 0 }) * shape[2..].iter().product::<usize>();
            Ok((2.0 / fans.max(1) as f32).sqrt())
        };
        let uniform = |deviation: f32| random.uniform(shape, -deviation * 3f32.sqrt()..deviation * 3f32.sqrt(), dtype);
        match self {
            Self::Constant(value) => Tensor::filled(ty, Number::from(f64::from(*value)).beside(dtype)?, device),
            Self::Uniform(range) => random.uniform(shape, range.clone(), dtype),
            Self::Normal(deviation) => random.normal(shape, 0.0, *deviation, dtype),
            Self::TruncatedNormal(deviation) => random.truncated_normal(shape, 0.0, *deviation, dtype),
            Self::XavierUniform => uniform(deviation(true)?),
            Self::XavierNormal => random.normal(shape, 0.0, deviation(true)?, dtype),
            Self::HeUniform => uniform(deviation(false)?),
            Self::HeNormal => random.normal(shape, 0.0, deviation(false)?, dtype),
            Self::Tensor(tensor) => {
                ensure!(tensor.shape() == &shape[..], Shape, "the tensor is {}, and the parameter {ty}", tensor.ty());
                tensor.cast(dtype)?.to_device(device)
            }
        }
    }
}

/// A parameter as this thread's defaults ask, whose `values` are computed only if they are wanted.
fn make(
    shape: impl AsRef<[usize]>,
    dtype: DType,
    device: &Device,
    values: impl FnOnce(&TensorType) -> Result<Tensor>,
) -> Result<Parameter> {
    let defaults = ParameterDefaults::current();
    let ty = TensorType::new(defaults.dtype(dtype), shape);
    ty.check_limits()?;
    if defaults.is_uninitialized { Ok(Parameter::unloaded(&ty, device)) } else { Parameter::holding(&values(&ty)?) }
}

/// [`Initializer::Constant`], for layers that have no generator.
pub(super) fn constant(shape: &[usize], value: f64, device: &Device) -> Result<Parameter> {
    make(shape, DType::F32, device, |ty| Tensor::filled(ty, value, device))
}

/// PyTorch's default for weights and biases: uniform within `1 / sqrt(fan_in)`.
pub(super) fn within_fan(shape: impl AsRef<[usize]>, fan_in: usize, random: &Generator) -> Result<Parameter> {
    let bound = 1.0 / (fan_in.max(1) as f32).sqrt();
    Initializer::Uniform(-bound..bound).parameter(shape, DType::F32, random)
}
