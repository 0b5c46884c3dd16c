// The bookkeeping of a key-value cache. A sequence's tokens lie in order, modulo the capacity, and padding is never
// stored. A sequence that would not fit, or cannot be rewound, is reported and stays as it was.

// How many of a sequence's first `tokens` new tokens are real.

fn all_real(sequence: u32, tokens: u32) -> u32 {
    return tokens;
}

fn counted_real(sequence: u32, tokens: u32) -> u32 {
    return select(u32(load_counts(sequence * params.tokens.x + max(tokens, 1u) - 1u)), 0u, tokens == 0u);
}

// Each invocation owns one new token of one head.
fn reserve_rows(entry: u32) {
    let token = divide(entry, params.tokens);
    let head = divide(token.x, params.heads);
    let sequence = head.x * params.is_ragged;
    let length = bitcast<u32>(load_length(sequence));
    let added = REAL(sequence, params.tokens.x);
    let needed = min(length, params.window - 1u) + added;
    let fits = needed <= params.capacity && length <= 0x7fffffffu - added;
    let before = REAL(sequence, token.y);
    let is_stored = fits && REAL(sequence, token.y + 1u) > before;
    let row = token.x * params.capacity + divide(length + before, params.ring).y;
    store_row_ids(entry, select(NO_INDEX, row, is_stored));
    if entry == sequence * params.heads.x * params.tokens.x {
        store_new_length(sequence, bitcast<i32>(length + select(0u, added, fits)));
        if !fits {
            report_index(index_from_u32(needed), FAULT_FULL, params.capacity);
        }
    }
}

// Each invocation owns one sequence, whose `peak` is the greatest length that it has had.
fn rewind(sequence: u32) {
    let length = load_length(sequence);
    let position = load_positions(sequence);
    let peak = bitcast<u32>(load_peak(sequence));
    let oldest = peak - min(peak, params.capacity);
    let end = bitcast<u32>(position);
    let start = end - min(end, params.window - 1u);
    var rewound = length;
    if position < 0 || position > length {
        report_index(index_from_i32(position), FAULT_UNREACHED, bitcast<u32>(length));
    } else if start < min(oldest, end) {
        report_index(index_from_i32(position), FAULT_OVERWRITTEN, oldest);
    } else {
        rewound = position;
    }
    store_new_length(sequence, rewound);
}
