// softmax and log_softmax, in the frame of reduce/line_kernel.wgsl. The gradients start from `x` again: a 16-bit result
// has lost too much to start from.

fn softmax_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    return vec2(state.x, 1.0 / normalizer(state.y));
}

fn softmax_apply(quad: Quad, summary: vec2<f32>) {
    write_y(quad, exp_quad(read_x(quad) - summary.x) * summary.y);
}

fn log_softmax_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    return vec2(state.x, log1p_f32(normalizer(peaked_excess(state))));
}

// The peak goes first, since a large one would swallow the logarithm.
fn log_softmax_apply(quad: Quad, summary: vec2<f32>) {
    let below = read_x(quad) - summary.x;
    write_y(quad, vec4(opaque(below.x), opaque(below.y), opaque(below.z), opaque(below.w)) - summary.y);
}

// Weighted: the exponentials, with the sums of grad * exp(x - peak) and of grad.

fn weighted_start() -> vec4<f32> {
    return exponentials_start();
}

fn weighted_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    let grad = read_grad(quad);
    let raised = raise_peak(state, x);
    let powers = exp_quad(x - raised.x);
    return raised + vec4(0.0, live_total(quad, powers), live_total(quad, powers * grad), live_total(quad, grad));
}

fn weighted_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return exponentials_merge(a, b);
}

fn softmax_backward_summary(work: LaneWork, state: vec4<f32>) -> vec3<f32> {
    return vec3(softmax_summary(work, state), state.z / state.y);
}

fn softmax_backward_apply(quad: Quad, summary: vec3<f32>) {
    write_y(quad, exp_quad(read_x(quad) - summary.x) * summary.y * (read_grad(quad) - summary.z));
}

fn log_softmax_backward_summary(work: LaneWork, state: vec4<f32>) -> vec2<f32> {
    return vec2(state.x, state.w / normalizer(state.y));
}

fn log_softmax_backward_apply(quad: Quad, summary: vec2<f32>) {
    write_y(quad, read_grad(quad) - exp_quad(read_x(quad) - summary.x) * summary.y);
}
