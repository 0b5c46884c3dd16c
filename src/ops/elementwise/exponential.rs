//! Exponentials, logarithms and the functions built on them.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use crate::tensor::Tensor;

static EXP: Function =
    Function::floats("exp", &|x| x[0].exp()).backward(&[Backward::of_result("exp_backward", &|grad, y| grad * y[0])
        .curvature(|y, _| Tensor::constant(1, y[0].dtype(), y[0].device()))]);

static EXPM1: Function =
    Function::floats("expm1", &|x| x[0].exp_m1())
        .backward(&[Backward::of_inputs("expm1_backward", &|grad, x| grad * x[0].exp()).curvature(|x, _| x[0].exp())]);

static LOG: Function =
    Function::floats("log", &|x| x[0].ln()).backward(&[
        Backward::of_inputs("log_backward", &|grad, x| grad / x[0]).curvature(|x, _| -1.0 / x[0].square()?)
    ]);

static LOG1P: Function =
    Function::floats("log1p", &|x| x[0].ln_1p())
        .backward(&[Backward::of_inputs("log1p_backward", &|grad, x| grad / (1.0 + x[0]))
            .curvature(|x, _| -1.0 / (1.0 + &x[0])?.square()?)]);

static SINH: Function =
    Function::floats("sinh", &|x| x[0].sinh())
        .backward(&[Backward::of_inputs("sinh_backward", &|grad, x| grad * x[0].cosh()).curvature(|x, _| x[0].sinh())]);

static COSH: Function =
    Function::floats("cosh", &|x| x[0].cosh())
        .backward(&[Backward::of_inputs("cosh_backward", &|grad, x| grad * x[0].sinh()).curvature(|x, _| x[0].cosh())]);

static TANH: Function =
    Function::floats("tanh", &|x| x[0].tanh())
        .backward(&[
            Backward::of_result("tanh_backward", &|grad, y| grad * (1.0 - y[0] * y[0])).curvature(|y, _| -2.0 * &y[0])
        ]);

static ERF: Function =
    Function::floats("erf", &|x| libm::erf(x[0]))
        .backward(&[Backward::of_inputs("erf_backward", &|grad, x| grad * FRAC_2_SQRT_PI * (-x[0] * x[0]).exp())
            .curvature(|x, _| x[0].square()?.neg()?.exp()?.mul(&x[0])? * (-2.0 * FRAC_2_SQRT_PI))]);

methods! { Floats:
    /// `e` raised to each element.
    fn exp() = EXP;
    [-1f32, 0.0, 1.0], () ~ f32[0.368, 1.0, 2.718]

    /// `exp(x) - 1`, with all its digits near zero.
    fn expm1() = EXPM1;
    [-1f32, 0.0, 1.0], () ~ f32[-0.632, 0.0, 1.718]

    /// The natural logarithm, which is minus infinity at zero and NaN below.
    fn log() = LOG;
    [0.5f32, 1.0, 10.0], () ~ f32[-0.693, 0.0, 2.303]

    /// `log(1 + x)`, with all its digits near zero.
    fn log1p() = LOG1P;
    [-0.5f32, 0.0, 9.0], () ~ f32[-0.693, 0.0, 2.303]

    /// The hyperbolic sine.
    fn sinh() = SINH;
    [-1f32, 0.0, 2.0], () ~ f32[-1.175, 0.0, 3.627]

    /// The hyperbolic cosine.
    fn cosh() = COSH;
    [-1f32, 0.0, 2.0], () ~ f32[1.543, 1.0, 3.762]

    /// The hyperbolic tangent.
    fn tanh() = TANH;
    [-1f32, 0.0, 100.0], () ~ f32[-0.762, 0.0, 1.0]

    /// The error function.
    fn erf() = ERF;
    [-1f32, 0.0, 0.5], () ~ f32[-0.843, 0.0, 0.520]
}
