// The gradients of pooled rows that are no pooling themselves. Each entry links a row of `a` with a row of `b`, and
// counts for nothing if either id is NO_INDEX.

// Where the two rows start. `is_linked` tells whether they exist.
fn row_starts(entry: u32) -> vec2<u32> {
    return vec2(load_a_ids(entry), load_b_ids(entry)) * params.width;
}

fn is_linked(entry: u32) -> bool {
    return max(load_a_ids(entry), load_b_ids(entry)) != NO_INDEX;
}

// Each invocation owns one entry, and adds this pass's columns to the product of its rows.
fn dot_rows(entry: u32) {
    let starts = row_starts(entry);
    let end = select(0u, params.end_column, is_linked(entry));
    var sum = 0.0;
    for (var column = params.first_column; column < end; column++) {
        sum += load_a(starts.x + column) * load_b(starts.y + column);
    }
    if params.first_column > 0u {
        sum += load_y(entry);
    }
    store_y(entry, sum);
}

// `a` holds the maxima of rows of `b`. `winners` starts as NO_INDEX, and ends as the first entry that has each maximum.
// The invocations that share an entry interleave their columns.
fn find_winners(thread: u32) {
    let entry = divide(thread, params.sharers);
    let starts = row_starts(entry.x);
    let end = select(0u, params.width, is_linked(entry.x));
    for (var column = entry.y; column < end; column += params.sharers.x) {
        let x = load_b(starts.y + column);
        if (eq_f32(x, load_a(starts.x + column)) | is_nan_f32(x)) == 1u {
            atomic_min_winners(starts.x + column, entry.x);
        }
    }
}

// From each winning entry to the position of its element in `b`.
fn locate_winners(at: u32) {
    let entry = load_winners(at);
    var position = NO_INDEX;
    if entry != NO_INDEX {
        position = load_b_ids(entry) * params.columns.x + divide(at, params.columns).y;
    }
    store_y(at, position);
}
