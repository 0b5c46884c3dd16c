// Rust's `as`, named cast_FROM_TO. Integers wrap, floats round to nearest-even, and a float becomes an integer by
// truncating and saturating, with NaN as zero. An f64 is (low word, high word).

const F64_INFINITY = 0x7ff00000u;

fn cast_i32_u32(x: i32) -> u32 {
    return bitcast<u32>(x);
}

fn cast_i32_i64(x: i32) -> vec2<u32> {
    return bitcast<vec2<u32>>(vec2(x, x >> 31u));
}

fn cast_i32_u64(x: i32) -> vec2<u32> {
    return cast_i32_i64(x);
}

fn cast_i32_f32(x: i32) -> f32 {
    return f32(x);
}

fn cast_i32_f64(x: i32) -> vec2<u32> {
    return cast_i64_f64(cast_i32_i64(x));
}

fn cast_u32_i32(x: u32) -> i32 {
    return bitcast<i32>(x);
}

fn cast_u32_i64(x: u32) -> vec2<u32> {
    return vec2(x, 0u);
}

fn cast_u32_u64(x: u32) -> vec2<u32> {
    return vec2(x, 0u);
}

// Both halves are exact, so this rounds once. The built-in rounds twice on SwiftShader.
fn cast_u32_f32(x: u32) -> f32 {
    return f32(i32(x >> 16u)) * 65536.0 + f32(i32(x & 0xffffu));
}

fn cast_u32_f64(x: u32) -> vec2<u32> {
    return cast_u64_f64(vec2(x, 0u));
}

fn cast_i64_i32(x: vec2<u32>) -> i32 {
    return bitcast<i32>(x.x);
}

fn cast_i64_u32(x: vec2<u32>) -> u32 {
    return x.x;
}

fn cast_i64_u64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn cast_i64_f32(x: vec2<u32>) -> f32 {
    return negate_float_if(cast_u64_f32(abs_i64(x)), is_negative_wide(x));
}

fn cast_i64_f64(x: vec2<u32>) -> vec2<u32> {
    return cast_u64_f64(abs_i64(x)) | vec2(0u, x.y & F32_SIGN);
}

fn cast_u64_i32(x: vec2<u32>) -> i32 {
    return bitcast<i32>(x.x);
}

fn cast_u64_u32(x: vec2<u32>) -> u32 {
    return x.x;
}

fn cast_u64_i64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn cast_u64_f32(x: vec2<u32>) -> f32 {
    return compose_float(x, 0);
}

// The leading bit and any carry of the rounding are added to the exponent.
fn cast_u64_f64(x: vec2<u32>) -> vec2<u32> {
    let zeros = leading_zeros_wide(x) & 63u;
    let top = shift_up_wide(x, zeros);
    let kept = shift_down_wide(top, 11u);
    let rounds_up = (top.x & 0x7ffu) + (kept.x & 1u) > 0x400u;
    return select(add_u64(kept, vec2(u32(rounds_up), (1085u - zeros) << 20u)), vec2(0u), is_zero_wide(x));
}

fn cast_f32_i32(x: f32) -> i32 {
    let limit = select(0x7fffffff, -0x7fffffff - 1, has_sign_bit(x));
    return select(select(i32(x), limit, reaches_magnitude(x, 0x1p31f)), 0, is_not_a_number(x));
}

fn cast_f32_u32(x: f32) -> u32 {
    return select(0u, select(whole_part(x).x, 0xffffffffu, reaches_magnitude(x, 0x1p32f)), is_above_zero(x));
}

fn cast_f32_i64(x: f32) -> vec2<u32> {
    return saturate_to_signed(cast_f32_u64(abs_f32(x)), has_sign_bit(x));
}

fn cast_f32_u64(x: f32) -> vec2<u32> {
    let magnitude = select(whole_part(x), vec2(0xffffffffu), reaches_magnitude(x, 0x1p64f));
    return select(vec2(0u), magnitude, is_above_zero(x));
}

// By way of the significand as an integer, which makes a subnormal normal.
fn cast_f32_f64(x: f32) -> vec2<u32> {
    let bits = bitcast<u32>(x);
    let scale = select(bitcast<u32>(float_exponent(x)) << 20u, 0u, magnitude_bits(x) == 0u);
    let finite = cast_u32_f64(float_significand(x)) + vec2(0u, scale);
    let special = vec2(bits << 29u, F64_INFINITY | (magnitude_bits(x) >> 3u));
    return select(special, finite, is_finite_number(x)) | vec2(0u, bits & F32_SIGN);
}

fn saturate_to_signed(magnitude: vec2<u32>, is_negative: bool) -> vec2<u32> {
    let limit = select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), is_negative);
    return select(negate_wide_if(magnitude, is_negative), limit, is_negative_wide(magnitude));
}

fn abs_f64(x: vec2<u32>) -> vec2<u32> {
    return vec2(x.x, x.y & 0x7fffffffu);
}

fn is_nan_f64(x: vec2<u32>) -> u32 {
    return gt_u64(abs_f64(x), vec2(0u, F64_INFINITY));
}

// A normal |x| is double_significand(x) * 2^double_exponent(x). The others are too small for any cast to see.
fn double_significand(x: vec2<u32>) -> vec2<u32> {
    return vec2(x.x, (x.y & 0xfffffu) | 0x100000u);
}

fn double_exponent(x: vec2<u32>) -> i32 {
    return i32(abs_f64(x).y >> 20u) - 1075;
}

fn cast_f64_i32(x: vec2<u32>) -> i32 {
    return cast_i64_i32(clamp_i64(cast_f64_i64(x), vec2(0x80000000u, 0xffffffffu), vec2(0x7fffffffu, 0u)));
}

fn cast_f64_u32(x: vec2<u32>) -> u32 {
    return minimum_u64(cast_f64_u64(x), vec2(0xffffffffu, 0u)).x;
}

fn cast_f64_i64(x: vec2<u32>) -> vec2<u32> {
    return saturate_to_signed(cast_f64_u64(abs_f64(x)), is_negative_wide(x));
}

fn cast_f64_u64(x: vec2<u32>) -> vec2<u32> {
    let dropped = 11 - double_exponent(x);
    let whole = shift_right_u64(shift_up_wide(double_significand(x), 11u), vec2(bitcast<u32>(dropped), 0u));
    return select(select(whole, vec2(0xffffffffu), dropped < 0), vec2(0u), is_negative_wide(x) | (is_nan_f64(x) == 1u));
}

fn cast_f64_f32(x: vec2<u32>) -> f32 {
    let magnitude = compose_float(double_significand(x), double_exponent(x));
    return nan_if(negate_float_if(magnitude, is_negative_wide(x)), is_nan_f64(x) == 1u);
}

fn cast_f64_bool(x: vec2<u32>) -> u32 {
    return cast_u64_bool(abs_f64(x));
}

fn cast_f32_bool(x: f32) -> u32 {
    return u32(magnitude_bits(x) != 0u);
}

fn cast_i32_bool(x: i32) -> u32 {
    return u32(x != 0);
}

fn cast_u32_bool(x: u32) -> u32 {
    return u32(x != 0u);
}

fn cast_i64_bool(x: vec2<u32>) -> u32 {
    return cast_u64_bool(x);
}

fn cast_u64_bool(x: vec2<u32>) -> u32 {
    return u32(!is_zero_wide(x));
}
