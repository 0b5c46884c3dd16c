// Sums, differences, products, signs and rounding. Integers wrap, and a narrow one wraps when it is stored.

fn copy_f32(x: f32) -> f32 {
    return x;
}

fn copy_i32(x: i32) -> i32 {
    return x;
}

fn copy_u32(x: u32) -> u32 {
    return x;
}

fn copy_i64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn copy_u64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn copy_f64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn add_f32(a: f32, b: f32) -> f32 {
    return a + b;
}

fn add_i32(a: i32, b: i32) -> i32 {
    return a + b;
}

fn add_u32(a: u32, b: u32) -> u32 {
    return a + b;
}

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return add_u64(a, b);
}

// Mesa simplifies x - x to zero, even for NaN and infinities.
fn sub_f32(a: f32, b: f32) -> f32 {
    return nan_if(a - b, (bitcast<u32>(a) == bitcast<u32>(b)) & !is_finite_number(a));
}

fn sub_i32(a: i32, b: i32) -> i32 {
    return a - b;
}

fn sub_u32(a: u32, b: u32) -> u32 {
    return a - b;
}

fn sub_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn sub_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return sub_u64(a, b);
}

fn mul_f32(a: f32, b: f32) -> f32 {
    return a * b;
}

// A zero weight cancels an infinity.
fn weigh_f32(weight: f32, x: f32) -> f32 {
    return select(weight * x, 0.0, (magnitude_bits(weight) == 0u) & (magnitude_bits(x) == params.infinity));
}

// Equal infinities are no distance apart.
fn gap_f32(a: f32, b: f32) -> f32 {
    return select(a - b, 0.0, (bitcast<u32>(a) == bitcast<u32>(b)) & !is_not_a_number(a));
}

fn mul_i32(a: i32, b: i32) -> i32 {
    return a * b;
}

fn mul_u32(a: u32, b: u32) -> u32 {
    return a * b;
}

fn mul_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x * b.x, high_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return mul_u64(a, b);
}

fn neg_f32(x: f32) -> f32 {
    return -x;
}

fn neg_i32(x: i32) -> i32 {
    return -x;
}

fn neg_u32(x: u32) -> u32 {
    return 0u - x;
}

fn neg_u64(x: vec2<u32>) -> vec2<u32> {
    return sub_u64(vec2(0u), x);
}

fn neg_i64(x: vec2<u32>) -> vec2<u32> {
    return neg_u64(x);
}

fn abs_f32(x: f32) -> f32 {
    return bitcast<f32>(magnitude_bits(x));
}

fn abs_backward_f32(grad: f32, x: f32) -> f32 {
    return select(0.0, negate_float_if(grad, has_sign_bit(x)), is_above_zero(abs_f32(x)));
}

fn abs_i32(x: i32) -> i32 {
    return select(x, -x, x < 0);
}

fn abs_u32(x: u32) -> u32 {
    return x;
}

fn abs_i64(x: vec2<u32>) -> vec2<u32> {
    return negate_wide_if(x, is_negative_wide(x));
}

fn abs_u64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn sign_f32(x: f32) -> f32 {
    return select(0.0, with_sign_of(1.0, x), is_above_zero(abs_f32(x)));
}

fn sign_i32(x: i32) -> i32 {
    return clamp(x, -1, 1);
}

fn sign_u32(x: u32) -> u32 {
    return min(x, 1u);
}

fn sign_i64(x: vec2<u32>) -> vec2<u32> {
    return negate_wide_if(sign_u64(x), is_negative_wide(x));
}

fn sign_u64(x: vec2<u32>) -> vec2<u32> {
    return vec2(u32(!is_zero_wide(x)), 0u);
}

fn floor_f32(x: f32) -> f32 {
    return floor(x);
}

fn ceil_f32(x: f32) -> f32 {
    return ceil(x);
}

fn trunc_f32(x: f32) -> f32 {
    return with_sign_of(floor(abs(x)), x);
}

// Ties to even, written out: llvmpipe's built-in takes them away from zero in 512-bit vectors.
fn round_f32(x: f32) -> f32 {
    let whole = floor(abs(x));
    let fraction = abs(x) - whole;
    let up = fraction > 0.5 || (fraction == 0.5 && (u32(whole) & 1u) == 1u);
    return bitcast<f32>(bitcast<u32>(whole + f32(up)) | (bitcast<u32>(x) & 0x80000000u));
}
