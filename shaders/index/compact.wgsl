// Stream compaction: lists the true elements of a mask, given their running count.

fn count_before(i: u32) -> u32 {
    if i == 0u {
        return 0u;
    }
    return load_counts(i - 1u);
}

// Invocation `i` owns the entry that element `i` fills, and entry `i` if that is padding.
fn compact(i: u32) {
    let total = count_before(params.length);
    if i == 0u && total > params.size {
        report_overflow(total, params.size);
    }
    if i >= total && i < params.size {
        store_row_ids(i, NO_INDEX);
    }
    if i < params.length {
        let before = count_before(i);
        if load_counts(i) > before && before < params.size {
            store_row_ids(before, i);
        }
    }
}

// Each invocation owns the coordinates of one entry. Those of padding are zeros.
fn unravel(entry: u32) {
    let row_id = load_row_ids(entry);
    var rest = select(row_id, 0u, row_id == NO_INDEX);
    for (var axis = params.rank; axis > 0u; axis--) {
        let parts = divide(rest, params.sizes[axis - 1u]);
        store_coordinates(entry * params.rank + axis - 1u, parts.y);
        rest = parts.x;
    }
}
