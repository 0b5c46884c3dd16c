// Quantised weights by whole strips, as linalg/strips.wgsl asks for them.

alias Words = vec4<u32>;

fn code_words(quad: u32, numbers: Words) -> Words {
    return load4_codes(4u * quad);
}

fn strip_at(address: u32) -> Strip {
    return FORMAT_strip(address / 32u, Words(0u, 1u, 2u, 3u));
}

fn strip_quad(strip: Strip, q: u32) -> vec4<f32> {
    return word_weights(select(strip.low, strip.high, q >= 4u)[q % 4u], strip.scales[q / 4u], strip.biases[q / 4u]);
}

fn quad_step(k: u32, q: u32) -> u32 {
    return k - k % (2u * GAP) / 2u + q / 4u * GAP + q % 4u * 4u;
}

// Each invocation owns one strip.
fn dequantize(thread: u32) {
    let strip = strip_at(32u * thread);
    for (var q = 0u; q < STRIP_QUADS; q++) {
        store4_weights(quad_step(32u * thread, q), strip_quad(strip, q));
    }
}
