//! Powers and roots.

use super::IntoOperand;
use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use crate::error::Result;
use crate::tensor::Tensor;

static SQUARE: Function = Function::numbers("square", &|x| x[0] * x[0], |x| x[0].wrapping_mul(x[0]))
    .backward(&[Backward::of_inputs("square_backward", &|grad, x| grad * 2.0 * x[0])
        .curvature(|x, _| Tensor::constant(2, x[0].dtype(), x[0].device()))]);

static SQRT: Function =
    Function::floats("sqrt", &|x| x[0].sqrt())
        .backward(&[Backward::of_result("sqrt_backward", &|grad, y| grad * 0.5 / y[0])
            .curvature(|y, _| -0.5 / y[0].square()?)]);

static RSQRT: Function = Function::floats("rsqrt", &|x| x[0].sqrt().recip()).backward(&[Backward::of_result(
    "rsqrt_backward",
    &|grad, y| grad * -0.5 * y[0].powi(3),
)
.curvature(|y, _| -1.5 * y[0].square()?)]);

static RECIPROCAL: Function = Function::floats("reciprocal", &|x| x[0].recip()).backward(&[Backward::of_result(
    "reciprocal_backward",
    &|grad, y| -grad * y[0] * y[0],
)
.curvature(|y, _| -2.0 * &y[0])]);

static HYPOT: Function = Function::floats("hypot", &|x| x[0].hypot(x[1])).rule(&[&[0, 1], &[0, 1]], |call, input| {
    HYPOT_BACKWARD.call(call.grad()?, &[&call.inputs[input], &call.inputs[1 - input]])
});

static HYPOT_BACKWARD: Backward = Backward::of_inputs("hypot_backward", &|grad, x| {
    if x[..2] == [0.0; 2] { 0.0 } else { grad * x[0] / x[0].hypot(x[1]) }
})
.curvature(|x, by| {
    let length = x[0].hypot(&x[1])?;
    let length = length.eq(0.0)?.select(1.0, &length)?;
    let other = if by == 0 { x[1].clone() } else { x[0].neg()? };
    (other / &length)? * (&x[1] / &length) / &length
});

static POW: Function =
    Function::numbers("pow", &|x| power(x[0], x[1]), |x| integer_power(x[0], x[1])).backward(&POW_BACKWARD);

static POW_BACKWARD: [Backward; 2] = [
    Backward::of_inputs("pow_base_backward", &|grad, x| {
        if x[1] == 0.0 { 0.0 } else { grad * x[1] * power(x[0], x[1] - 1.0) }
    })
    .curvature(|x, by| pow_curvature(&x[0], &x[1], by)),
    Backward::of_inputs("pow_exponent_backward", &|grad, x| {
        if x[0] == 0.0 && x[1] >= 0.0 { 0.0 } else { grad * x[0].powf(x[1]) * x[0].ln() }
    })
    .curvature(|x, by| pow_curvature(&x[0], &x[1], by + 1)),
];

/// A second derivative, taken `by_exponent` times by the exponent and otherwise by the base. It goes through the
/// backward functions, which know where a power is flat.
fn pow_curvature(base: &Tensor, exponent: &Tensor, by_exponent: usize) -> Result<Tensor> {
    let [base_backward, exponent_backward] = &POW_BACKWARD;
    if by_exponent == 2 {
        return exponent_backward.call(&base.log()?, &[base, exponent]);
    }
    let lowered = (exponent - 1.0)?;
    if by_exponent == 1 {
        return base.pow(&lowered) + exponent_backward.call(exponent, &[base, &lowered])?;
    }
    exponent.eq(0.0)?.select(0.0, base_backward.call(exponent, &[base, &lowered]))
}

/// Exported norms and GELUs square and cube this way, where a product is ten times as fast as `powf`.
#[inline]
fn power(base: f64, exponent: f64) -> f64 {
    match exponent {
        1.0 => base,
        2.0 => base * base,
        3.0 => base * base * base,
        _ => base.powf(exponent),
    }
}

/// Right modulo 2^64. A negative power truncates.
fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let (high, low) = ((exponent.abs() >> 32) as u32, exponent.unsigned_abs() as u32);
    base.wrapping_pow(high).wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_mul(base.wrapping_pow(low))
}

methods! { Numbers:
    /// `self * self`. Integers wrap.
    fn square() = SQUARE;
    [-2, 0, 3], () == i32[4, 0, 9]

    /// `self` raised to `exponent`. Floats follow C's `pow`: a negative base needs a whole exponent, and anything to
    /// the power of zero is one. Integers wrap, and their negative powers truncate.
    fn pow(exponent: impl IntoOperand) = POW;
    [-2f32, 0.5, 10.0], (3) == f32[-8.0, 0.125, 1000.0]
}

methods! { Floats:
    /// The square root, which is NaN below zero.
    fn sqrt() = SQRT;
    [0f32, 2.0, 9.0], () ~ f32[0.0, 1.414, 3.0]

    /// One over the square root.
    fn rsqrt() = RSQRT;
    [0.25f32, 1.0, 4.0], () ~ f32[2.0, 1.0, 0.5]

    /// `1 / self`.
    fn reciprocal() = RECIPROCAL;
    [-0.5f32, 1.0, 4.0], () ~ f32[-2.0, 1.0, 0.25]

    /// `sqrt(self² + other²)`, even where the squares would overflow or vanish. The gradient at the origin is zero.
    fn hypot(other: impl IntoOperand) = HYPOT;
    [-5f32, 0.0, 9.0], (12.0) == f32[13.0, 12.0, 15.0]
}
