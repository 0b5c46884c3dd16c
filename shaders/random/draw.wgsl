// Random draws. Each element comes from its own block of the stream, Threefry-2x32-20 of (seed, counter + position).
// Threefry only adds, rotates and xors, whereas Philox needs wide products, which WGSL lacks.

// (low word, high word).
alias Bits64 = vec2<u32>;

fn threefry_round(x: Bits64, rotation: u32) -> Bits64 {
    let sum = x.x + x.y;
    return vec2(sum, ((x.y << rotation) | (x.y >> (32u - rotation))) ^ sum);
}

fn threefry_rounds(x: Bits64, by: vec4<u32>) -> Bits64 {
    return threefry_round(threefry_round(threefry_round(threefry_round(x, by.x), by.y), by.z), by.w);
}

fn threefry(key: Bits64, counter: Bits64) -> Bits64 {
    let parity = key.x ^ key.y ^ 0x1bd11bdau;
    let odd = vec4(13u, 15u, 26u, 6u);
    let even = vec4(17u, 29u, 16u, 24u);
    var x = threefry_rounds(counter + key, odd) + vec2(key.y, parity + 1u);
    x = threefry_rounds(x, even) + vec2(parity, key.x + 2u);
    x = threefry_rounds(x, odd) + vec2(key.x, key.y + 3u);
    x = threefry_rounds(x, even) + vec2(key.y, parity + 4u);
    return threefry_rounds(x, odd) + vec2(parity, key.x + 5u);
}

fn random_bits(position: u32, seed: Bits64, counter: Bits64) -> Bits64 {
    return threefry(seed, add_u64(counter, vec2(position, 0u)));
}

// The state is (seed, counter).
fn random_advance(position: u32, state: Bits64, count: u32) -> Bits64 {
    return add_u64(state, vec2(position * count, 0u));
}

// `least` and `most` are the dtype's values nearest the ends, so that rounding cannot leave the range.
fn random_uniform(position: u32, seed: Bits64, counter: Bits64, low: f32, width: f32, least: f32, most: f32) -> f32 {
    let bits = random_bits(position, seed, counter);
    return clamp(low + f32(bits.y >> 8u) * 0x1p-24f * width, least, most);
}

// The quantile of a point in the central `mass` of the distribution, which ends `bound` deviations out. Unlike
// Box-Muller, this truncates without rejecting, and does not depend on a driver's cosine.
fn random_normal(
    position: u32, seed: Bits64, counter: Bits64, mean: f32, deviation: f32, mass: f32, bound: f32,
) -> f32 {
    let bits = random_bits(position, seed, counter);
    let x = f32(i32((bits.y >> 7u) | 1u) - 0x1000000) * 0x1p-24f * mass;
    let w = max(-log((1.0 - x) * (1.0 + x)), 0.0);
    return mean + deviation * clamp(sqrt(2.0) * x * erfinv_ratio(w), -bound, bound);
}

fn random_bernoulli(position: u32, seed: Bits64, counter: Bits64, threshold: u32) -> u32 {
    let bits = random_bits(position, seed, counter);
    return u32((bits.y >> 1u) < threshold);
}

// Lemire's method: scale the bits by `span`, and hash them again while they are among the `surplus` that would make
// some results likelier. A span of zero stands for 2^64.
fn random_integer_u64(
    position: u32, seed: Bits64, counter: Bits64, low: Bits64, span: Bits64, surplus: Bits64,
) -> Bits64 {
    var bits = random_bits(position, seed, counter);
    for (var attempt = 0u; attempt < 48u; attempt++) {
        let fraction = mul_u64(bits, span);
        if fraction.y > surplus.y || (fraction.y == surplus.y && fraction.x >= surplus.x) {
            break;
        }
        bits = threefry(bits, vec2(attempt, 0u));
    }
    return add_u64(low, select(high_product_u64(bits, span), bits, (span.x | span.y) == 0u));
}

fn random_integer_i64(
    position: u32, seed: Bits64, counter: Bits64, low: Bits64, span: Bits64, surplus: Bits64,
) -> Bits64 {
    return random_integer_u64(position, seed, counter, low, span, surplus);
}

fn random_integer_u32(position: u32, seed: Bits64, counter: Bits64, low: Bits64, span: Bits64, surplus: Bits64) -> u32 {
    return random_integer_u64(position, seed, counter, low, span, surplus).x;
}

fn random_integer_i32(position: u32, seed: Bits64, counter: Bits64, low: Bits64, span: Bits64, surplus: Bits64) -> i32 {
    return bitcast<i32>(random_integer_u32(position, seed, counter, low, span, surplus));
}
