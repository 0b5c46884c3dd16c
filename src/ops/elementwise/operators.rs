//! Rust's operators on tensors, and what may stand on their other side.

use std::ops;

use crate::dtype::{Element, Scalar};
use crate::error::{Result, Within};
use crate::tensor::Tensor;

/// The other operand of an elementwise op: a tensor, a reference to one, a `Result` of one, or a plain number.
///
/// A number takes the dtype of the tensor beside it. Beside integers it must be a value of that dtype, so `x * 0.5`
/// is an error there and not a tensor of zeros.
///
/// Operators return `Result`, and chain: `(&a + &b + &c)?`. Rust does not allow `Result + Result` or
/// `Result + number`, so those need an inner `?`: `((&a * &b)? + &c * &d)?`.
pub trait IntoOperand: sealed::Beside {}

impl<T: sealed::Beside> IntoOperand for T {}

mod sealed {
    pub trait Beside {
        /// This operand as a tensor, for the op `op` on `other`.
        fn beside(self, other: &crate::Tensor, op: &str) -> crate::Result<crate::Tensor>;
    }
}

use sealed::Beside;

impl Beside for Tensor {
    fn beside(self, _: &Tensor, _: &str) -> Result<Tensor> {
        Ok(self)
    }
}

impl Beside for &Tensor {
    fn beside(self, _: &Tensor, _: &str) -> Result<Tensor> {
        Ok(self.clone())
    }
}

impl Beside for Result<Tensor> {
    fn beside(self, _: &Tensor, _: &str) -> Result<Tensor> {
        self
    }
}

impl Beside for Scalar {
    fn beside(self, other: &Tensor, op: &str) -> Result<Tensor> {
        Tensor::constant(self.number, other.dtype(), other.device()).within(op)
    }
}

impl<T: Element> Beside for T {
    fn beside(self, other: &Tensor, op: &str) -> Result<Tensor> {
        self.into().beside(other, op)
    }
}

macro_rules! operators {
    ($($Operator:ident $operator:ident => $method:ident;)*) => {$(
        operators!(@each $Operator $operator $method Tensor);
        operators!(@each $Operator $operator $method &Tensor);
    )*};
    (@each $Operator:ident $operator:ident $method:ident $Tensor:ty) => {
        impl<R: IntoOperand> ops::$Operator<R> for $Tensor {
            type Output = Result<Tensor>;

            fn $operator(self, other: R) -> Result<Tensor> {
                Tensor::$method(self.as_ref(), other)
            }
        }

        impl ops::$Operator<$Tensor> for Result<Tensor> {
            type Output = Result<Tensor>;

            fn $operator(self, other: $Tensor) -> Result<Tensor> {
                Tensor::$method(&self?, other)
            }
        }

        // One float type and one integer type, so that the type of `2.0 * &x` is known without a suffix.
        operators!(@left $Operator $operator $method $Tensor, f32);
        operators!(@left $Operator $operator $method $Tensor, i32);
    };
    (@left $Operator:ident $operator:ident $method:ident $Tensor:ty, $number:ty) => {
        impl ops::$Operator<$Tensor> for $number {
            type Output = Result<Tensor>;

            fn $operator(self, other: $Tensor) -> Result<Tensor> {
                Tensor::$method(&self.beside(other.as_ref(), stringify!($method))?, other)
            }
        }
    };
}

operators! {
    Add add => add;
    Sub sub => sub;
    Mul mul => mul;
}

impl ops::Neg for &Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        Tensor::neg(self)
    }
}

impl ops::Neg for Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        Tensor::neg(&self)
    }
}
