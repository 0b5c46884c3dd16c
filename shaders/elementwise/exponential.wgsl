// Exponentials, logarithms and the functions built on them. Of the built-ins only exp is used: log is wrong at and
// below zero on some drivers, tanh overflows to NaN, and both lose their digits where the result is small.

const NATURAL_LOG_OF_2 = 0.6931471805599453;

fn exp_f32(x: f32) -> f32 {
    return nan_if(exp(x), is_not_a_number(x));
}

fn exp_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * y;
}

// Taylor's series where the subtraction would cancel.
fn expm1_f32(x: f32) -> f32 {
    let tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0)));
    let series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail))));
    return select(series, exp(x) - 1.0, reaches_magnitude(x, 0.5));
}

fn expm1_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * exp_f32(x);
}

// (f, k) such that x = (1 + f) * 2^k, with 1 + f between the roots of a half and of two.
fn split_for_log(x: f32) -> vec2<f32> {
    const ROOT_OF_HALF = 0x3f3504f3;
    let offset = bitcast<i32>(f32(float_significand(x))) - ROOT_OF_HALF;
    return vec2(bitcast<f32>((offset & 0x7fffff) + ROOT_OF_HALF) - 1.0, f32((offset >> 23u) + float_exponent(x)));
}

// log(x) from those parts, by the series of log(1 + f) = 2 atanh(f / (2 + f)).
fn log_of_parts(x: f32, f: f32, k: f32) -> f32 {
    let s = f / (1.0 + 0.5 * f);
    let z = s * s;
    let series = s * (1.0 + z * (1.0 / 12.0 + z * (1.0 / 80.0 + z * (1.0 / 448.0 + z * (1.0 / 2304.0)))));
    let positive = select(x, k * NATURAL_LOG_OF_2 + series, is_finite_number(x));
    return nan_if(select(positive, minus_infinity(), magnitude_bits(x) == 0u), is_below_zero(x));
}

fn log_f32(x: f32) -> f32 {
    let parts = split_for_log(x);
    return log_of_parts(x, parts.x, parts.y);
}

fn log_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad, x);
}

// Near zero, x itself is the f that the sum has rounded.
fn log1p_f32(x: f32) -> f32 {
    let parts = split_for_log(1.0 + x);
    return log_of_parts(1.0 + x, select(parts.x, x, parts.y == 0.0), parts.y);
}

fn log1p_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad, 1.0 + x);
}

// Far from zero the half goes in the exponent, since e^x overflows before its half does.
fn sinh_f32(x: f32) -> f32 {
    let grown = expm1_f32(abs(x));
    let near = 0.5 * (grown + grown / (grown + 1.0));
    return with_sign_of(select(near, exp(abs(x) - NATURAL_LOG_OF_2), reaches_magnitude(x, 80.0)), x);
}

fn sinh_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * cosh_f32(x);
}

fn cosh_f32(x: f32) -> f32 {
    return abs(sinh_f32(x)) + exp(-abs(x));
}

fn cosh_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * sinh_f32(x);
}

fn tanh_f32(x: f32) -> f32 {
    let z = x * x;
    let series = x * (1.0 + z * (-1.0 / 3.0 + z * (2.0 / 15.0 + z * (-17.0 / 315.0 + z * (62.0 / 2835.0)))));
    let decay = exp(-2.0 * abs(x));
    return select(series, with_sign_of((1.0 - decay) / (1.0 + decay), x), reaches_magnitude(x, 0.25));
}

fn tanh_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * (1.0 - y * y);
}

// erfc(|x|), by the Chebyshev fit of Numerical Recipes, whose relative error is 1.2e-7 everywhere.
fn erfc_of_magnitude(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.5 * abs(x));
    let tail = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * tail))));
    return t * exp(fit - x * x);
}

fn erf_f32(x: f32) -> f32 {
    let z = x * x;
    let series = 1.0 + z * (-1.0 / 3.0 + z * (0.1 + z * (-1.0 / 42.0 + z * (1.0 / 216.0 + z * (-1.0 / 1320.0)))));
    return select(1.1283791671 * x * series, with_sign_of(1.0 - erfc_of_magnitude(x), x), reaches_magnitude(x, 0.5));
}

fn erf_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * 1.1283791671 * exp_f32(-x * x);
}
