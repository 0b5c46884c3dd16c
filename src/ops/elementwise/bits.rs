//! Logic and bit operations.

use super::IntoOperand;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::dtype::DType;
use crate::dtype::Domain::{Bits, Bool, Integers};
use crate::error::Result;
use crate::tensor::Tensor;

static BITWISE_AND: Function = Function::integers("bitwise_and", Bits, |x| x[0] & x[1]);
static BITWISE_OR: Function = Function::integers("bitwise_or", Bits, |x| x[0] | x[1]);
static BITWISE_XOR: Function = Function::integers("bitwise_xor", Bits, |x| x[0] ^ x[1]);
static BITWISE_NOT: Function = Function::integers("bitwise_not", Bits, |x| !x[0]);

static LOGICAL_AND: Function = Function::integers("logical_and", Bool, |x| x[0] & x[1]).shader("bitwise_and");
static LOGICAL_OR: Function = Function::integers("logical_or", Bool, |x| x[0] | x[1]).shader("bitwise_or");
static LOGICAL_XOR: Function = Function::integers("logical_xor", Bool, |x| x[0] ^ x[1]).shader("bitwise_xor");
static LOGICAL_NOT: Function = Function::integers("logical_not", Bool, |x| 1 - x[0]);

static SHIFT_LEFT: Function = Function::integers("shift_left", Integers, |x| x[0] << shift_count(x[1]));
static SHIFT_RIGHT: Function = Function::integers("shift_right", Integers, |x| x[0] >> shift_count(x[1]));

static HIGH_PRODUCT: Function =
    Function::integers("high_product", Integers, |x| ((x[0] as u128 * x[1] as u128) >> 64) as i128);

impl Tensor {
    /// The high half of the 128-bit product of `u64`s.
    pub(crate) fn high_product(&self, other: &Tensor) -> Result<Tensor> {
        HIGH_PRODUCT.call(self, [other.give()?])
    }
}

/// 64 moves every bit out of every dtype.
fn shift_count(count: i128) -> i128 {
    if (0..64).contains(&count) { count } else { 64 }
}

methods! { Bits:
    /// `self & other`.
    fn bitwise_and(other: impl IntoOperand) = BITWISE_AND;
    [1, 2, 7], (6) == i32[0, 2, 6]

    /// `self | other`.
    fn bitwise_or(other: impl IntoOperand) = BITWISE_OR;
    [1, 2, 7], (6) == i32[7, 6, 7]

    /// `self ^ other`.
    fn bitwise_xor(other: impl IntoOperand) = BITWISE_XOR;
    [1, 2, 7], (6) == i32[7, 4, 1]
}

impl Tensor {
    /// `!self`, in the same shape: flips every bit of an integer, and the one bit of a `bool`.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless the dtype is an integer or `bool`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [0u8, 254], &Device::auto()?)?;
    /// assert_eq!(x.bitwise_not()?.to_vec::<u8>()?, [255, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn bitwise_not(&self) -> Result<Tensor> {
        if self.dtype() == DType::Bool { self.logical_not() } else { BITWISE_NOT.call(self, []) }
    }
}

methods! { Bool:
    /// Whether both are true.
    fn logical_and(other: impl IntoOperand) = LOGICAL_AND;
    [true, false, true], (x.logical_not()) == bool[false, false, false]

    /// Whether either is true.
    fn logical_or(other: impl IntoOperand) = LOGICAL_OR;
    [true, false, true], (x.logical_not()) == bool[true, true, true]

    /// Whether exactly one is true.
    fn logical_xor(other: impl IntoOperand) = LOGICAL_XOR;
    [true, false, true], (true) == bool[false, true, false]

    /// Whether each element is false.
    fn logical_not() = LOGICAL_NOT;
    [true, false, true], () == bool[false, true, false]
}

methods! { Integers:
    /// `self << count`. A count that is negative, or the dtype's width or more, gives zero.
    fn shift_left(count: impl IntoOperand) = SHIFT_LEFT;
    [1u8, 3, 64], (2) == u8[4, 12, 0]

    /// `self >> count`, which keeps the sign. A count that is negative, or the dtype's width or more, gives 0 or -1.
    fn shift_right(count: impl IntoOperand) = SHIFT_RIGHT;
    [-5, 3, 64], (2) == i32[-2, 0, 16]
}
