// What replaces the conversions to f16 of storage.wgsl on an adapter whose own have passed the probe.

enable f16;

// The barriers stop a compiler from merging the rounding with arithmetic, which would round once instead of twice.
fn encode_f16_pair(low: f32, high: f32) -> u32 {
    return bitcast<u32>(vec2(f16(opaque(low)), f16(opaque(high))));
}

// The barrier after stops it from cancelling the rounding against a decode_f16.
fn encode_f16(value: f32) -> u32 {
    return bitcast<u32>(vec2(f16(opaque(value)), 0.0h)) | params.zero;
}
