//! The gamma function's logarithm with its derivatives, and the error function's complement and inverse.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::backward::Backward;
use super::function::Function;
use super::methods::methods;
use super::operand::Give;
use crate::error::Result;
use crate::tensor::Tensor;

static ERFC: Function =
    Function::floats("erfc", &|x| libm::erfc(x[0]))
        .backward(&[Backward::of_inputs("erfc_backward", &|grad, x| -grad * erf_slope(x[0]))
            .curvature(|x, _| x[0].square()?.neg()?.exp()?.mul(&x[0])? * (2.0 * FRAC_2_SQRT_PI))]);

static ERFINV: Function =
    Function::floats("erfinv", &|x| erfinv(x[0])).backward(&[Backward::of_inputs("erfinv_backward", &|grad, x| {
        grad / erf_slope(erfinv(x[0]))
    })
    .curvature(|x, _| {
        let y = x[0].erfinv()?;
        (2.0 * y.square()?)?.exp()?.mul(y)? * (0.5 * PI)
    })]);

static LGAMMA: Function = Function::floats("lgamma", &|x| libm::lgamma(x[0])).backward(&[Backward::of_inputs(
    "lgamma_backward",
    &|grad, x| grad * polygamma(x[0], 0),
)
.curvature(|x, _| polygamma_of(&x[0], &1.beside(&x[0], "lgamma")?))]);

static DIGAMMA: Function = Function::floats("digamma", &|x| polygamma(x[0], 0)).rule(&[&[0]], |call, _| {
    let x = &call.inputs[0];
    POLYGAMMA_BACKWARD.call(call.grad()?, &[x, &1.beside(x, "digamma")?])
});

/// Takes `x` and an order from 1. That is an operand, so one shader serves every derivative.
static POLYGAMMA_BACKWARD: Backward =
    Backward::of_inputs("polygamma_backward", &|grad, x| grad * polygamma(x[0], x[1] as i32))
        .curvature(|x, _| polygamma_of(&x[0], &(&x[1] + 1.0)?));

fn polygamma_of(x: &Tensor, order: &Tensor) -> Result<Tensor> {
    POLYGAMMA_BACKWARD.call(&Tensor::constant(1, x.dtype(), x.device())?, &[x, order])
}

fn erf_slope(x: f64) -> f64 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}

/// Newton's method from Winitzki's estimate.
pub(crate) fn erfinv(x: f64) -> f64 {
    const A: f64 = 0.147;
    if x.abs() == 1.0 {
        return x * f64::INFINITY;
    }
    let log = (-x * x).ln_1p();
    let middle = 2.0 / (PI * A) + log / 2.0;
    let estimate = ((middle * middle - log / A).sqrt() - middle).sqrt().copysign(x);
    (0..3).fold(estimate, |y, _| y - (libm::erf(y) - x) / erf_slope(y))
}

/// The derivative of digamma of this order: its recurrence up to where the asymptotic series serves, and the
/// reflection formula below zero.
fn polygamma(x: f64, order: i32) -> f64 {
    const BERNOULLI: [f64; 5] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0];
    let sign = (-1f64).powi(order + 1);
    if x <= 0.0 && x == x.floor() {
        return match order {
            0 if x == 0.0 => -1.0 / x,
            0 => f64::NAN,
            _ => sign * f64::INFINITY,
        };
    }
    if x < 0.0 {
        return -sign * polygamma(1.0 - x, order) - PI.powi(order + 1) * cotangent_derivative(x, order);
    }
    let factorial = |n: i32| libm::tgamma(f64::from(n + 1));
    let steps = 12 + 2 * order;
    let passed: f64 = (0..steps).map(|step| (x + f64::from(step)).powi(-order - 1)).sum();
    let far = x + f64::from(steps);
    let leading = if order == 0 { -far.ln() } else { factorial(order - 1) * far.powi(-order) };
    let term = |(b, k): (f64, i32)| b * factorial(k + order - 1) / factorial(k) * far.powi(-k - order);
    let series: f64 = BERNOULLI.into_iter().zip((2..).step_by(2)).map(term).sum();
    sign * (factorial(order) * (passed + 0.5 * far.powi(-order - 1)) + leading + series)
}

/// That derivative of the cotangent at `πx`. Each is a polynomial in the cotangent `c`, whose own is `-1 - c²`.
fn cotangent_derivative(x: f64, order: i32) -> f64 {
    let mut polynomial = vec![0.0, 1.0];
    for _ in 0..order {
        let mut next = vec![0.0; polynomial.len() + 1];
        for (power, coefficient) in polynomial.iter().enumerate().skip(1) {
            next[power - 1] -= power as f64 * coefficient;
            next[power + 1] -= power as f64 * coefficient;
        }
        polynomial = next;
    }
    let cotangent = (PI * (x - x.round())).tan().recip();
    polynomial.iter().rev().fold(0.0, |sum, coefficient| sum * cotangent + coefficient)
}

methods! { Floats:
    /// `1 - erf(x)`, with all its digits in the tail.
    fn erfc() = ERFC;
    [-1f32, 0.0, 0.5], () ~ f32[1.843, 1.0, 0.480]

    /// The inverse of [`erf`](Self::erf). It is infinite at -1 and 1, and NaN beyond.
    fn erfinv() = ERFINV;
    [-0.5f32, 0.0, 0.9], () ~ f32[-0.477, 0.0, 1.163]

    /// The logarithm of the gamma function's magnitude. It is infinite at zero and the negative whole numbers.
    fn lgamma() = LGAMMA;
    [-0.5f32, 1.0, 5.0], () ~ f32[1.266, 0.0, 3.178]

    /// The derivative of [`lgamma`](Self::lgamma). It is minus infinity at zero, and NaN at the negative whole numbers.
    fn digamma() = DIGAMMA;
    [-0.5f32, 1.0, 5.0], () ~ f32[0.036, -0.577, 1.506]
}
