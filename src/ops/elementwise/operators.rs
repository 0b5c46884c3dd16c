//! Rust's operators on tensors.

use std::ops;

use super::IntoOperand;
use super::operand::Give;
use crate::error::Result;
use crate::tensor::Tensor;

macro_rules! binary {
    ($($Operator:ident $operator:ident => $method:ident, $numbers:tt;)*) => {$(
        binary!(@each $Operator $operator $method Tensor, $numbers);
        binary!(@each $Operator $operator $method &Tensor, $numbers);
    )*};
    (@each $Operator:ident $operator:ident $method:ident $Tensor:ty, [$($number:ty),*]) => {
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

        $(impl ops::$Operator<$Tensor> for $number {
            type Output = Result<Tensor>;

            fn $operator(self, other: $Tensor) -> Result<Tensor> {
                Tensor::$method(&self.beside(other.as_ref(), stringify!($method))?, other)
            }
        })*
    };
}

// At most one float type and one integer type on the left, so that the type of `2.0 * &x` is known without a suffix.
binary! {
    Add add => add, [f32, i32];
    Sub sub => sub, [f32, i32];
    Mul mul => mul, [f32, i32];
    Div div => div, [f32, i32];
    Rem rem => rem, [f32, i32];
    BitAnd bitand => bitwise_and, [i32];
    BitOr bitor => bitwise_or, [i32];
    BitXor bitxor => bitwise_xor, [i32];
    Shl shl => shift_left, [i32];
    Shr shr => shift_right, [i32];
}

macro_rules! unary {
    ($Operator:ident $operator:ident => $method:ident, $($Tensor:ty),*) => {$(
        impl ops::$Operator for $Tensor {
            type Output = Result<Tensor>;

            fn $operator(self) -> Result<Tensor> {
                Tensor::$method(self.as_ref())
            }
        }
    )*};
}

unary!(Neg neg => neg, Tensor, &Tensor);
unary!(Not not => bitwise_not, Tensor, &Tensor);
