// Padding with a tensor's own elements, and its adjoint. The border is a parameter, so that all share their pipelines.

const PAD_EDGE = 0u;
const PAD_REFLECT = 1u;
const PAD_WRAP = 2u;
const PAD_SYMMETRIC = 3u;

// The coordinate that a padded one copies. `period` is a divisor whose last word is the axis's size.
fn padded_source(padded: u32, before: u32, period: vec4<u32>) -> u32 {
    let last = period.w - 1u;
    let is_before = padded < before;
    let beyond = select(padded - before - last, before - padded, is_before);
    let repeats_edge = u32(params.border == PAD_SYMMETRIC);
    let phase = divide(beyond - repeats_edge, period).y;
    let wrapped = select(period.w - phase, 0u, phase == 0u);
    let reflected = min(phase, 2u * last + repeats_edge - phase);
    let inward = select(select(reflected, wrapped, params.border == PAD_WRAP), 0u, params.border == PAD_EDGE);
    return select(select(last - inward, inward, is_before), padded - before, padded - before <= last);
}

fn load_padded(index: u32) -> T {
    var left = index;
    var at = 0u;
    for (var axis = 0u; axis < RANK; axis++) {
        let parts = divide(left, params.axes[axis]);
        at += padded_source(parts.y, params.before[axis].x, params.periods[axis]) * params.axes[axis].w;
        left = parts.x;
    }
    return load_x(at);
}

// Each invocation owns four adjacent results. Any past the end wrap round to the start.
fn pad_quad(thread: u32) {
    let first = thread * 4u;
    let quad = T4(load_padded(first), load_padded(first + 1u), load_padded(first + 2u), load_padded(first + 3u));
    store4_y(first, quad);
}

// This pass's part of the sum over the coordinates from `start` to `end`, a period apart.
fn sum_copies(line: u32, start: u32, end: u32) -> f32 {
    var sum = 0.0;
    var at = start + params.first_copy * params.period.x;
    for (var iteration = 0u; iteration < RUN && at < end; iteration++) {
        sum += load_grad(line + at * params.inner.x);
        at += params.period.x;
    }
    return sum;
}

// The adjoint along one axis. Each invocation owns one element, and adds up the gradients of its copies.
fn fold_padding(thread: u32) {
    let inner = divide(thread, params.inner);
    let outer = divide(inner.x, params.size);
    let line = outer.x * params.padded * params.inner.x + inner.y;
    let own = params.before + outer.y;
    let is_first = outer.y == 0u;
    let is_last = outer.y + 1u == params.size.x;
    var span = vec2(divide(own, params.period).y, params.padded);
    if params.border == PAD_EDGE {
        span = vec2(select(own, 0u, is_first), select(own + 1u, params.padded, is_last));
    }
    var sum = sum_copies(line, span.x, span.y);
    let repeats_edge = params.border == PAD_SYMMETRIC;
    if repeats_edge || (params.border == PAD_REFLECT && !is_first && !is_last) {
        let mirrored = divide(params.before, params.period).y + params.period.x - outer.y - u32(repeats_edge);
        sum += sum_copies(line, mirrored - select(0u, params.period.x, mirrored >= params.period.x), params.padded);
    }
    if params.first_copy > 0u {
        sum += load_y(thread);
    }
    store_y(thread, sum);
}
