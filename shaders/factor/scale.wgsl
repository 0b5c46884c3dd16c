// Exact scaling by the power of two that takes `peak` to between 1 and 2, so that squares neither overflow nor vanish.

fn binade_bits(peak: f32) -> u32 {
    return clamp(bitcast<u32>(peak) & params.infinity, 0x00800000u, 0x7e800000u);
}

fn scale_down(x: f32, peak: f32) -> f32 {
    return opaque(x * bitcast<f32>(0x7f000000u - binade_bits(peak)));
}

fn scale_back(x: f32, peak: f32) -> f32 {
    return opaque(x) * bitcast<f32>(binade_bits(peak));
}

// A singular value, which rounding may have taken below zero.
fn scale_back_singular(x: f32, peak: f32) -> f32 {
    return scale_back(max(x, 0.0), peak);
}
