// Reductions and their gradients, in the frame of line_kernel.wgsl. A reduction stores one `y` for each line. Its
// gradient folds the line again, and applies that line's `grad` to each element of a `y` in the shape of `x`.

// Plain folds: four accumulators under COMBINE.

fn identity_f32() -> f32 {
    return bitcast<f32>(params.identity.x);
}

fn identity_i32() -> i32 {
    return bitcast<i32>(params.identity.x);
}

fn identity_u32() -> u32 {
    return params.identity.x;
}

fn identity_i64() -> vec2<u32> {
    return params.identity.xy;
}

fn identity_u64() -> vec2<u32> {
    return params.identity.xy;
}

fn plain_start() -> T4 {
    return T4(identity_T(), identity_T(), identity_T(), identity_T());
}

fn plain_absorb(state: T4, quad: Quad) -> T4 {
    let x = read_x(quad);
    let none = identity_T();
    let live = quad.live;
    return plain_merge(state, T4(x[0], select(none, x[1], live.y), select(none, x[2], live.z), select(none, x[3], live.w)));
}

fn plain_merge(a: T4, b: T4) -> T4 {
    return T4(COMBINE_T(a[0], b[0]), COMBINE_T(a[1], b[1]), COMBINE_T(a[2], b[2]), COMBINE_T(a[3], b[3]));
}

fn plain_result(state: T4) -> T {
    return COMBINE_T(COMBINE_T(state[0], state[1]), COMBINE_T(state[2], state[3]));
}

fn plain_store(work: LaneWork, state: T4) {
    store_y(work.line, plain_result(state));
}

fn mean_store(work: LaneWork, state: vec4<f32>) {
    store_y(work.line, div_f32(plain_result(state), params.divisor));
}

// Factors: (product of all but the zeros, number of zeros).

fn factors_start() -> vec4<f32> {
    return vec4(1.0, 0.0, 0.0, 0.0);
}

fn factors_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    let is_zero = x == vec4(0.0);
    let factor = select(vec4(1.0), x, quad.live & !is_zero);
    let product = (factor.x * factor.y) * (factor.z * factor.w);
    return factors_merge(state, vec4(product, live_total(quad, vec4<f32>(is_zero)), 0.0, 0.0));
}

fn factors_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return vec4(a.x * b.x, a.y + b.y, 0.0, 0.0);
}

fn prod_backward_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    return vec2(state.x * load_grad(work.line), state.y);
}

// The product of the others is zero unless this element accounts for all the zeros.
fn prod_backward_apply(quad: Quad, summary: vec2<f32>) {
    let x = read_x(quad);
    let is_zero = x == vec4(0.0);
    let own = select(x, vec4(1.0), is_zero);
    let all_of = summary.x;
    let others = vec4(div_f32(all_of, own.x), div_f32(all_of, own.y), div_f32(all_of, own.z), div_f32(all_of, own.w));
    write_y(quad, select(vec4(0.0), others, vec4<f32>(is_zero) == summary.yyyy));
}

fn logsumexp_store(work: LaneWork, state: vec4<f32>) {
    store_y(work.line, state.x + log_f32(state.y));
}

fn logsumexp_backward_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    return vec2(state.x, load_grad(work.line) / normalizer(state.y));
}

fn logsumexp_backward_apply(quad: Quad, summary: vec2<f32>) {
    write_y(quad, exp_quad(read_x(quad) - summary.x) * summary.y);
}

// The variance, the standard deviation and the norm: moments over a divisor, or the root of that.

fn deviation_store(work: LaneWork, state: vec4<f32>) {
    let square = div_f32(state.z, params.divisor);
    store_y(work.line, select(square, sqrt_f32(square), params.is_root == 1u));
}

// A root has no slope at zero, and takes the subgradient 0.
fn deviation_backward_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    let root = sqrt(state.z / params.divisor);
    let slope = select(2.0, select(1.0 / root, 0.0, root == 0.0), params.is_root == 1u);
    return vec2(state.y, load_grad(work.line) * slope / params.divisor);
}

fn deviation_backward_apply(quad: Quad, summary: vec2<f32>) {
    write_y(quad, (read_x(quad) - summary.x) * summary.y);
}
