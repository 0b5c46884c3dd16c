// The small kernels around flash.wgsl.

// A row that sees no key gives zeros.
fn inverse_total(total: f32) -> f32 {
    return select(1.0 / total, 0.0, magnitude_bits(total) == 0u);
}

// Four columns of a result, of which `left` remain in the row. UNIT is `quad` where rows are whole quads, so that a lane
// owns whole words, and otherwise `elements`.

fn write_y_quad(at: u32, left: u32, values: vec4<f32>) {
    store4_y(at, values);
}

fn write_y_elements(at: u32, left: u32, values: vec4<f32>) {
    var rest = values;
    for (var column = 0u; column < min(left, 4u); column++) {
        store_y(at + column, rest.x);
        rest = rest.yzwx;
    }
}

fn write_pair_quad(at: u32, left: u32, values: vec4<f32>) {
    store4_y_pair(at, values);
}

fn write_pair_elements(at: u32, left: u32, values: vec4<f32>) {
    var rest = values;
    for (var column = 0u; column < min(left, 4u); column++) {
        store_y_pair(at + column, rest.x);
        rest = rest.yzwx;
    }
}

// Copies a view into rows of whole quads, padded with zeros. Each thread owns one quad.
fn pad_rows(thread: u32) {
    let row_column = divide(thread, params.quads);
    var walk = vec2(row_column.x, 0u);
    for (var axis = 0u; axis < 3u; axis++) {
        walk = walk_axis(walk, params.axes[axis]);
    }
    let wanted = row_column.y * 4u + vec4(0u, 1u, 2u, 3u);
    let column = min(wanted, vec4(params.width - 1u));
    let at = walk.y + column * params.stride;
    let values = vec4(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w));
    store4_y(thread * 4u, select(vec4(0.0), values, wanted == column));
}

// What the backward kernels need of each query: (peak, 1 / sum of exponentials, grad · result, the causal offset).
// Each thread owns one query.
fn gather_statistics(row: u32) {
    let query = divide(row, params.queries);
    let head = divide(query.x, params.heads);
    let starts = vec2(dot(vec3(head, query.y), params.grad_strides.xyz), dot(vec3(head, query.y), params.y_strides.xyz));
    var products = vec4(0.0);
    for (var first = 0u; first < params.width; first += 4u) {
        products += load4_grad(starts.x + first) * load4_y(starts.y + first);
    }
    let floats = vec3(load_softmax(row * 2u), inverse_total(load_softmax(row * 2u + 1u)), dot(products, vec4(1.0)));
    store4_statistics(row * 4u, vec4(bitcast<vec3<i32>>(floats), OFFSET(0u, 0u)));
}

// Joins the results of the parts of the keys, in the frame of reduce/line_kernel.wgsl. A line is one element's parts,
// and the state is that of the exponentials, weighted by `x`.

fn parts_start() -> vec4<f32> {
    return exponentials_start();
}

fn parts_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let at = (divide(quad.line, params.width).x * params.run_length + quad.index) * 2u;
    let peaks = vec4(load_parts(at.x), load_parts(at.y), load_parts(at.z), load_parts(at.w));
    let totals = vec4(load_parts(at.x + 1u), load_parts(at.y + 1u), load_parts(at.z + 1u), load_parts(at.w + 1u));
    let raised = raise_peak(state, peaks);
    let weights = totals * exp_quad(peaks - raised.x);
    return raised + vec4(0.0, live_total(quad, weights), live_total(quad, weights * read_x(quad)), 0.0);
}

fn parts_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return exponentials_merge(a, b);
}

fn parts_store(work: LaneWork, state: vec4<f32>) {
    store_y(work.line, state.z * inverse_total(state.y));
    let row_column = divide(work.line, params.width);
    if row_column.y == 0u {
        store_softmax(row_column.x * 2u, state.x);
        store_softmax(row_column.x * 2u + 1u, state.y);
    }
}
