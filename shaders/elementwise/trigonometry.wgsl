// Circular functions. WGSL promises only three digits of the built-in ones, and nothing beyond [-pi, pi].

const QUARTER_TURN = 1.5707963267948966;

// The fraction of |x| / 2pi, in 64 bits, for |x| of a half or more (Payne and Hanek). The exponent picks the 96 bits
// of 1 / 2pi that matter: those above make whole turns. It is all integers, which no driver may reorder.
fn fraction_of_turn(x: f32) -> vec2<u32> {
    let skipped = u32(max(float_exponent(x) + 32, 0));
    var words = vec4(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u);
    words = select(words, vec4(words.yzw, 0x7d4d3770u), skipped >= 32u);
    words = select(words, vec4(words.yzw, 0x36d8a566u), skipped >= 64u);
    words = select(words, vec4(words.yzw, 0x4f10e410u), skipped >= 96u);
    words = select(words, vec4(words.yzw, 0x7f9458eau), skipped >= 128u);
    let shift = vec3(skipped & 31u);
    let bits = (words.xyz << shift) | ((words.yzw >> vec3(1u)) >> (31u - shift));
    let significand = float_significand(x);
    return add_u64(mul_u64(vec2(significand, 0u), bits.yx), vec2(high_product(significand, bits.z), 0u));
}

// (sin r, cos r) within an eighth of a turn, from Taylor's series.
fn sine_and_cosine_near_zero(r: f32) -> vec2<f32> {
    let z = r * r;
    let sine = r * (1.0 + z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0)))));
    let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0))));
    return vec2(sine, cosine);
}

// (sin x, cos x), from those about the nearest quarter turn.
fn sine_and_cosine(x: f32) -> vec2<f32> {
    let is_reduced = reaches_magnitude(x, 0.75);
    let turn = fraction_of_turn(x);
    let quarter = select(0u, (turn.y + 0x20000000u) >> 30u, is_reduced);
    let rest = shift_up_wide(turn, 2u);
    let reduced = negate_float_if(estimate_wide(abs_i64(rest)) * (QUARTER_TURN * 0x1p-64f), is_negative_wide(rest));
    let near = sine_and_cosine_near_zero(nan_if(select(abs_f32(x), reduced, is_reduced), !is_finite_number(x)));
    let both = select(near, vec2(near.y, -near.x), (quarter & 1u) == 1u);
    return vec2(negate_float_if(both.x, (quarter >= 2u) != has_sign_bit(x)), negate_float_if(both.y, quarter >= 2u));
}

fn sin_f32(x: f32) -> f32 {
    return sine_and_cosine(x).x;
}

fn sin_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * cos_f32(x);
}

fn cos_f32(x: f32) -> f32 {
    return sine_and_cosine(x).y;
}

fn cos_backward_f32(grad: f32, x: f32) -> f32 {
    return -grad * sin_f32(x);
}

fn tan_f32(x: f32) -> f32 {
    let both = sine_and_cosine(x);
    return both.x / both.y;
}

fn tan_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * (1.0 + y * y);
}

// Range reduction: reflects the plane into the first sixteenth of a turn, where Taylor's series serves.
fn atan2_f32(y: f32, x: f32) -> f32 {
    let low = min(magnitude_bits(y), magnitude_bits(x));
    let high = max(magnitude_bits(y), magnitude_bits(x));
    let slope = select(div_f32(bitcast<f32>(low), bitcast<f32>(high)), f32(low != 0u), low == high);
    let is_turned = slope > 0.41421356;
    let t = select(slope, (slope - 1.0) / (slope + 1.0), is_turned);
    let z = t * t;
    let tail = 1.0 / 9.0 + z * (-1.0 / 11.0 + z * (1.0 / 13.0 + z * (-1.0 / 15.0)));
    var angle = t * (1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z * tail))));
    angle = select(angle, angle + 0.5 * QUARTER_TURN, is_turned);
    angle = select(angle, QUARTER_TURN - angle, magnitude_bits(y) > magnitude_bits(x));
    angle = select(angle, 2.0 * QUARTER_TURN - angle, has_sign_bit(x));
    return nan_if(with_sign_of(angle, y), !are_ordered(y, x));
}

// The gradient of y, scaled so that the squares neither overflow nor vanish. It is zero at the origin.
fn atan2_backward_f32(grad: f32, y: f32, x: f32) -> f32 {
    let scale = maximum_f32(abs(y), abs(x));
    let unit = vec2(div_f32(y, scale), div_f32(x, scale));
    return select_f32(eq_f32(scale, 0.0), 0.0, div_f32(grad * (unit.y / dot(unit, unit)), scale));
}

fn atan_f32(x: f32) -> f32 {
    return atan2_f32(x, 1.0);
}

fn atan_backward_f32(grad: f32, x: f32) -> f32 {
    return grad / (1.0 + x * x);
}

// 1 - x^2, factored to keep its digits near 1 and -1.
fn one_less_square(x: f32) -> f32 {
    return (1.0 - x) * (1.0 + x);
}

fn other_leg(x: f32) -> f32 {
    return sqrt_f32(one_less_square(x));
}

fn asin_f32(x: f32) -> f32 {
    return atan2_f32(x, other_leg(x));
}

fn asin_backward_f32(grad: f32, x: f32) -> f32 {
    return grad / other_leg(x);
}

fn acos_f32(x: f32) -> f32 {
    return atan2_f32(other_leg(x), x);
}

fn acos_backward_f32(grad: f32, x: f32) -> f32 {
    return -grad / other_leg(x);
}
