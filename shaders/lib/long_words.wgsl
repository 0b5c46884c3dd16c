// A quad of 32-bit elements as two 64-bit words. lavapipe loads and stores lane by lane and component by component,
// at one price for either width, so this halves what a quad costs there.

fn split_words(pair: u64) -> vec2<u32> {
    return vec2(u32(pair), u32(pair >> 32u));
}

fn split_quad(longs: vec2<u64>) -> vec4<u32> {
    return vec4(split_words(longs.x), split_words(longs.y));
}

fn join_quad(x: u32, y: u32, z: u32, w: u32) -> vec2<u64> {
    return vec2(u64(x) | (u64(y) << 32u), u64(z) | (u64(w) << 32u));
}
