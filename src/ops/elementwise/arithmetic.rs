//! Sums, differences and products.

use super::IntoOperand;
use super::function::Function;
use crate::dtype::Domain;
use crate::error::Result;
use crate::tensor::{Tensor, apply};

static ADD: Function = Function {
    name: "add",
    domain: Domain::Numbers,
    float: |x| x[0] + x[1],
    int: |x| x[0] + x[1],
    pullback: |call, _| call.grad().cloned(),
};

static SUB: Function = Function {
    name: "sub",
    domain: Domain::Numbers,
    float: |x| x[0] - x[1],
    int: |x| x[0] - x[1],
    pullback: |call, input| if input == 0 { call.grad().cloned() } else { call.grad()?.neg() },
};

static MUL: Function = Function {
    name: "mul",
    domain: Domain::Numbers,
    float: |x| x[0] * x[1],
    int: |x| x[0].wrapping_mul(x[1]),
    pullback: |call, input| call.grad()? * &call.inputs[1 - input],
};

static NEG: Function = Function {
    name: "neg",
    domain: Domain::Numbers,
    float: |x| -x[0],
    int: |x| -x[0],
    pullback: |call, _| call.grad()?.neg(),
};

impl Tensor {
    /// `self + other`, in the shape that the two broadcast to. Integers wrap.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes do not broadcast, and [`DType`](crate::ErrorKind::DType) if
    /// the dtypes differ or are `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1, 2], &Device::auto()?)?;
    /// assert_eq!(x.add(&x)?.add(10)?.to_vec::<i32>()?, [12, 14]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn add(&self, other: impl IntoOperand) -> Result<Tensor> {
        ADD.binary(self, other)
    }

    /// `self - other`, in the shape that the two broadcast to. Integers wrap.
    pub fn sub(&self, other: impl IntoOperand) -> Result<Tensor> {
        SUB.binary(self, other)
    }

    /// `self * other`, in the shape that the two broadcast to. Integers wrap.
    pub fn mul(&self, other: impl IntoOperand) -> Result<Tensor> {
        MUL.binary(self, other)
    }

    /// `-self`, in the same shape. Integers wrap.
    pub fn neg(&self) -> Result<Tensor> {
        apply(&NEG, &[self])
    }
}
