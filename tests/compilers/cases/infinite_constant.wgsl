// Refused by: Tint
// WGSL forbids a constant that is not finite, and naga lets it pass.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    data[lane] = u32(f32(data[lane]) < bitcast<f32>(0x7f800000u));
}
