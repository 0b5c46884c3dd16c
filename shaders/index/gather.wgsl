// y[outer, entry, column] = x[outer, places[entry], column], or zero where there is no place. Each invocation owns
// four adjacent elements of y, which are one vector of x too when rows are whole quads.

fn gather_source(i: u32) -> u32 {
    let column = divide(i, params.inner);
    var entry = vec2(0u, column.x);
    if params.outer > 1u {
        entry = divide(column.x, params.entries);
    }
    let place = load_places(entry.y);
    return select(NO_INDEX, (entry.x * params.rows + place) * params.inner.x + column.y, place < params.rows);
}

fn gather_one(i: u32) -> T {
    let source = gather_source(min(i, params.last));
    if source == NO_INDEX {
        return T();
    }
    return load_x(source);
}

fn gather_rows(thread: u32) {
    let first = thread * 4u;
    var quad = T4();
    if (params.inner.x & 3u) == 0u {
        let source = gather_source(first);
        if source != NO_INDEX {
            quad = load4_x(source);
        }
    } else {
        quad = T4(gather_one(first), gather_one(first + 1u), gather_one(first + 2u), gather_one(first + 3u));
    }
    store4_y(first, quad);
}
