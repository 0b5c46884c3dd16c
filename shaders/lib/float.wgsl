// An f32 by its bits. Drivers may assume that no float is NaN or infinite, and some flush subnormals, but they all
// compute alike on integers. Conditions use `&` and `|`, because `&&` and `||` compile to branches.

const F32_SIGN = 0x80000000u;
const F32_INFINITY = 0x7f800000u;
const F32_NAN = 0x7fc00000u;

fn magnitude_bits(x: f32) -> u32 {
    return bitcast<u32>(x) & 0x7fffffffu;
}

fn has_sign_bit(x: f32) -> bool {
    return bitcast<i32>(x) < 0;
}

fn is_not_a_number(x: f32) -> bool {
    return magnitude_bits(x) > F32_INFINITY;
}

fn is_finite_number(x: f32) -> bool {
    return magnitude_bits(x) < F32_INFINITY;
}

fn are_ordered(a: f32, b: f32) -> bool {
    return max(magnitude_bits(a), magnitude_bits(b)) <= F32_INFINITY;
}

// Neither zero nor NaN is above or below zero.
fn is_above_zero(x: f32) -> bool {
    return bitcast<u32>(x) - 1u < F32_INFINITY;
}

fn is_below_zero(x: f32) -> bool {
    return bitcast<u32>(x) - (F32_SIGN + 1u) < F32_INFINITY;
}

// Whether |x| >= bound, which NaN is not.
fn reaches_magnitude(x: f32, bound: f32) -> bool {
    return magnitude_bits(x) - bitcast<u32>(bound) <= F32_INFINITY - bitcast<u32>(bound);
}

// An integer that is ordered as x is, with both zeros alike.
fn float_order(x: f32) -> i32 {
    let magnitude = bitcast<i32>(magnitude_bits(x));
    return select(magnitude, -magnitude, has_sign_bit(x));
}

fn negate_float_if(x: f32, condition: bool) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ select(0u, F32_SIGN, condition));
}

fn with_sign_of(x: f32, other: f32) -> f32 {
    return bitcast<f32>(magnitude_bits(x) | (bitcast<u32>(other) & F32_SIGN));
}

fn nan_if(x: f32, condition: bool) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(x), F32_NAN, condition));
}

// A finite |x| is float_significand(x) * 2^float_exponent(x).
fn float_significand(x: f32) -> u32 {
    return (bitcast<u32>(x) & 0x7fffffu) | select(0u, 0x800000u, magnitude_bits(x) >= 0x800000u);
}

fn float_exponent(x: f32) -> i32 {
    return max(i32(magnitude_bits(x) >> 23u), 1) - 150;
}

// significand * 2^exponent, to the nearest f32 and to even on a tie.
fn compose_float(significand: vec2<u32>, exponent: i32) -> f32 {
    let zeros = leading_zeros_wide(significand) & 63u;
    let top = shift_up_wide(significand, zeros);
    // Thirty bits, the last of which says whether any below it were set.
    let kept = (top.y >> 2u) | min((top.y & 3u) | top.x, 1u);
    let biased = exponent + 190 - i32(zeros);
    let rounded = shift_rounding(kept, u32(clamp(7 - biased, 6, 31))) + (u32(clamp(biased - 1, 0, 254)) << 23u);
    return bitcast<f32>(select(min(rounded, F32_INFINITY), 0u, kept == 0u));
}

// |x| without its fraction, for |x| below 2^64.
fn whole_part(x: f32) -> vec2<u32> {
    let dropped = 40 - float_exponent(x);
    return shift_right_u64(vec2(0u, float_significand(x) << 8u), vec2(bitcast<u32>(dropped), 0u));
}
