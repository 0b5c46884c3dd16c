// The inverse hyperbolic functions. Each is a log1p, of a form that neither cancels near zero nor overflows far off.

// From here on 1 + x^2 rounds to x^2, and asinh and acosh are log(2x).
const HYPERBOLIC_FAR = 0x1p26f;

fn asinh_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let is_far = reaches_magnitude(x, HYPERBOLIC_FAR);
    let near = a + a * a / (1.0 + sqrt(1.0 + a * a));
    return with_sign_of(log1p_f32(select(near, a, is_far)) + select(0.0, NATURAL_LOG_OF_2, is_far), x);
}

fn asinh_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad, hypot_f32(x, 1.0));
}

fn acosh_f32(x: f32) -> f32 {
    let past = opaque(x - 1.0);
    let is_far = reaches_magnitude(x, HYPERBOLIC_FAR);
    let near = past + sqrt(past * (x + 1.0));
    return nan_if(log1p_f32(select(near, x, is_far)) + select(0.0, NATURAL_LOG_OF_2, is_far), ge_f32(x, 1.0) == 0u);
}

fn acosh_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad, opaque(sqrt_f32(x - 1.0)) * sqrt_f32(x + 1.0));
}

fn atanh_f32(x: f32) -> f32 {
    let a = abs_f32(x);
    let inside = 0.5 * log1p_f32(div_f32(2.0 * a, 1.0 - a));
    return nan_if(with_sign_of(inside, x), magnitude_bits(x) > magnitude_bits(1.0));
}

fn atanh_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad, one_less_square(x));
}
