// 64-bit integers in core WGSL, as (low word, high word).

// Four of them. Every use goes by this name: naga writes an alias and the array spelt out as two types, and only Mesa
// takes one for the other.
alias WideQuad = array<vec2<u32>, 4>;

// The high word of a * b.
fn high_product(a: u32, b: u32) -> u32 {
    let a_low = a & 0xffffu;
    let b_low = b & 0xffffu;
    let middle = (a >> 16u) * b_low + ((a_low * b_low) >> 16u);
    let other = a_low * (b >> 16u) + (middle & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

// The high half of the 128-bit product.
fn high_product_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let first = add_u64(mul_u64(vec2(a.y, 0u), vec2(b.x, 0u)), vec2(high_product(a.x, b.x), 0u));
    let second = add_u64(mul_u64(vec2(a.x, 0u), vec2(b.y, 0u)), vec2(first.x, 0u));
    return add_u64(add_u64(mul_u64(vec2(a.y, 0u), vec2(b.y, 0u)), vec2(first.y, 0u)), vec2(second.y, 0u));
}

fn is_zero_wide(x: vec2<u32>) -> bool {
    return (x.x | x.y) == 0u;
}

fn is_negative_wide(x: vec2<u32>) -> bool {
    return x.y >= 0x80000000u;
}

fn negate_wide_if(x: vec2<u32>, condition: bool) -> vec2<u32> {
    return select(x, neg_u64(x), condition);
}

fn leading_zeros_wide(x: vec2<u32>) -> u32 {
    return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u);
}

// For a count below 64. The carry moves in two steps, because a shift by 32 is a shift by 0.
fn shift_up_wide(x: vec2<u32>, count: u32) -> vec2<u32> {
    let bits = count & 31u;
    let low = x.x << bits;
    return select(vec2(low, (x.y << bits) | ((x.x >> 1u) >> (31u - bits))), vec2(0u, low), count >= 32u);
}

// For a count below 64.
fn shift_down_wide(x: vec2<u32>, count: u32) -> vec2<u32> {
    let bits = count & 31u;
    let high = x.y >> bits;
    return select(vec2((x.x >> bits) | ((x.y << 1u) << (31u - bits)), high), vec2(high, 0u), count >= 32u);
}

// Within a few roundings of x.
fn estimate_wide(x: vec2<u32>) -> f32 {
    return f32(x.y) * 0x1p32f + f32(x.x);
}

// a / b for b above zero. Each iteration takes off an f32 estimate that is surely too small, and gains 17 bits. Long
// division would take 64 iterations.
fn quotient_wide(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let inverse = (1.0 - 0x1p-18f) / estimate_wide(b);
    var quotient = vec2(0u);
    var rest = a;
    for (var iteration = 0u; iteration < 4u; iteration++) {
        let part = whole_part(estimate_wide(rest) * inverse);
        quotient = add_u64(quotient, part);
        rest = sub_u64(rest, mul_u64(part, b));
    }
    return add_u64(quotient, vec2(ge_u64(rest, b), 0u));
}
