// Not for: FXC, Tint

@group(0) @binding(0) var<storage, read_write> data: array<vec2<u64>>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let pair = data[lane];
    let difference = abs(i64(pair.x) - 5li) / i64(lane);
    data[lane] = (pair >> vec2(lane)) + max(pair.x, 3lu) * u64(difference) + vec2<u64>(vec2<u32>(pair.yx));
}
