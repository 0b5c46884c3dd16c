// y[outer, entry, column] = x[outer, row_ids[entry], column], or zero where there is no row id.

fn gather_source(i: u32) -> u32 {
    let column = divide(i, params.inner);
    let row = picked_row(column.x);
    return select(row * params.inner.x + column.y, NO_INDEX, row == NO_INDEX);
}

fn gather_one(i: u32) -> T {
    let source = gather_source(min(i, params.last));
    if source == NO_INDEX {
        return T();
    }
    return load_x(source);
}

// Each invocation owns four adjacent elements of y, which may come from several rows.
fn gather_elements(thread: u32) {
    let first = thread * 4u;
    store4_y(first, T4(gather_one(first), gather_one(first + 1u), gather_one(first + 2u), gather_one(first + 3u)));
}

// Each invocation owns one piece of quads.wgsl, which knows x as `updates`.
fn gather_pieces(thread: u32) {
    let source = gather_source(piece_start(thread));
    var piece: Piece;
    if source != NO_INDEX {
        piece = load_update(source);
    }
    store_result(piece_start(thread), piece);
}
