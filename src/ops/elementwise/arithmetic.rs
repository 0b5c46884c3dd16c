//! Sums, differences, products, signs and rounding.

use super::IntoOperand;
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::error::Result;
use crate::tensor::{Call, Tensor};

static ADD: Function =
    Function::numbers("add", &|x| x[0] + x[1], |x| x[0] + x[1]).rule(&[&[], &[]], |call, _| call.grad().cloned());

static SUB: Function =
    Function::numbers("sub", &|x| x[0] - x[1], |x| x[0] - x[1]).rule(&[&[], &[]], difference_gradient);

static MUL: Function = Function::numbers("mul", &|x| x[0] * x[1], |x| x[0].wrapping_mul(x[1]))
    .rule(&[&[1], &[0]], |call, input| call.grad()? * &call.inputs[1 - input]);

static WEIGH: Function = Function::floats("weigh", &|x| if x[0] == 0.0 && !x[1].is_nan() { 0.0 } else { x[0] * x[1] })
    .rule(&[&[1], &[0]], |call, input| call.grad()?.weigh(&call.inputs[1 - input]));

static GAP: Function =
    Function::floats("gap", &|x| if x[0] == x[1] { 0.0 } else { x[0] - x[1] }).rule(&[&[], &[]], difference_gradient);

static NEG: Function = Function::numbers("neg", &|x| -x[0], |x| -x[0]).rule(&[&[]], |call, _| call.grad()?.neg());

static ABS: Function = Function::numbers("abs", &|x| x[0].abs(), |x| x[0].abs()).backward(&[Backward::of_inputs(
    "abs_backward",
    &|grad, x| with_sign(grad, x[0]),
)
.flat()]);

static SIGN: Function = Function::numbers("sign", &|x| with_sign(1.0, x[0]), |x| x[0].signum()).flat();
static FLOOR: Function = Function::floats("floor", &|x| x[0].floor()).flat();
static CEIL: Function = Function::floats("ceil", &|x| x[0].ceil()).flat();
static TRUNC: Function = Function::floats("trunc", &|x| x[0].trunc()).flat();
static ROUND: Function = Function::floats("round", &|x| x[0].round_ties_even()).flat();

fn difference_gradient(call: &Call, input: usize) -> Result<Tensor> {
    if input == 0 { call.grad().cloned() } else { call.grad()?.neg() }
}

/// The forms that give a loss its limit at infinity, where IEEE arithmetic gives NaN.
impl Tensor {
    /// `self * x`, which is zero for a zero weight even if `x` is infinite.
    pub(crate) fn weigh(&self, x: &Tensor) -> Result<Tensor> {
        WEIGH.call(self, [x.give()?])
    }

    /// `self - x`, which is zero for equal infinities too.
    pub(crate) fn gap(&self, x: &Tensor) -> Result<Tensor> {
        GAP.call(self, [x.give()?])
    }
}

/// `value` times the sign of `x`, and zero if `x` has none.
fn with_sign(value: f64, x: f64) -> f64 {
    if x.abs() > 0.0 { value * x.signum() } else { 0.0 }
}

methods! { Numbers:
    /// `self + other`. Integers wrap.
    fn add(other: impl IntoOperand) = ADD;
    [1, 2, 3], (&x) == i32[2, 4, 6]

    /// `self - other`. Integers wrap.
    fn sub(other: impl IntoOperand) = SUB;
    [1u8, 2, 3], (2) == u8[255, 0, 1]

    /// `self * other`. Integers wrap.
    fn mul(other: impl IntoOperand) = MUL;
    [1f32, 2.0, 3.0], (0.5) == f32[0.5, 1.0, 1.5]

    /// `-self`. Integers wrap.
    fn neg() = NEG;
    [-2, 0, 3], () == i32[2, 0, -3]

    /// The magnitude. The least signed integer wraps to itself, and the gradient at zero is zero.
    fn abs() = ABS;
    [-2, 0, 3], () == i32[2, 0, 3]

    /// 1 above zero, -1 below, and 0 for zero and NaN. The gradient is zero.
    fn sign() = SIGN;
    [-2, 0, 3], () == i32[-1, 0, 1]
}

methods! { Floats:
    /// Rounds down to a whole number. The gradient is zero.
    fn floor() = FLOOR;
    [-0.5f32, 1.5, 2.0], () == f32[-1.0, 1.0, 2.0]

    /// Rounds up to a whole number. The gradient is zero.
    fn ceil() = CEIL;
    [-1.5f32, 1.5, 2.0], () == f32[-1.0, 2.0, 2.0]

    /// Rounds towards zero to a whole number. The gradient is zero.
    fn trunc() = TRUNC;
    [-1.5f32, 1.5, 2.0], () == f32[-1.0, 1.0, 2.0]

    /// Rounds to the nearest whole number, and to the even one on a tie. The gradient is zero.
    fn round() = ROUND;
    [0.7f32, 1.5, 2.5], () == f32[1.0, 2.0, 2.0]
}
