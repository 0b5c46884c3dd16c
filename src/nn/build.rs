//! Building a model in another dtype, or without first values.

use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::tensor::ParameterDefaults;

/// Runs `build`, and gives `dtype` to every float parameter that it makes on this thread. Layers and initializers draw
/// in that dtype, so no `f32` copy is held, and [`Parameter::new`](crate::Parameter::new) casts. A
/// [`State`](super::State) keeps its own dtype. Where calls nest, the innermost decides.
///
/// # Errors
/// Those of `build`, and [`DType`](crate::ErrorKind::DType) unless `dtype` is `f32`, `f16` or `bf16`.
///
/// ```
/// # use wspore::{DType, Device, Generator, nn};
/// let random = Generator::new(0, &Device::auto()?)?;
/// let layer = nn::with_dtype(DType::BF16, || nn::Linear::new(3, 2, &random))?;
/// assert_eq!(layer.weight.dtype(), DType::BF16);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn with_dtype<T>(dtype: DType, build: impl FnOnce() -> Result<T>) -> Result<T> {
    named("with_dtype", || {
        ensure!(matches!(dtype, DType::F32 | DType::F16 | DType::BF16), DType, "takes f32, f16 or bf16, not {dtype}");
        Ok(())
    })?;
    ParameterDefaults { float: Some(dtype), ..ParameterDefaults::current() }.during(build)
}

/// Runs `build`, for a model that is about to be loaded. On this thread, layers and [initializers](super::Initializer)
/// draw nothing, and their parameters hold no memory until they are assigned. Any use of one before that is an
/// [`Argument`](crate::ErrorKind::Argument) error. [`Parameter::new`](crate::Parameter::new) and a
/// [`State`](super::State) keep the values that they are given.
///
/// # Errors
/// Those of `build`.
///
/// ```
/// # use wspore::{Device, Generator, nn};
/// let random = Generator::new(0, &Device::auto()?)?;
/// let layer = nn::uninitialized(|| nn::Linear::new(3, 2, &random))?;
/// assert!(layer.weight.value().sum(..).is_err());
/// nn::copy_state(&nn::Linear::new(3, 2, &random)?, &layer)?;
/// assert!(layer.weight.value().sum(..).is_ok());
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn uninitialized<T>(build: impl FnOnce() -> Result<T>) -> Result<T> {
    ParameterDefaults { is_uninitialized: true, ..ParameterDefaults::current() }.during(build)
}
