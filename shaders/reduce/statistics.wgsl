// Folds of floats that reductions, norms and losses share, in the frame of line_kernel.wgsl.

const FINITE_LIMIT = 0x1.fffffep+127f;

fn live_total(quad: Quad, values: vec4<f32>) -> f32 {
    let live = select(vec4(0.0), values, quad.live);
    return (live.x + live.y) + (live.z + live.w);
}

// Totals: up to four sums, of what `OP_terms` gives for each quad.

fn totals_start() -> vec4<f32> {
    return vec4(0.0);
}

fn totals_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    return state + OP_terms(quad);
}

fn totals_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return a + b;
}

// Moments: (count, mean, sum of squared distances from the mean), merged by Chan's rule. The mean of the squares
// less the square of the mean would cancel.

fn moments_start() -> vec4<f32> {
    return vec4(0.0);
}

fn moments_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    let count = live_total(quad, vec4(1.0));
    // Measured from the first, so that equal elements have that very mean however loosely the driver divides.
    let mean = x.x + live_total(quad, x - x.x) / count;
    return moments_merge(state, vec4(count, mean, live_total(quad, (x - mean) * (x - mean)), 0.0));
}

fn moments_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let count = a.x + b.x;
    let distance = b.y - a.y;
    let shift = distance * select(b.x / count, 1.0, b.x == count);
    return vec4(count, a.y + shift, a.z + b.z + shift * (distance * a.x), 0.0);
}

// Squares: the moments about zero.

fn squares_start() -> vec4<f32> {
    return vec4(0.0);
}

fn squares_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    return vec4(0.0, 0.0, state.z + live_total(quad, x * x), 0.0);
}

fn squares_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return a + b;
}

// Exponentials, as in an online softmax: (peak, sum of exp(x - peak), a weighted sum of the same, a plain sum), the
// last two being for the folds that build on this one. The peak is kept finite, so that no infinity is ever taken from
// itself.

fn exp_quad(x: vec4<f32>) -> vec4<f32> {
    return vec4(exp_f32(x.x), exp_f32(x.y), exp_f32(x.z), exp_f32(x.w));
}

fn exponentials_start() -> vec4<f32> {
    return vec4(-FINITE_LIMIT, 0.0, 0.0, 0.0);
}

// The same sums, under a peak that is at least each of `x`.
fn raise_peak(state: vec4<f32>, x: vec4<f32>) -> vec4<f32> {
    let peak = min(max(state.x, max(max(x.x, x.y), max(x.z, x.w))), FINITE_LIMIT);
    return vec4(peak, state.yz * exp_f32(state.x - peak), state.w);
}

fn exponentials_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    let raised = raise_peak(state, x);
    return vec4(raised.x, raised.y + live_total(quad, exp_quad(x - raised.x)), 0.0, 0.0);
}

fn exponentials_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let peak = max(a.x, b.x);
    return vec4(peak, a.yz * exp_f32(a.x - peak) + b.yz * exp_f32(b.x - peak), a.w + b.w);
}

// The sum as the divisor of probabilities: NaN if the line holds an infinity, since it then has none.
fn normalizer(total: f32) -> f32 {
    return nan_if(total, !is_finite_number(total));
}

// Peaked: the exponentials as (peak, sum of those below it, count of those at it, a plain sum). Added to the peak's own 1,
// the rest would be rounded away where it is small, and it is then all that the logarithm has.

fn peaked_start() -> vec4<f32> {
    return exponentials_start();
}

fn under_peak(state: vec4<f32>, peak: f32) -> vec4<f32> {
    return select(state, vec4(peak, (state.y + state.z) * exp_f32(state.x - peak), 0.0, state.w), peak > state.x);
}

fn are_peaks(x: vec4<f32>, peaks: vec4<f32>) -> vec4<bool> {
    return bitcast<vec4<u32>>(x) == bitcast<vec4<u32>>(peaks);
}

fn peaked_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    let x = read_x(quad);
    let peak = raise_peak(state, x).x;
    let at_peak = are_peaks(x, vec4(peak));
    let below = live_total(quad, select(exp_quad(x - peak), vec4(0.0), at_peak));
    return under_peak(state, peak) + vec4(0.0, below, live_total(quad, vec4<f32>(at_peak)), 0.0);
}

fn peaked_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let peak = max(a.x, b.x);
    return vec4(peak, under_peak(a, peak).yzw + under_peak(b, peak).yzw);
}

// The sum of exponentials, less one.
fn peaked_excess(state: vec4<f32>) -> f32 {
    return state.y + opaque(state.z - 1.0);
}
