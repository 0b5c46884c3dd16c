// What replaces encode_f16 of storage.wgsl on an adapter whose own conversion has passed the probe.

enable f16;

// The barrier before stops a compiler from merging the rounding with arithmetic, which would round once instead of
// twice. The one after stops it from cancelling the rounding against a decode_f16.
fn encode_f16(value: f32) -> u32 {
    return bitcast<u32>(vec2(f16(opaque(value)), 0.0h)) | params.zero;
}
