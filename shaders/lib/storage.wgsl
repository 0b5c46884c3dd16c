// Elements as buffers hold them. `decode` takes a word with the element at its low end and anything above it, and
// `encode` gives the element's bits with zeros above.

fn decode_bool(bits: u32) -> u32 {
    return min(bits & 0xffu, 1u);
}

fn encode_bool(value: u32) -> u32 {
    return min(value, 1u);
}

fn decode_u8(bits: u32) -> u32 {
    return bits & 0xffu;
}

fn encode_u8(value: u32) -> u32 {
    return value & 0xffu;
}

fn decode_i8(bits: u32) -> i32 {
    return bitcast<i32>(bits << 24u) >> 24u;
}

fn encode_i8(value: i32) -> u32 {
    return bitcast<u32>(value) & 0xffu;
}

fn decode_u16(bits: u32) -> u32 {
    return bits & 0xffffu;
}

fn encode_u16(value: u32) -> u32 {
    return value & 0xffffu;
}

fn decode_i16(bits: u32) -> i32 {
    return bitcast<i32>(bits << 16u) >> 16u;
}

fn encode_i16(value: i32) -> u32 {
    return bitcast<u32>(value) & 0xffffu;
}

fn decode_u32(bits: u32) -> u32 {
    return bits;
}

fn encode_u32(value: u32) -> u32 {
    return value;
}

fn decode_i32(bits: u32) -> i32 {
    return bitcast<i32>(bits);
}

fn encode_i32(value: i32) -> u32 {
    return bitcast<u32>(value);
}

fn decode_f32(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn encode_f32(value: f32) -> u32 {
    return bitcast<u32>(value);
}

fn decode_u64(bits: vec2<u32>) -> vec2<u32> {
    return bits;
}

fn encode_u64(value: vec2<u32>) -> vec2<u32> {
    return value;
}

fn decode_i64(bits: vec2<u32>) -> vec2<u32> {
    return bits;
}

fn encode_i64(value: vec2<u32>) -> vec2<u32> {
    return value;
}

fn decode_f64(bits: vec2<u32>) -> vec2<u32> {
    return bits;
}

fn encode_f64(value: vec2<u32>) -> vec2<u32> {
    return value;
}

// bits / 2^shift, to the nearest integer and to even on a tie.
fn shift_rounding(bits: u32, shift: u32) -> u32 {
    return (bits + (1u << (shift - 1u)) - 1u + ((bits >> shift) & 1u)) >> shift;
}

fn decode_bf16(bits: u32) -> f32 {
    return bitcast<f32>(bits << 16u);
}

fn encode_bf16(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(shift_rounding(bits, 16u), (bits >> 16u) | 0x40u, is_not_a_number(value));
}

fn decode_f16(bits: u32) -> f32 {
    return unpack2x16float(bits).x;
}

// In integers, because pack2x16float may round either way, and on SwiftShader turns overflow into NaN.
// native_f16.wgsl replaces this and the next where it can.
fn encode_f16(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let magnitude = magnitude_bits(value);
    let normal = min(shift_rounding(magnitude - 0x38000000u, 13u), 0x7c00u);
    let subnormal = shift_rounding((magnitude & 0x7fffffu) | 0x800000u, 126u - clamp(magnitude >> 23u, 100u, 112u));
    let number = select(normal, subnormal, magnitude < 0x38800000u);
    return ((bits >> 16u) & 0x8000u) | select(number, 0x7e00u, is_not_a_number(value));
}

fn encode_f16_pair(low: f32, high: f32) -> u32 {
    return encode_f16(low) | (encode_f16(high) << 16u);
}
