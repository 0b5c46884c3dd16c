// Not for: FXC

enable f16;

@group(0) @binding(0) var<storage, read_write> data: array<vec4<f16>>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let v = data[lane];
    let x = clamp(exp(v.x) * 0.5h, -1.0h, sqrt(v.y)) + f16(lane) + f16(f32(v.z) * 2.0) + dot(v, v) + v.w % 2.0h;
    let turned = mat2x2(v.xy, v.zw) * v.xy + vec2(f16(u32(x)), max(x, 1.0h));
    data[lane] = fma(v, vec4(turned, x, x), select(v, tanh(-v), v > vec4(x))) + vec4<f16>(vec4<f32>(v) + 1.0);
}
