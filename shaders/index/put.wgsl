// Scatters in which the last write to a row wins. Entries first claim their rows, and those that lose give up their
// places, so that each row of y has one writer.

// `owners` starts as zeros, and ends as one more than the last entry that names each row.
fn claim_rows(entry: u32) {
    let place = load_places(entry);
    if place != NO_INDEX {
        atomic_max_owners(place, entry + 1u);
    }
}

fn keep_owners(entry: u32) {
    let place = load_places(entry);
    let is_owner = place != NO_INDEX && load_owners(place) == entry + 1u;
    store_kept(entry, select(NO_INDEX, place, is_owner));
}

// Each invocation moves one piece of one update.
fn put_rows(thread: u32) {
    let piece = divide(thread, params.pieces);
    let place = load_places(params.first + piece.x);
    if place != NO_INDEX {
        store_result((place * params.pieces.x + piece.y) * PIECE_WIDTH, load_update(thread * PIECE_WIDTH));
    }
}

// Zeroes the rows that have no owner. These are few as a rule, so few invocations share each row.
fn clear_gaps(thread: u32) {
    let share = divide(thread, params.sharers);
    if load_owners(share.x) == 0u {
        for (var piece = share.y; piece < params.pieces; piece += params.sharers.x) {
            store_result((share.x * params.pieces + piece) * PIECE_WIDTH, Piece());
        }
    }
}
