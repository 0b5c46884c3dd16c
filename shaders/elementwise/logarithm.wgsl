// Other bases than e, and sums and products of logarithms.

const LOG2_OF_E = 1.4426950408889634;

// The whole part goes straight into the exponent, so whole powers are exact.
fn exp2_f32(x: f32) -> f32 {
    let near = clamp(x, -200.0, 200.0);
    let whole = floor(near + 0.5);
    let rest = exp(opaque(near - whole) * NATURAL_LOG_OF_2);
    let power = compose_float(vec2(float_significand(rest), 0u), float_exponent(rest) + i32(whole));
    return nan_if(power, is_not_a_number(x));
}

fn exp2_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * NATURAL_LOG_OF_2 * y;
}

fn log2_f32(x: f32) -> f32 {
    let parts = split_for_log(x);
    return parts.y + log_of_parts(x, parts.x, 0.0) * LOG2_OF_E;
}

fn log2_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad * LOG2_OF_E, x);
}

const LOG10_OF_E = 0.4342944819032518;

// log10(2) is in two parts. The first has few bits, so its product is exact, and powers of ten give whole numbers.
fn log10_f32(x: f32) -> f32 {
    let parts = split_for_log(x);
    return parts.y * (1233.0 / 4096.0) + opaque(parts.y * 4.605038981e-6 + log_of_parts(x, parts.x, 0.0) * LOG10_OF_E);
}

fn log10_backward_f32(grad: f32, x: f32) -> f32 {
    return div_f32(grad * LOG10_OF_E, x);
}

fn logaddexp_f32(a: f32, b: f32) -> f32 {
    return maximum_f32(a, b) + log1p_f32(exp(-abs(gap_f32(a, b))));
}

// The gradient of a. With the operands swapped it serves b.
fn logaddexp_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    return grad * sigmoid_f32(gap_f32(a, b));
}

fn xlogy_f32(x: f32, y: f32) -> f32 {
    return select(x * log_f32(y), 0.0, (magnitude_bits(x) == 0u) & !is_not_a_number(y));
}

fn xlogy_x_backward_f32(grad: f32, x: f32, y: f32) -> f32 {
    return select_f32(eq_f32(x, 0.0) & le_f32(y, 0.0), 0.0, xlogy_f32(grad, y));
}

fn xlogy_y_backward_f32(grad: f32, x: f32, y: f32) -> f32 {
    return select_f32(eq_f32(x, 0.0) & eq_f32(y, 0.0), 0.0, grad * div_f32(x, y));
}

// (log p, log(1 - p)), each at -100 or above.
fn floored_log_probabilities(p: f32) -> vec2<f32> {
    return vec2(maximum_f32(log_f32(p), -100.0), maximum_f32(log1p_f32(-p), -100.0));
}

fn binary_cross_entropy_f32(p: f32, label: f32) -> f32 {
    let logs = floored_log_probabilities(p);
    return nan_if(-label * logs.x - opaque(1.0 - label) * logs.y, (ge_f32(p, 0.0) & le_f32(p, 1.0)) == 0u);
}

fn binary_cross_entropy_backward_f32(grad: f32, p: f32, label: f32) -> f32 {
    return grad * (p - label) / maximum_f32(p * opaque(1.0 - p), 1e-12);
}

fn binary_cross_entropy_label_backward_f32(grad: f32, p: f32, label: f32) -> f32 {
    let logs = floored_log_probabilities(p);
    return grad * (logs.y - logs.x);
}
