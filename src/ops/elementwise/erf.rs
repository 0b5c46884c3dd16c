//! The error function in `f64`, which the standard library lacks.

use std::f64::consts::FRAC_2_SQRT_PI;

/// Where the series hands over to the continued fraction.
const FAR: f64 = 3.0;

pub(super) fn erf_slope(x: f64) -> f64 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}

pub(super) fn erf(x: f64) -> f64 {
    if x.abs() >= FAR {
        return (1.0 - erfc(x.abs())).copysign(x);
    }
    // These terms share a sign, so they do not cancel as Taylor's do.
    let (mut sum, mut term, mut odd) = (x, x, 1.0);
    while term.abs() > f64::EPSILON * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    erf_slope(x) * sum
}

pub(super) fn erfc(x: f64) -> f64 {
    if x >= FAR {
        let fraction = (1..=24).rev().fold(x, |tail, level| x + 0.5 * f64::from(level) / tail);
        return 0.5 * erf_slope(x) / fraction;
    }
    1.0 - erf(x)
}
