// Ops that keep a value at some positions and put zero at the others.

fn keep_f32(is_kept: u32, value: f32) -> f32 {
    return select(0.0, value, is_kept != 0u);
}

fn keep_u32(is_kept: u32, value: u32) -> u32 {
    return select(0u, value, is_kept != 0u);
}

fn keep_u64(is_kept: u32, value: vec2<u32>) -> vec2<u32> {
    return select(vec2(0u), value, is_kept != 0u);
}

// A divisor from its (size, multiplier), which is as much as one scalar operand holds.
fn unpack_divisor(pair: vec2<u32>) -> vec4<u32> {
    return vec4(pair, 32u - countLeadingZeros(pair.x - 1u), 0u);
}

// Whether an element of a batch of matrices is on one of the diagonals from `lowest` to `highest`.
fn is_in_band(position: u32, rows: vec2<u32>, columns: vec2<u32>, lowest: i32, highest: i32) -> u32 {
    let parts = divide(position, unpack_divisor(columns));
    let diagonal = i32(parts.y) - i32(divide(parts.x, unpack_divisor(rows)).y);
    return u32(lowest <= diagonal && diagonal <= highest);
}

// Each invocation owns one id, and gives the position of its one in the result.
fn find_hot(thread: u32) {
    let column = wrap_index(index_from_I(load_ids(thread)), params.axis, params.depth);
    store_hot(thread, select(thread * params.depth + column, NO_INDEX, column == NO_INDEX));
}

fn is_hot(position: u32, hot: u32) -> u32 {
    return u32(position == hot);
}
