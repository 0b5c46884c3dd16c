//! Comparisons and other tests, which give `bool`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::IntoOperand;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::tensor::Tensor;

static EQ: Function = Function::comparison("eq", |order| order == Some(Equal));
static NE: Function = Function::comparison("ne", |order| order != Some(Equal));
static LT: Function = Function::comparison("lt", |order| order == Some(Less));
static LE: Function = Function::comparison("le", |order| order.is_some_and(Ordering::is_le));
static GT: Function = Function::comparison("gt", |order| order == Some(Greater));
static GE: Function = Function::comparison("ge", |order| order.is_some_and(Ordering::is_ge));
static IS_NAN: Function = Function::test("is_nan", |x| x[0].is_nan());
static IS_FINITE: Function = Function::test("is_finite", |x| x[0].is_finite());
static IS_INF: Function = Function::test("is_inf", |x| x[0].is_infinite());

static IS_CLOSE: Function = Function::test("is_close", |x| {
    let (a, b, rtol, atol) = (x[0], x[1], x[2], x[3]);
    a == b || (a.is_finite() && b.is_finite() && (a - b).abs() <= atol + rtol * b.abs())
});

methods! { Ordered:
    /// Whether `self == other`, as `bool`. NaN equals nothing.
    fn eq(other: impl IntoOperand) = EQ;
    [1, 2, 3], (2) == bool[false, true, false]

    /// Whether `self != other`, as `bool`. NaN differs from everything.
    fn ne(other: impl IntoOperand) = NE;
    [1, 2, 3], (2) == bool[true, false, true]

    /// Whether `self < other`, as `bool`. It is false for NaN.
    fn lt(other: impl IntoOperand) = LT;
    [1, 2, 3], (2) == bool[true, false, false]

    /// Whether `self <= other`, as `bool`. It is false for NaN.
    fn le(other: impl IntoOperand) = LE;
    [1, 2, 3], (2) == bool[true, true, false]

    /// Whether `self > other`, as `bool`. It is false for NaN.
    fn gt(other: impl IntoOperand) = GT;
    [1, 2, 3], (2) == bool[false, false, true]

    /// Whether `self >= other`, as `bool`. It is false for NaN.
    fn ge(other: impl IntoOperand) = GE;
    [1, 2, 3], (2) == bool[false, true, true]
}

methods! { Floats:
    /// Whether each element is NaN, as `bool`.
    fn is_nan() = IS_NAN;
    [1.0, f32::NAN, f32::INFINITY], () == bool[false, true, false]

    /// Whether each element is an infinity of either sign, as `bool`.
    fn is_inf() = IS_INF;
    [1.0, f32::NAN, f32::INFINITY], () == bool[false, false, true]

    /// Whether each element is neither infinite nor NaN, as `bool`.
    fn is_finite() = IS_FINITE;
    [1.0, f32::NAN, f32::INFINITY], () == bool[true, false, false]
}

impl Tensor {
    /// Whether `|self - other| <= atol + rtol * |other|`, as `bool` in the shape that the two broadcast to. An infinity
    /// is close only to itself, and NaN to nothing.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless both are `f32`, `f16` or `bf16` alike,
    /// [`Shape`](crate::ErrorKind::Shape) if they do not broadcast, and [`Argument`](crate::ErrorKind::Argument) if a
    /// tolerance is negative or NaN.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1.001f32, 1.1], &Device::auto()?)?;
    /// assert_eq!(x.is_close(1.0, 0.01, 0.0)?.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn is_close(&self, other: impl IntoOperand, rtol: f32, atol: f32) -> Result<Tensor> {
        let other = other.give()?.rounded(self.dtype());
        named("is_close", || {
            ensure!(rtol >= 0.0 && atol >= 0.0, Argument, "rtol {rtol} and atol {atol} must be zero or more");
            IS_CLOSE.call(self, [other, rtol.give()?, atol.give()?])
        })
    }

    /// Whether every element [is close](Self::is_close) to that of `other`. This waits for the device.
    ///
    /// # Errors
    /// As [`Tensor::is_close`] and [`Tensor::to_vec`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [2f32, 3.0], &Device::auto()?)?;
    /// assert!(x.sqrt()?.square()?.all_close(&x, 1e-5, 1e-8)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn all_close(&self, other: impl IntoOperand, rtol: f32, atol: f32) -> Result<bool> {
        let other = other.give()?;
        let far = named("all_close", || self.is_close(other, rtol, atol)?.logical_not()?.cast(DType::U32)?.sum(..))?;
        Ok(far.item::<u32>()? == 0)
    }
}

impl Tensor {
    /// Whether none of these floats is infinite or NaN, as a `bool` of rank 0 on `device`.
    pub(crate) fn all_finite(tensors: impl IntoIterator<Item = impl AsRef<Self>>, device: &Device) -> Result<Self> {
        let each = tensors.into_iter().map(|x| x.as_ref().cast(DType::F32)?.is_finite()?.all(..));
        Self::stack(&each.chain([Self::full([], true, device)]).collect::<Result<Vec<_>>>()?, 0)?.all(..)
    }
}
