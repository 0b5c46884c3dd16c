// The folds of scan.wgsl whose state is one element: sums, and products of integers.

alias State = T;

fn either_state(a: State, b: State, takes_b: bool) -> State {
    return select(a, b, takes_b);
}

fn read_state(at: u32, k: u32) -> State {
    return load_x(at);
}

fn write_state(at: u32, state: State) {
    store_y(at, state);
}

fn read_total(i: u32) -> State {
    return load_totals(i);
}

fn write_total(i: u32, state: State) {
    store_totals(i, state);
}

fn sum_start() -> State {
    return T();
}

fn sum_merge(a: State, b: State) -> State {
    return add_T(a, b);
}

// One, in any integer class.
fn wrapping_start() -> State {
    return neg_T(bitwise_not_T(T()));
}

fn wrapping_merge(a: State, b: State) -> State {
    return mul_T(a, b);
}
