// Powers and roots. The built-in pow is undefined at and below zero, and misses 10^5 by a sixtieth.

fn square_f32(x: f32) -> f32 {
    return x * x;
}

fn square_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * 2.0 * x;
}

fn square_i32(x: i32) -> i32 {
    return x * x;
}

fn square_u32(x: u32) -> u32 {
    return x * x;
}

fn square_i64(x: vec2<u32>) -> vec2<u32> {
    return mul_u64(x, x);
}

fn square_u64(x: vec2<u32>) -> vec2<u32> {
    return mul_u64(x, x);
}

// A GPU's root can miss that of a perfect square. An exact root has at most twelve bits, so squaring them is a proof.
fn sqrt_f32(x: f32) -> f32 {
    let root = sqrt(x);
    let short = bitcast<f32>((bitcast<u32>(root) + 0x800u) & 0xfffff000u);
    let is_exact = magnitude_bits(short * short) == magnitude_bits(x);
    return nan_if(select(root, short, is_exact), is_below_zero(x) | is_not_a_number(x));
}

fn sqrt_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * 0.5 / y;
}

fn rsqrt_f32(x: f32) -> f32 {
    return 1.0 / sqrt_f32(x);
}

fn rsqrt_backward_f32(grad: f32, y: f32) -> f32 {
    return grad * -0.5 * y * y * y;
}

fn reciprocal_f32(x: f32) -> f32 {
    return div_f32(1.0, x);
}

fn reciprocal_backward_f32(grad: f32, y: f32) -> f32 {
    return -grad * y * y;
}

// (a, b, 1) times a power of two that keeps the squares of a and b from overflowing or vanishing.
fn scaled_legs(a: f32, b: f32) -> vec3<f32> {
    let longer = bitcast<f32>(max(magnitude_bits(a), magnitude_bits(b)));
    let unless_small = select(1.0, 0x1p-70f, reaches_magnitude(longer, 0x1p50f));
    let scale = select(0x1p90f, unless_small, reaches_magnitude(longer, 0x1p-50f));
    return vec3(opaque(a * scale), opaque(b * scale), scale);
}

// An infinity wins over NaN, as in C.
fn hypot_f32(a: f32, b: f32) -> f32 {
    let legs = scaled_legs(a, b);
    let finite = nan_if(sqrt_f32(dot(legs.xy, legs.xy)) / legs.z, !are_ordered(a, b));
    return select_f32(is_inf_f32(a) | is_inf_f32(b), -minus_infinity(), finite);
}

// The gradient of a, which is zero at the origin. With the operands swapped it serves b.
fn hypot_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    let legs = scaled_legs(a, b).xy;
    return select_f32(eq_f32(a, 0.0) & eq_f32(b, 0.0), 0.0, grad * (legs.x / sqrt_f32(dot(legs, legs))));
}

// For a whole exponent below 16. Squaring is exact wherever the result can be.
fn small_whole_power(base: f32, exponent: f32) -> f32 {
    let first = select(base, 1.0 / base, has_sign_bit(exponent));
    let second = first * first;
    let fourth = second * second;
    let is_used = (vec4(i32(abs(exponent))) & vec4(1, 2, 4, 8)) != vec4(0);
    let factors = select(vec4(1.0), vec4(first, second, fourth, fourth * fourth), is_used);
    return factors.x * factors.y * factors.z * factors.w;
}

// C's pow.
fn pow_f32(base: f32, exponent: f32) -> f32 {
    let is_whole = eq_f32(floor(exponent), exponent) == 1u;
    let is_odd = is_whole & (ne_f32(floor(0.5 * exponent), 0.5 * exponent) == 1u);
    let magnitude = select(exp_f32(exponent * log_f32(abs_f32(base))), 1.0, eq_f32(abs_f32(base), 1.0) == 1u);
    let is_complex = is_below_zero(base) & is_finite_number(base) & !is_whole;
    let power = nan_if(negate_float_if(magnitude, is_odd & has_sign_bit(base)), is_complex);
    return select(power, small_whole_power(base, exponent), is_whole & !reaches_magnitude(exponent, 16.0));
}

// x^0 is flat, even at zero.
fn pow_base_backward_f32(grad: f32, base: f32, exponent: f32) -> f32 {
    return select_f32(eq_f32(exponent, 0.0), 0.0, grad * exponent * pow_f32(base, exponent - 1.0));
}

// 0^x is flat where it is finite.
fn pow_exponent_backward_f32(grad: f32, base: f32, exponent: f32) -> f32 {
    let is_flat = eq_f32(base, 0.0) & ge_f32(exponent, 0.0);
    return select_f32(is_flat, 0.0, grad * pow_f32(base, exponent) * log_f32(base));
}

fn pow_u32(base: u32, exponent: u32) -> u32 {
    return pow_u64(vec2(base, 0u), vec2(exponent, 0u)).x;
}

fn pow_i32(base: i32, exponent: i32) -> i32 {
    return cast_i64_i32(pow_i64(cast_i32_i64(base), cast_i32_i64(exponent)));
}

// 63 iterations at most: modulo 2^64, every base repeats its powers from 2^62 on with that period.
fn pow_u64(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    var product = vec2(1u, 0u);
    var factor = base;
    let reduced = vec2(exponent.x, min(exponent.y, (exponent.y & 0x3fffffffu) | 0x40000000u));
    for (var bits = reduced; !is_zero_wide(bits); bits = shift_down_wide(bits, 1u)) {
        product = select(product, mul_u64(product, factor), (bits.x & 1u) == 1u);
        factor = mul_u64(factor, factor);
    }
    return product;
}

// A negative power truncates to zero, unless the base is 1 or -1.
fn pow_i64(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    let is_fraction = is_negative_wide(exponent) & any(abs_i64(base) != vec2(1u, 0u));
    return select(pow_u64(base, abs_i64(exponent)), vec2(0u), is_fraction);
}
