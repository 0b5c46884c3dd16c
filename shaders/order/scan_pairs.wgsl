// The folds of scan.wgsl whose state is an element and one more word. Each operand of states has its words beside it,
// in one of `extras`.

struct State {
    value: T,
    extra: u32,
}

fn either_state(a: State, b: State, takes_b: bool) -> State {
    return State(select(a.value, b.value, takes_b), select(a.extra, b.extra, takes_b));
}

fn read_state(at: u32, k: u32) -> State {
    return State(load_x(at), load_extras(at));
}

fn write_state(at: u32, state: State) {
    store_y(at, state.value);
    store_y_extras(at, state.extra);
}

fn read_total(i: u32) -> State {
    return State(load_totals(i), load_total_extras(i));
}

fn write_total(i: u32, state: State) {
    store_totals(i, state.value);
    store_total_extras(i, state.extra);
}

fn float_pair(value: f32, extra: f32) -> State {
    return State(value, bitcast<u32>(extra));
}

// Extremes: (the best element, its position), which is NO_INDEX before the first. NaN is best, and the later of equals.

fn extreme_start() -> State {
    return State(T(), NO_INDEX);
}

fn is_better(a: T, b: T) -> bool {
    let is_only_nan = ne_T(a, a) & eq_T(b, b);
    return (is_only_nan | select(lt_T(b, a), lt_T(a, b), params.is_least == 1u)) == 1u;
}

fn extreme_merge(a: State, b: State) -> State {
    let wins = is_better(b.value, a.value) | (!is_better(a.value, b.value) & (b.extra > a.extra));
    return either_state(a, b, (a.extra == NO_INDEX) | ((b.extra != NO_INDEX) & wins));
}

fn read_candidate(at: u32, k: u32) -> State {
    return State(load_x(at), k);
}

// Products of floats: (an integer significand, its power of two). The product of a run may be out of range where no
// running product is, as after a zero.

const MOST_EXPONENT = 0x20000000;

fn scaled(x: f32, exponent: i32) -> State {
    let significand = select(x, with_sign_of(f32(float_significand(x)), x), is_finite_number(x));
    return State(significand, bitcast<u32>(clamp(exponent + float_exponent(x), -MOST_EXPONENT, MOST_EXPONENT)));
}

fn product_start() -> State {
    return State(1.0, 0u);
}

fn product_merge(a: State, b: State) -> State {
    return scaled(a.value * b.value, bitcast<i32>(a.extra + b.extra));
}

fn read_factor(at: u32, k: u32) -> State {
    return scaled(load_x(at), 0);
}

fn write_product(at: u32, state: State) {
    let size = compose_float(vec2(float_significand(state.value), 0u), bitcast<i32>(state.extra) + float_exponent(state.value));
    store_y(at, select(state.value, with_sign_of(size, state.value), is_finite_number(state.value)));
}

// Exponentials, as in an online softmax: (peak, weighted sum of exp(x - peak)). A chain of logaddexp would round at
// the size of the result in every step.

fn exponential_start() -> State {
    return float_pair(minus_infinity(), 0.0);
}

fn exponential_merge(a: State, b: State) -> State {
    let is_rising = lt_f32(a.value, b.value) == 1u;
    let high = either_state(a, b, is_rising);
    let low = either_state(b, a, is_rising);
    let total = bitcast<f32>(high.extra) + bitcast<f32>(low.extra) * decay_to(low.value, high.value);
    return float_pair(high.value, total);
}

// exp(x - level), which is exactly 1 at the level, even an infinite one.
fn decay_to(x: f32, level: f32) -> f32 {
    return select(exp_f32(x - level), 1.0, eq_f32(x, level) == 1u);
}

fn read_exponent(at: u32, k: u32) -> State {
    return float_pair(load_x(at), 1.0);
}

fn write_logarithm(at: u32, state: State) {
    store_y(at, state.value + log_f32(bitcast<f32>(state.extra)));
}

fn write_decayed(at: u32, state: State) {
    store_y(at, bitcast<f32>(state.extra) * decay_to(state.value, load_levels(at)));
}

// Linear recurrences: (b, a) of the map from h to a * h + b. These compose, though not in any order.

// A zero cuts the chain, whatever is beyond it.
fn cut_product(a: f32, b: f32) -> f32 {
    return select(a * b, 0.0, min(magnitude_bits(a), magnitude_bits(b)) == 0u);
}

fn affine_start() -> State {
    return float_pair(0.0, 1.0);
}

fn affine_merge(a: State, b: State) -> State {
    let factor = bitcast<f32>(b.extra);
    return float_pair(cut_product(factor, a.value) + b.value, cut_product(factor, bitcast<f32>(a.extra)));
}

// A factor links its element with the one before it in memory, whichever way the scan goes.
fn read_link(at: u32, k: u32) -> State {
    return State(load_x(at), load_extras(at + select(0u, params.is_reversed * params.inner.x, k > 0u)));
}

fn write_value(at: u32, state: State) {
    store_y(at, state.value);
}
