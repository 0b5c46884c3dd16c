// Quotients and remainders. `div` truncates integers, and `floor_div` and `rem` follow Python. An integer divided by
// zero gives zero. Drivers differ on that and on signed operands, so they only ever divide positive numbers.

// (significand, exponent) of a finite |x|, with the significand's top bit set even for a subnormal.
fn normalized_parts(x: f32) -> vec2<i32> {
    let bits = bitcast<i32>(f32(i32(float_significand(x))));
    return vec2((bits & 0x7fffff) | 0x800000, (bits >> 23u) + float_exponent(x));
}

// IEEE division, correctly rounded. A GPU multiplies by a reciprocal, which misses whole quotients and is zero for a
// huge divisor. So that gives only a guess at the quotient of the significands, and the remainder corrects it. A
// remainder is small, and so exact in wrapping integers, whereas `fma` need not be fused.
fn div_f32(a: f32, b: f32) -> f32 {
    if DIVIDES_EXACTLY {
        return a / b;
    }
    let top = normalized_parts(a);
    let bottom = normalized_parts(b);
    let is_less = top.x < bottom.x;
    let dividend = top.x << u32(is_less);
    let inverse = 1.0 / f32(bottom.x);
    var quotient = i32(f32(dividend) * inverse * 0x1p23f);
    quotient += i32(floor(f32((dividend << 23u) - quotient * bottom.x) * inverse));
    let rest = (dividend << 23u) - quotient * bottom.x;
    let rounds_up = i32(2 * rest > bottom.x);
    let kept = ((quotient + rounds_up) << 6u) + clamp(rest - rounds_up * bottom.x, -1, 1);
    let regular = round_to_float(u32(kept), top.y - bottom.y - i32(is_less) + 127);

    // With a zero or an infinity, the greater operand decides.
    let sizes = vec2(magnitude_bits(a), magnitude_bits(b));
    let is_regular = all(sizes - 1u < vec2(params.infinity - 1u));
    let magnitude = select(select(0u, params.infinity, sizes.x > sizes.y), regular, is_regular);
    let result = bitcast<f32>(magnitude | ((bitcast<u32>(a) ^ bitcast<u32>(b)) & F32_SIGN));
    return nan_if(result, !are_ordered(a, b) | (!is_regular & (sizes.x == sizes.y)));
}

// The gradient of b. Its square could overflow.
fn div_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    return div_f32(-grad * div_f32(a, b), b);
}

fn div_u32(a: u32, b: u32) -> u32 {
    return select(a / max(b, 1u), 0u, b == 0u);
}

fn div_i32(a: i32, b: i32) -> i32 {
    let quotient = bitcast<i32>(div_u32(bitcast<u32>(abs_i32(a)), bitcast<u32>(abs_i32(b))));
    return select(quotient, -quotient, (a ^ b) < 0);
}

fn div_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(quotient_wide(a, b), vec2(0u), is_zero_wide(b));
}

fn div_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return negate_wide_if(div_u64(abs_i64(a), abs_i64(b)), is_negative_wide(a ^ b));
}

// C's fmod, which is exact: the significands are divided eight bits an iteration, for at most 32 iterations. The
// built-in `%` subtracts a rounded product, and is noise once the quotient is large.
fn truncated_remainder(a: f32, b: f32) -> f32 {
    let divisor = max(float_significand(b), 1u);
    var rest = float_significand(a);
    var bits = max(float_exponent(a) - float_exponent(b), 0);
    loop {
        rest = (rest << u32(min(bits, 8))) % divisor;
        bits -= 8;
        if bits <= 0 {
            break;
        }
    }
    let reduced = with_sign_of(compose_float(vec2(rest, 0u), float_exponent(b)), a);
    let remainder = select(reduced, a, magnitude_bits(a) < magnitude_bits(b));
    return nan_if(remainder, !is_finite_number(a) | !is_above_zero(abs_f32(b)));
}

// Whether truncating a quotient rounded it up.
fn was_rounded_up(remainder: f32, b: f32) -> bool {
    return is_below_zero(negate_float_if(remainder, has_sign_bit(b)));
}

// The floor of a rounded a / b would be one too many just below a whole number.
fn floor_div_f32(a: f32, b: f32) -> f32 {
    let remainder = truncated_remainder(a, b);
    let multiple = select(a - remainder, a, magnitude_bits(b) == 0u);
    let quotient = round(div_f32(multiple, b)) - f32(was_rounded_up(remainder, b));
    return negate_float_if(abs_f32(quotient), has_sign_bit(a) != has_sign_bit(b));
}

fn floor_div_i32(a: i32, b: i32) -> i32 {
    let quotient = div_i32(a, b);
    return quotient - i32(((a ^ b) < 0) & (b != 0) & (quotient * b != a));
}

fn floor_div_u32(a: u32, b: u32) -> u32 {
    return div_u32(a, b);
}

fn floor_div_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let quotient = div_i64(a, b);
    let is_inexact = !is_zero_wide(b) & any(mul_u64(quotient, b) != a);
    return sub_u64(quotient, vec2(u32(is_negative_wide(a ^ b) & is_inexact), 0u));
}

fn floor_div_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return div_u64(a, b);
}

fn rem_f32(a: f32, b: f32) -> f32 {
    let remainder = truncated_remainder(a, b);
    return with_sign_of(select(remainder, remainder + b, was_rounded_up(remainder, b)), b);
}

// The gradient of b.
fn rem_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    return -grad * floor_div_f32(a, b);
}

fn rem_i32(a: i32, b: i32) -> i32 {
    return select(a - floor_div_i32(a, b) * b, 0, b == 0);
}

fn rem_u32(a: u32, b: u32) -> u32 {
    return a % max(b, 1u);
}

fn rem_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(sub_u64(a, mul_u64(floor_div_i64(a, b), b)), vec2(0u), is_zero_wide(b));
}

fn rem_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(sub_u64(a, mul_u64(div_u64(a, b), b)), vec2(0u), is_zero_wide(b));
}

fn fmod_f32(a: f32, b: f32) -> f32 {
    return truncated_remainder(a, b);
}

// The gradient of b.
fn fmod_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    return -grad * round(div_f32(a - truncated_remainder(a, b), b));
}

fn fmod_i32(a: i32, b: i32) -> i32 {
    return select(a - div_i32(a, b) * b, 0, b == 0);
}

fn fmod_u32(a: u32, b: u32) -> u32 {
    return rem_u32(a, b);
}

fn fmod_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return negate_wide_if(rem_u64(abs_i64(a), abs_i64(b)), is_negative_wide(a));
}

fn fmod_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return rem_u64(a, b);
}
