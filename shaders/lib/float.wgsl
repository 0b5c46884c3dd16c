// An f32 by its bits. Drivers may assume that no float is NaN or infinite, and some flush subnormals, but they all
// compute alike on integers. Conditions use `&` and `|`, because `&&` and `||` compile to branches.
//
// The masks come from `params`. Under fast math, which Metal has on, a compiler that can see them turns a test of bits
// back into a test for NaN, and then assumes its answer.

const F32_SIGN = 0x80000000u;
const F32_QUIET = 0x400000u;

// An optimisation barrier: x, which no compiler can regroup with the arithmetic around it.
fn opaque(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) | params.zero);
}

fn minus_infinity() -> f32 {
    return bitcast<f32>(F32_SIGN | params.infinity);
}

fn magnitude_bits(x: f32) -> u32 {
    return bitcast<u32>(x) & params.magnitude_mask;
}

fn has_sign_bit(x: f32) -> bool {
    return bitcast<i32>(x) < 0;
}

fn is_not_a_number(x: f32) -> bool {
    return magnitude_bits(x) > params.infinity;
}

fn is_finite_number(x: f32) -> bool {
    return magnitude_bits(x) < params.infinity;
}

fn are_ordered(a: f32, b: f32) -> bool {
    return max(magnitude_bits(a), magnitude_bits(b)) <= params.infinity;
}

// Neither zero nor NaN is above or below zero.
fn is_above_zero(x: f32) -> bool {
    return bitcast<u32>(x) - 1u < params.infinity;
}

fn is_below_zero(x: f32) -> bool {
    return bitcast<u32>(x) - (F32_SIGN + 1u) < params.infinity;
}

// Whether |x| >= bound, which NaN is not.
fn reaches_magnitude(x: f32, bound: f32) -> bool {
    return magnitude_bits(x) - bitcast<u32>(bound) <= params.infinity - bitcast<u32>(bound);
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
    return bitcast<f32>(select(bitcast<u32>(x), params.infinity | F32_QUIET, condition));
}

// A finite |x| is float_significand(x) * 2^float_exponent(x).
fn float_significand(x: f32) -> u32 {
    return (bitcast<u32>(x) & 0x7fffffu) | select(0u, 0x800000u, magnitude_bits(x) >= 0x800000u);
}

fn float_exponent(x: f32) -> i32 {
    return max(i32(magnitude_bits(x) >> 23u), 1) - 150;
}

// `kept` has thirty bits, the last of which is sticky: it says whether any below it were set. This rounds them to
// nearest-even, under a `biased` exponent that may underflow or overflow.
fn round_to_float(kept: u32, biased: i32) -> u32 {
    let rounded = shift_rounding(kept, u32(clamp(7 - biased, 6, 31))) + (u32(clamp(biased - 1, 0, 254)) << 23u);
    return min(rounded, params.infinity);
}

// significand * 2^exponent, to the nearest f32 and to even on a tie.
fn compose_float(significand: vec2<u32>, exponent: i32) -> f32 {
    let zeros = leading_zeros_wide(significand) & 63u;
    let top = shift_up_wide(significand, zeros);
    let kept = (top.y >> 2u) | min((top.y & 3u) | top.x, 1u);
    return bitcast<f32>(select(round_to_float(kept, exponent + 190 - i32(zeros)), 0u, kept == 0u));
}

// |x| without its fraction, for |x| below 2^64.
fn whole_part(x: f32) -> vec2<u32> {
    let dropped = 40 - float_exponent(x);
    return shift_right_u64(vec2(0u, float_significand(x) << 8u), vec2(bitcast<u32>(dropped), 0u));
}
