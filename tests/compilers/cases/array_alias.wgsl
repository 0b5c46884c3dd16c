// Refused by: FXC, DXC, spirv-val, Metal stand-in
// naga writes an alias of an array and the spelt-out array as two types.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

alias Quad = array<vec2<u32>, 4>;

fn spread(x: u32) -> array<vec2<u32>, 4> {
    return array<vec2<u32>, 4>(vec2(x), vec2(x + 1u), vec2(x + 2u), vec2(x + 3u));
}

fn shifted(x: u32) -> Quad {
    if x == 0u {
        return Quad(vec2(x), vec2(x), vec2(x), vec2(x));
    }
    return spread(x + 1u);
}

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    var quad: Quad = shifted(data[lane]);
    data[lane] = quad[lane % 4u].x;
}
