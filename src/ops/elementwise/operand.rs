//! What may stand beside a tensor in an elementwise op.

use crate::device::Device;
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::tensor::{Parameter, Tensor};

/// The other operand of an elementwise op: a tensor, a reference to one, a `Result` of one, a `&Parameter`, or a plain
/// number. The trait is sealed.
///
/// A number takes the dtype of the tensor beside it. Beside integers it must be a value of that dtype, so `x * 0.5`
/// is an error there and not a tensor of zeros.
///
/// Operators return `Result`, and chain: `(&a + &b + &c)?`. Rust does not allow `Result + Result` or
/// `Result + number`, so those need an inner `?`: `((&a * &b)? + &c * &d)?`.
pub trait IntoOperand: sealed::Give {}

impl<T: Give> IntoOperand for T {}

mod sealed {
    use crate::error::Within;
    use crate::{Result, Scalar, Tensor};

    /// An operand whose neighbours are not known yet.
    pub enum Given {
        Tensor(Tensor),
        Number(Scalar),
    }

    pub trait Give: Sized {
        fn give(self) -> Result<Given>;

        /// This operand as a tensor, for the op `op` on `other`.
        fn beside(self, other: &Tensor, op: &str) -> Result<Tensor> {
            self.give()?.into_tensor(other.dtype(), other.device()).within(op)
        }
    }
}

pub(super) use sealed::{Give, Given};

impl Given {
    /// The operand as a tensor, where a number is to take `dtype`.
    pub(super) fn into_tensor(self, dtype: DType, device: &Device) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Number(scalar) => Tensor::constant(scalar.number, dtype, device),
        }
    }

    /// A number as a float tensor of `dtype` would hold it, so that an `f16` made from 0.1 equals 0.1.
    pub(super) fn rounded(self, dtype: DType) -> Self {
        match self {
            Self::Number(scalar) if dtype.is_float() => Self::Number(scalar.cast(dtype)),
            other => other,
        }
    }
}

impl Give for Tensor {
    fn give(self) -> Result<Given> {
        Ok(Given::Tensor(self))
    }
}

impl Give for &Tensor {
    fn give(self) -> Result<Given> {
        self.clone().give()
    }
}

impl Give for Result<Tensor> {
    fn give(self) -> Result<Given> {
        self?.give()
    }
}

impl Give for &Parameter {
    fn give(self) -> Result<Given> {
        self.value().give()
    }
}

impl Give for usize {
    fn give(self) -> Result<Given> {
        (self as u64).give()
    }
}

impl Give for Scalar {
    fn give(self) -> Result<Given> {
        Ok(Given::Number(self))
    }
}

impl<T: Element> Give for T {
    fn give(self) -> Result<Given> {
        Ok(Given::Number(self.into()))
    }
}

impl Give for Given {
    fn give(self) -> Result<Given> {
        Ok(self)
    }
}
