// Scatters in which the last write to a row wins. Entries first claim their rows, and those that lose give up their
// row ids, so that each row of y has one writer.

// `owners` starts as zeros, and ends as one more than the last entry that names each row.
fn claim_rows(entry: u32) {
    let row = picked_row(entry);
    if row != NO_INDEX {
        atomic_max_owners(row, entry + 1u);
    }
}

fn keep_owners(entry: u32) {
    let row = picked_row(entry);
    let is_owner = row != NO_INDEX && load_owners(row) == entry + 1u;
    store_kept(entry, select(NO_INDEX, load_row_ids(entry), is_owner));
}

fn same_position(index: u32) -> u32 {
    return index;
}

fn position_in_parts(index: u32) -> u32 {
    let part = find_part(index);
    return part.first + part.within;
}

// Each invocation moves one piece of one update.
fn put_rows(thread: u32) {
    let piece = divide(thread, params.pieces);
    let row = picked_row(params.first + piece.x);
    if row != NO_INDEX {
        store_result(piece_start(row * params.pieces.x + piece.y), load_update(UPDATE(piece_start(thread))));
    }
}

// Zeroes the rows that have no owner. These are few as a rule, so few invocations share each row.
fn clear_gaps(thread: u32) {
    let row = divide(thread, params.sharers);
    if load_owners(row.x) == 0u {
        for (var piece = row.y; piece < params.pieces; piece += params.sharers.x) {
            store_result(piece_start(row.x * params.pieces + piece), Piece());
        }
    }
}
