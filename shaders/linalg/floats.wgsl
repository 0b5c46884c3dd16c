// Strips of plain floats, for strips.wgsl: four words, which hold one quad of f32 or two of a 16-bit dtype.

alias Strip = vec4<u32>;

fn strip_at(address: u32) -> Strip {
    // Signed, because a view that runs backwards has addresses below zero.
    return load4_words(bitcast<u32>(bitcast<i32>(address) >> (STRIP_QUADS / 2u)));
}

fn strip_quad(strip: Strip, q: u32) -> vec4<f32> {
    return FLOAT_quad(select(strip, strip.zwzw, q == 1u));
}

fn quad_step(k: u32, q: u32) -> u32 {
    return k + 4u * q;
}

fn f32_quad(words: vec4<u32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(words);
}

fn f16_quad(words: vec4<u32>) -> vec4<f32> {
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn bf16_quad(words: vec4<u32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(words.x << 16u, words.x & 0xffff0000u, words.y << 16u, words.y & 0xffff0000u));
}
