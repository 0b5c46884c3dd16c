// The bookkeeping of a key-value cache. A sequence's tokens lie in order, modulo the capacity, and padding is never
// stored. A sequence that would not fit, or cannot be rewound, is reported and stays as it was.

// How many of a sequence's first `tokens` new tokens are real.

fn all_real(sequence: u32, tokens: u32) -> u32 {
    return tokens;
}

fn counted_real(sequence: u32, tokens: u32) -> u32 {
    return select(u32(load_counts(sequence * params.token_count + max(tokens, 1u) - 1u)), 0u, tokens == 0u);
}

struct Growth {
    length: u32,
    added: u32,
    // The rows that the new queries read between them.
    needed: u32,
    fits: bool,
}

fn growth_of(sequence: u32) -> Growth {
    let length = bitcast<u32>(load_length(sequence));
    let added = REAL(sequence, params.token_count);
    let needed = min(length, params.window - 1u) + added;
    let fits = needed <= params.capacity && length <= 0x7fffffffu - added;
    return Growth(length, added, needed, fits);
}

// `at` is (batch, head, token, piece), and `to` counts pieces.
fn append_element(at: vec4<u32>, to: u32) {
    store_keys(to, load_new_keys(dot(at, params.key_strides)));
    store_values(to, load_new_values(dot(at, params.value_strides)));
}

fn append_quad(at: vec4<u32>, to: u32) {
    let first = vec4(at.xyz, 4u * at.w);
    store4_keys(4u * to, load4_new_keys(dot(first, params.key_strides)));
    store4_values(4u * to, load4_new_values(dot(first, params.value_strides)));
}

// Each invocation owns one piece of a new key, and of its value.
fn append_rows(thread: u32) {
    let piece = divide(thread, params.pieces);
    let token = divide(piece.x, params.tokens);
    let head = divide(token.x, params.heads);
    let sequence = head.x * params.is_ragged;
    let growth = growth_of(sequence);
    let before = REAL(sequence, token.y);
    if growth.fits && REAL(sequence, token.y + 1u) > before {
        let row = token.x * params.capacity + divide(growth.length + before, params.ring).y;
        MOVE(vec4(head, token.y, piece.y), row * params.pieces.x + piece.y);
    }
}

fn advance_length(sequence: u32) {
    let growth = growth_of(sequence);
    store_new_length(sequence, bitcast<i32>(growth.length + select(0u, growth.added, growth.fits)));
    if !growth.fits {
        report_index(index_from_u32(growth.needed), FAULT_FULL, params.capacity);
    }
}

// Both in one dispatch, where there are bindings enough.
fn append_and_advance(thread: u32) {
    append_rows(thread);
    if thread < params.sequences {
        advance_length(thread);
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
