// Activations. None branches, and none overflows on the way to a finite result.

// Zero for zero and below, and otherwise `value`, so NaN passes.
fn gate_by_sign(x: f32, value: f32) -> f32 {
    return select(0.0, value, is_above_zero(x) | is_not_a_number(x));
}

fn relu_f32(x: f32) -> f32 {
    return gate_by_sign(x, x);
}

fn relu_backward_f32(grad: f32, y: f32) -> f32 {
    return gate_by_sign(y, grad);
}

fn relu_i32(x: i32) -> i32 {
    return max(x, 0);
}

fn relu_u32(x: u32) -> u32 {
    return x;
}

fn relu_i64(x: vec2<u32>) -> vec2<u32> {
    return select(x, vec2(0u), is_negative_wide(x));
}

fn relu_u64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn leaky_relu_f32(x: f32, alpha: f32) -> f32 {
    return select(alpha * x, x, is_above_zero(x));
}

fn leaky_relu_backward_f32(grad: f32, x: f32, alpha: f32) -> f32 {
    return select(alpha * grad, grad, is_above_zero(x));
}

fn elu_f32(x: f32, alpha: f32) -> f32 {
    return select(alpha * expm1_f32(x), x, is_above_zero(x));
}

fn elu_backward_f32(grad: f32, x: f32, alpha: f32) -> f32 {
    return select(grad * alpha * exp_f32(x), grad, is_above_zero(x));
}

fn sigmoid_f32(x: f32) -> f32 {
    return 1.0 / (1.0 + exp_f32(-x));
}

fn sigmoid_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * y * (1.0 - y);
}

fn silu_f32(x: f32) -> f32 {
    return x * sigmoid_f32(x);
}

fn silu_backward_f32(grad: f32, x: f32) -> f32 {
    let gate = sigmoid_f32(x);
    return grad * gate * (1.0 + x * (1.0 - gate));
}

// log(1 + exp(x)), split at zero so that exp never overflows.
fn softplus_f32(x: f32) -> f32 {
    return relu_f32(x) + log1p_f32(exp(-abs(x)));
}

fn softplus_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * sigmoid_f32(x);
}

// From erfc, because 1 + erf has no digits left below zero.
fn standard_normal_cdf(x: f32) -> f32 {
    let tail = 0.5 * erfc_of_magnitude(0.70710678119 * x);
    return select(1.0 - tail, tail, has_sign_bit(x));
}

fn gelu_f32(x: f32) -> f32 {
    return x * standard_normal_cdf(x);
}

fn gelu_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * (standard_normal_cdf(x) + x * 0.3989422804 * exp(-0.5 * x * x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u). These are the coefficients of x and x^3 in 2u.
const GELU_LINEAR = 1.5957691216;
const GELU_CUBIC = 0.044715 * GELU_LINEAR;

fn gelu_tanh_gate(x: f32) -> f32 {
    return sigmoid_f32(x * (GELU_LINEAR + GELU_CUBIC * x * x));
}

fn gelu_tanh_f32(x: f32) -> f32 {
    return x * gelu_tanh_gate(x);
}

// The gate is flat beyond 10, where the cubic could overflow.
fn gelu_tanh_backward_f32(grad: f32, x: f32) -> f32 {
    let gate = gelu_tanh_gate(x);
    let near = clamp(x, -10.0, 10.0);
    return grad * gate * (1.0 + (1.0 - gate) * near * (GELU_LINEAR + 3.0 * GELU_CUBIC * near * near));
}

fn prelu_backward_f32(grad: f32, x: f32, slope: f32) -> f32 {
    return leaky_relu_backward_f32(grad, x, slope);
}

fn prelu_slope_backward_f32(grad: f32, x: f32, slope: f32) -> f32 {
    return select(grad * x, 0.0, is_above_zero(x));
}

const SELU_SCALE = 1.0507009873554805;
const SELU_ALPHA = 1.6732632423543772;

fn selu_f32(x: f32) -> f32 {
    return SELU_SCALE * elu_f32(x, SELU_ALPHA);
}

fn selu_backward_f32(grad: f32, x: f32) -> f32 {
    return elu_backward_f32(SELU_SCALE * grad, x, SELU_ALPHA);
}

fn log_sigmoid_f32(x: f32) -> f32 {
    return -softplus_f32(-x);
}

fn log_sigmoid_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * sigmoid_f32(-x);
}

// (t, 1 - t) for t = tanh(softplus(x)), which is n / (n + 2) with n = e^x (e^x + 2). It is flat beyond 20.
fn mish_gate(x: f32) -> vec2<f32> {
    let grown = exp_f32(minimum_f32(x, 20.0));
    let n = grown * (grown + 2.0);
    return select(vec2(n, 2.0) / (n + 2.0), vec2(1.0, 0.0), ge_f32(x, 20.0) == 1u);
}

fn mish_f32(x: f32) -> f32 {
    return x * mish_gate(x).x;
}

fn mish_backward_f32(grad: f32, x: f32) -> f32 {
    let gate = mish_gate(x);
    return grad * (gate.x + clamp(x, -200.0, 20.0) * sigmoid_f32(x) * gate.y * (1.0 + gate.x));
}

fn softsign_f32(x: f32) -> f32 {
    return select(x / (1.0 + abs(x)), with_sign_of(1.0, x), reaches_magnitude(x, 0x1p26f));
}

fn softsign_backward_f32(grad: f32, x: f32) -> f32 {
    let r = 1.0 / (1.0 + abs(x));
    return grad * r * r;
}

fn hard_sigmoid_f32(x: f32) -> f32 {
    return select(opaque(x + 3.0) * (1.0 / 6.0), f32(!has_sign_bit(x)), reaches_magnitude(x, 3.0));
}

fn hard_sigmoid_backward_f32(grad: f32, x: f32) -> f32 {
    return select(grad * (1.0 / 6.0), 0.0, reaches_magnitude(x, 3.0));
}

fn hard_swish_f32(x: f32) -> f32 {
    return select(x * hard_sigmoid_f32(x), relu_f32(x), reaches_magnitude(x, 3.0));
}

fn hard_swish_backward_f32(grad: f32, x: f32) -> f32 {
    return select(grad * opaque(x + 1.5) * (1.0 / 3.0), gate_by_sign(x, grad), reaches_magnitude(x, 3.0));
}
