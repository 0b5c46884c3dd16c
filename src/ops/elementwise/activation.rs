//! Activations.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use crate::error::Result;
use crate::tensor::Tensor;

static RELU: Function = Function::numbers("relu", &|x| if x[0] <= 0.0 { 0.0 } else { x[0] }, |x| x[0].max(0))
    .backward(&[Backward::of_result("relu_backward", &|grad, y| if y[0] <= 0.0 { 0.0 } else { grad }).flat()]);

static LEAKY_RELU: Function = Function::floats("leaky_relu", &|x| if x[0] > 0.0 { x[0] } else { x[1] * x[0] })
    .backward(&[
        Backward::of_inputs("leaky_relu_backward", &|grad, x| if x[0] > 0.0 { grad } else { x[1] * grad }).flat()
    ]);

static ELU: Function = Function::floats("elu", &|x| if x[0] > 0.0 { x[0] } else { x[1] * x[0].exp_m1() }).backward(&[
    Backward::of_inputs("elu_backward", &|grad, x| if x[0] > 0.0 { grad } else { grad * x[1] * x[0].exp() })
        .curvature(|x, _| x[0].gt(0.0)?.select(0.0, x[0].minimum(0.0)?.exp() * &x[1])),
]);

static SIGMOID: Function =
    Function::floats("sigmoid", &|x| sigmoid(x[0]))
        .backward(&[Backward::of_result("sigmoid_backward", &|grad, y| grad * y[0] * (1.0 - y[0]))
            .curvature(|y, _| 1.0 - (2.0 * &y[0])?)]);

static SILU: Function = Function::floats("silu", &|x| x[0] * sigmoid(x[0])).backward(&[Backward::of_inputs(
    "silu_backward",
    &|grad, x| grad * sigmoid(x[0]) * (1.0 + x[0] * sigmoid(-x[0])),
)
.curvature(|x, _| {
    let (slope, bend) = sigmoid_derivatives(&x[0])?;
    (2.0 * slope)? + bend * &x[0]
})]);

static SOFTPLUS: Function = Function::floats("softplus", &|x| softplus(x[0])).backward(&[Backward::of_inputs(
    "softplus_backward",
    &|grad, x| grad * sigmoid(x[0]),
)
.curvature(|x, _| Ok(sigmoid_derivatives(&x[0])?.0))]);

pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The first and the second.
pub(super) fn sigmoid_derivatives(x: &Tensor) -> Result<(Tensor, Tensor)> {
    let (open, shut) = (x.sigmoid()?, x.neg()?.sigmoid()?);
    let slope = (&open * &shut)?;
    Ok((slope.clone(), ((shut - open) * slope)?))
}

/// The standard normal density at zero.
const NORMAL_PEAK: f64 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// Beyond this both forms of GELU are straight, and powers of `x` would only overflow.
const GELU_REACH: f32 = 15.0;

static GELU: Function = Function::floats("gelu", &|x| x[0] * normal_cdf(x[0])).backward(&[Backward::of_inputs(
    "gelu_backward",
    &|grad, x| grad * (normal_cdf(x[0]) + x[0] * NORMAL_PEAK * (-0.5 * x[0] * x[0]).exp()),
)
.curvature(|x, _| {
    let square = x[0].clamp(-GELU_REACH, GELU_REACH)?.square()?;
    (-0.5 * &square)?.exp()?.mul(NORMAL_PEAK)? * (2.0 - square)
})]);

fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// `(1 + tanh(u)) / 2` is `sigmoid(2u)`. These are the coefficients of `x` and `x³` in `2u`.
const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
const CUBIC: f64 = 0.044715 * LINEAR;

static GELU_TANH: Function =
    Function::floats("gelu_tanh", &|x| x[0] * gelu_gate(x[0])).backward(&[Backward::of_inputs(
        "gelu_tanh_backward",
        &|grad, x| {
            let x = x[0].clamp((-GELU_REACH).into(), GELU_REACH.into());
            grad * gelu_gate(x) * (1.0 + x * gelu_gate(-x) * (LINEAR + 3.0 * CUBIC * x * x))
        },
    )
    .curvature(|x, _| {
        let x = x[0].clamp(-GELU_REACH, GELU_REACH)?;
        let quadratic = |constant: f64, factor: f64| x.square()?.mul(factor * CUBIC)?.add(constant);
        let (slope, bend) = sigmoid_derivatives(&(quadratic(LINEAR, 1.0) * &x)?)?;
        (slope * quadratic(2.0 * LINEAR, 12.0))? + bend * &x * quadratic(LINEAR, 3.0)?.square()?
    })]);

fn gelu_gate(x: f64) -> f64 {
    sigmoid(LINEAR * x + CUBIC * x.powi(3))
}

methods! { Numbers:
    /// `max(x, 0)`. NaN passes through, and the gradient at zero is zero.
    fn relu() = RELU;
    [-1f32, 0.0, 2.0], () == f32[0.0, 0.0, 2.0]
}

methods! { Floats:
    /// `x` above zero, and `alpha * x` elsewhere.
    fn leaky_relu(alpha: f32) = LEAKY_RELU;
    [-1f32, 0.0, 2.0], (0.25) == f32[-0.25, 0.0, 2.0]

    /// `x` above zero, and `alpha * (exp(x) - 1)` elsewhere.
    fn elu(alpha: f32) = ELU;
    [-1f32, 0.0, 2.0], (1.0) ~ f32[-0.632, 0.0, 2.0]

    /// `1 / (1 + exp(-x))`.
    fn sigmoid() = SIGMOID;
    [-100f32, 0.0, 1.0], () ~ f32[0.0, 0.5, 0.731]

    /// `x * sigmoid(x)`, also called swish.
    fn silu() = SILU;
    [-1f32, 0.0, 2.0], () ~ f32[-0.269, 0.0, 1.762]

    /// `log(1 + exp(x))`, without overflow.
    fn softplus() = SOFTPLUS;
    [-100f32, 0.0, 100.0], () ~ f32[0.0, 0.693, 100.0]

    /// `x * Φ(x)`, where `Φ` is the standard normal distribution function.
    fn gelu() = GELU;
    [-1f32, 0.0, 2.0], () ~ f32[-0.159, 0.0, 1.954]

    /// GELU as GPT-2 approximates it: `x * (1 + tanh(√(2/π) * (x + 0.044715 x³))) / 2`.
    fn gelu_tanh() = GELU_TANH;
    [-1f32, 0.0, 2.0], () ~ f32[-0.159, 0.0, 1.955]
}
