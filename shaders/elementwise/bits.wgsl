// Bit operations. A shift by a negative count, or by the width or more, moves every bit out: WGSL would take the
// count modulo 32. Narrow integers need no care, since they are extended when loaded and cut when stored.

fn bitwise_and_i32(a: i32, b: i32) -> i32 {
    return a & b;
}

fn bitwise_and_u32(a: u32, b: u32) -> u32 {
    return a & b;
}

fn bitwise_and_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a & b;
}

fn bitwise_and_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a & b;
}

fn bitwise_or_i32(a: i32, b: i32) -> i32 {
    return a | b;
}

fn bitwise_or_u32(a: u32, b: u32) -> u32 {
    return a | b;
}

fn bitwise_or_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a | b;
}

fn bitwise_or_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a | b;
}

fn bitwise_xor_i32(a: i32, b: i32) -> i32 {
    return a ^ b;
}

fn bitwise_xor_u32(a: u32, b: u32) -> u32 {
    return a ^ b;
}

fn bitwise_xor_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a ^ b;
}

fn bitwise_xor_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a ^ b;
}

fn bitwise_not_i32(x: i32) -> i32 {
    return ~x;
}

fn bitwise_not_u32(x: u32) -> u32 {
    return ~x;
}

fn bitwise_not_i64(x: vec2<u32>) -> vec2<u32> {
    return ~x;
}

fn bitwise_not_u64(x: vec2<u32>) -> vec2<u32> {
    return ~x;
}

fn logical_not_u32(x: u32) -> u32 {
    return x ^ 1u;
}

fn shift_left_i32(x: i32, count: i32) -> i32 {
    return bitcast<i32>(shift_left_u32(bitcast<u32>(x), bitcast<u32>(count)));
}

fn shift_left_u32(x: u32, count: u32) -> u32 {
    return select(0u, x << (count & 31u), count < 32u);
}

fn shift_left_i64(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    return shift_left_u64(x, count);
}

fn shift_left_u64(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), shift_up_wide(x, count.x), (count.y == 0u) & (count.x < 64u));
}

fn shift_right_i32(x: i32, count: i32) -> i32 {
    return x >> min(bitcast<u32>(count), 31u);
}

fn shift_right_u32(x: u32, count: u32) -> u32 {
    return select(0u, x >> (count & 31u), count < 32u);
}

fn shift_right_i64(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let fill = vec2(0u - (x.y >> 31u));
    return shift_right_u64(x ^ fill, count) ^ fill;
}

fn shift_right_u64(x: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), shift_down_wide(x, count.x), (count.y == 0u) & (count.x < 64u));
}
