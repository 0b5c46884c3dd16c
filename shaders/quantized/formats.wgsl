// ggml's block formats, whose layouts src/ops/quantized/decode.rs describes. A strip is 32 weights, in two halves of 16
// adjacent ones that lie GAP apart. Each function unpacks strip number `index` to one signed byte a weight, four at a
// time (SWAR). A second file declares how much of the strip that is:
//
//   Words                         all four words of each half, or one
//   code_words(quad, numbers)     the words of these numbers, from one quad of `codes`

// A weight is scale * byte + bias. The product is exact, so it does not matter whether a driver fuses the two.
struct Strip {
    low: Words,
    high: Words,
    scales: vec2<f32>,
    biases: vec2<f32>,
}

fn low_nibbles(words: Words) -> Words {
    return words & Words(0x0f0f0f0fu);
}

fn high_nibbles(words: Words) -> Words {
    return low_nibbles(words >> Words(4u));
}

// Subtracts `zero` from each byte. They are below 128, so none carries into the next.
fn centred(bytes: Words, zero: u32) -> Words {
    return (bytes + Words((128u - zero) * 0x01010101u)) ^ Words(0x80808080u);
}

// Four bits of `bits` for each word, each moved to bit 4 of its byte by one multiplication.
fn fifth_bits(bits: u32, numbers: Words) -> Words {
    return (((Words(bits) >> (4u * numbers)) & Words(15u)) * 0x02040810u) & Words(0x10101010u);
}

// The `mask` bits of each byte from bit `shift` on, moved above a nibble.
fn upper_bits(words: Words, shift: u32, mask: u32) -> Words {
    return ((words >> Words(shift)) & Words(mask * 0x01010101u)) << Words(4u);
}

fn q4_0_strip(index: u32, numbers: Words) -> Strip {
    let words = code_words(index, numbers);
    let scale = decode_f16(load_headers(index));
    return Strip(centred(low_nibbles(words), 8u), centred(high_nibbles(words), 8u), vec2(scale), vec2(0.0));
}

fn q4_1_strip(index: u32, numbers: Words) -> Strip {
    let words = code_words(index, numbers);
    let header = unpack2x16float(load_headers(index));
    return Strip(low_nibbles(words), high_nibbles(words), header.xx, header.yy);
}

fn q5_0_strip(index: u32, numbers: Words) -> Strip {
    let words = code_words(index, numbers);
    let low = low_nibbles(words) | fifth_bits(load_headers(3u * index + 1u), numbers);
    let high = high_nibbles(words) | fifth_bits(load_headers(3u * index + 2u), numbers);
    return Strip(centred(low, 16u), centred(high, 16u), vec2(decode_f16(load_headers(3u * index))), vec2(0.0));
}

fn q5_1_strip(index: u32, numbers: Words) -> Strip {
    let words = code_words(index, numbers);
    let header = unpack2x16float(load_headers(2u * index));
    let bits = load_headers(2u * index + 1u);
    let low = low_nibbles(words) | fifth_bits(bits, numbers);
    let high = high_nibbles(words) | fifth_bits(bits >> 16u, numbers);
    return Strip(low, high, header.xx, header.yy);
}

fn q8_0_strip(index: u32, numbers: Words) -> Strip {
    let scale = decode_f16(load_headers(index));
    return Strip(code_words(2u * index, numbers), code_words(2u * index + 1u, numbers), vec2(scale), vec2(0.0));
}

// A strip of Q4_K or Q5_K, whose halves are in two consecutive sub-blocks, with a 6-bit scale and minimum each.
fn with_sub_block_scales(index: u32, low: Words, high: Words) -> Strip {
    let header = load4_headers(index / 8u * 4u);
    let later = ((header.ww >> vec2(0u, 4u)) & vec2(0x0f0f0f0fu)) | ((header.yz >> vec2(2u)) & vec2(0x30303030u));
    // (scales, minima), with the strip's two in the low bytes.
    let bytes = select(header.yz & vec2(0x3f3f3f3fu), later, (index & 4u) != 0u) >> vec2((index & 2u) * 8u);
    let factors = vec4<f32>(vec4<i32>((bytes.xxyy >> vec4(0u, 8u, 0u, 8u)) & vec4(63u)));
    let units = unpack2x16float(header.x);
    return Strip(low, high, units.x * factors.xy, -(units.y * factors.zw));
}

fn q4_k_strip(index: u32, numbers: Words) -> Strip {
    let words = code_words(index, numbers);
    return with_sub_block_scales(index, low_nibbles(words), high_nibbles(words));
}

fn q5_k_strip(index: u32, numbers: Words) -> Strip {
    let block = index / 8u * 10u;
    let bits = code_words(block + index % 2u, numbers);
    let words = code_words(block + 2u + index % 8u, numbers);
    let low = low_nibbles(words) | upper_bits(bits, index & 6u, 1u);
    let high = high_nibbles(words) | upper_bits(bits, (index & 6u) + 1u, 1u);
    return with_sub_block_scales(index, low, high);
}

fn q6_k_strip(index: u32, numbers: Words) -> Strip {
    let block = index / 8u;
    let words = code_words(12u * block + index % 8u, numbers);
    let bits = code_words(12u * block + 8u + (index & 4u) / 2u + index % 2u, numbers);
    let low = low_nibbles(words) | upper_bits(bits, index & 2u, 3u);
    let high = high_nibbles(words) | upper_bits(bits, (index & 2u) + 4u, 3u);
    let at = 9u * block + (index & 4u) + (index & 2u) / 2u;
    let pairs = vec2(load_headers(at), load_headers(at + 2u)) >> vec2(index % 2u * 8u);
    let factors = vec2<f32>(vec2(decode_i8(pairs.x), decode_i8(pairs.y)));
    return Strip(centred(low, 32u), centred(high, 32u), decode_f16(load_headers(9u * block + 8u)) * factors, vec2(0.0));
}

// The four weights of a word.
fn word_weights(word: u32, scale: f32, bias: f32) -> vec4<f32> {
    let bytes = vec4<f32>(bitcast<vec4<i32>>(vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u));
    return select(scale * bytes, fma(vec4(scale), bytes, vec4(bias)), HAS_BIAS);
}
