//! Mixed precision, as users turn it on.

use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::tensor::{Autocast, Tensor};

/// Runs `body` in mixed precision: its products, convolutions and attention run in `dtype`, which is `f16` or `bf16`.
/// With `f32` it is off, so a part of a model can opt out.
///
/// Sums, means and losses give `f32`, and any other op takes the widest dtype among its inputs. Gradients pass back
/// through the casts, so `f32` parameters are the master weights. With `f16`, use a
/// [`LossScaler`](crate::optim::LossScaler). It holds for this thread, inside or outside [`jit`](crate::jit) and
/// [`grad`](crate::grad).
///
/// # Errors
/// Those of `body`, and [`DType`](crate::ErrorKind::DType) for any other `dtype`.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let (net, x) = (nn::Linear::new(4, 2, &Generator::new(0, &device)?)?, Tensor::full([3, 4], 1f32, &device)?);
/// assert_eq!(autocast(DType::F16, || net.construct(&x))?.dtype(), DType::F16);
/// # Ok::<(), wspore::Error>(())
/// ```
#[doc(alias("amp", "mixed_precision"))]
pub fn autocast<T>(dtype: DType, body: impl FnOnce() -> Result<T>) -> Result<T> {
    named("autocast", || {
        ensure!(matches!(dtype, DType::F32 | DType::F16 | DType::BF16), DType, "takes f16, bf16 or f32, not {dtype}");
        Ok(())
    })?;
    Autocast::during((dtype != DType::F32).then_some(Autocast { dtype, cast: Tensor::cast }), body)
}
