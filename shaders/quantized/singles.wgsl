// Quantised weights a word at a time, for the kernels of linalg/tile.wgsl that use each for many rows.

alias Words = u32;

fn code_words(quad: u32, numbers: Words) -> Words {
    return load_codes(4u * quad + numbers);
}

// The weights from `address` to the end of its quad. The bindings start at a whole block, and a chunk may not.
fn weights_from(address: u32) -> vec4<f32> {
    let at = params.skipped + address;
    let strip = FORMAT_strip(at / (2u * GAP) * (GAP / 16u) + at % GAP / 16u, at / 4u % 4u);
    let is_high = (at & GAP) != 0u;
    let word = select(strip.low, strip.high, is_high) >> (at % 4u * 8u);
    return word_weights(word, select(strip.scales.x, strip.scales.y, is_high), select(strip.biases.x, strip.biases.y, is_high));
}

fn load_right(address: u32) -> f32 {
    return weights_from(address).x;
}

fn load4_right(address: u32) -> vec4<f32> {
    return weights_from(address & ~3u);
}
