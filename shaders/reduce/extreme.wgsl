// Where the greatest or least elements of a line are, in the frame of line_kernel.wgsl.
//
// Elements are compared by a merit of (low word, high word), which `params.flip` reverses to find the least. Merits
// do not depend on how a driver compares NaN, which has the highest both ways.

fn merit_f32(x: f32) -> vec2<u32> {
    return select(merit_i32(float_order(x)), vec2(0xffffffffu, 0u), is_not_a_number(x));
}

fn merit_u32(x: u32) -> vec2<u32> {
    return vec2(x ^ params.flip, 0u);
}

fn merit_i32(x: i32) -> vec2<u32> {
    return merit_u32(bitcast<u32>(x) ^ 0x80000000u);
}

fn merit_u64(x: vec2<u32>) -> vec2<u32> {
    return x ^ vec2(params.flip);
}

fn merit_i64(x: vec2<u32>) -> vec2<u32> {
    return merit_u64(vec2(x.x, x.y ^ 0x80000000u));
}

// Best: (merit, the first index that has it).

fn best_start() -> vec4<u32> {
    return vec4(0u, 0u, 0xffffffffu, 0u);
}

fn best_absorb(state: vec4<u32>, quad: Quad) -> vec4<u32> {
    let x = read_x(quad);
    let front = best_merge(vec4(merit_T(x[0]), quad.index.x, 0u), vec4(merit_T(x[1]), quad.index.y, 0u));
    let back = best_merge(vec4(merit_T(x[2]), quad.index.z, 0u), vec4(merit_T(x[3]), quad.index.w, 0u));
    return best_merge(state, best_merge(front, back));
}

fn best_merge(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    return select(a, b, select(select((b.z < a.z), (b.x > a.x), b.x != a.x), (b.y > a.y), b.y != a.y));
}

fn best_store(work: LaneWork, state: vec4<u32>) {
    store_y(work.line, i32(state.z));
}

// Ties: (the best merit of some floats, how many have it). They share the gradient of `max` or `min` evenly.

fn float_merits(quad: Quad) -> vec4<u32> {
    let x = read_x(quad);
    return vec4(merit_f32(x.x).x, merit_f32(x.y).x, merit_f32(x.z).x, merit_f32(x.w).x);
}

fn ties_start() -> vec4<u32> {
    return vec4(0u);
}

fn ties_absorb(state: vec4<u32>, quad: Quad) -> vec4<u32> {
    let merits = float_merits(quad);
    let top = max(max(merits.x, merits.y), max(merits.z, merits.w));
    let tied = vec4<u32>(quad.live & (merits == vec4(top)));
    return ties_merge(state, vec4(top, tied.x + tied.y + tied.z + tied.w, 0u, 0u));
}

fn ties_merge(a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    return vec4(max(a.x, b.x), select(0u, a.y, a.x >= b.x) + select(0u, b.y, b.x >= a.x), 0u, 0u);
}

struct TiedGradient {
    merit: u32,
    grad: f32,
}

fn ties_summary(work: LaneWork, state: vec4<u32>) -> TiedGradient {
    return TiedGradient(state.x, div_f32(load_grad(work.line), f32(state.y)));
}

fn ties_apply(quad: Quad, summary: TiedGradient) {
    write_y(quad, select(vec4(0.0), vec4(summary.grad), float_merits(quad) == vec4(summary.merit)));
}
