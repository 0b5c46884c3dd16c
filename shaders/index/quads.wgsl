// The piece of a row that one invocation moves, where rows are whole quads: QUADS of them. singles.wgsl serves the
// rest.

alias Piece = array<T4, QUADS>;
const QUAD_STEP = 4u * PIECE_LANES;

// PIECE_LANES neighbouring pieces interleave their quads, so that their invocations' accesses coalesce.
fn piece_start(number: u32) -> u32 {
    return number / PIECE_LANES * QUAD_STEP * QUADS + number % PIECE_LANES * 4u;
}

fn load_update(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_updates(i + QUAD_STEP * q);
    }
    return piece;
}

fn load_partial(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_partials(i + QUAD_STEP * q);
    }
    return piece;
}

fn store_partial(i: u32, piece: Piece) {
    for (var q = 0u; q < QUADS; q++) {
        store4_partials(i + QUAD_STEP * q, piece[q]);
    }
}

fn load_result(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_y(i + QUAD_STEP * q);
    }
    return piece;
}

fn store_result(i: u32, piece: Piece) {
    for (var q = 0u; q < QUADS; q++) {
        store4_y(i + QUAD_STEP * q, piece[q]);
    }
}

fn combine_quads(a: T4, b: T4) -> T4 {
    return T4(COMBINE_T(a[0], b[0]), COMBINE_T(a[1], b[1]), COMBINE_T(a[2], b[2]), COMBINE_T(a[3], b[3]));
}

fn combine_pieces(a: Piece, b: Piece) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = combine_quads(a[q], b[q]);
    }
    return piece;
}

fn scale_piece(piece: Piece, factor: f32) -> Piece {
    var scaled: Piece;
    for (var q = 0u; q < QUADS; q++) {
        scaled[q] = piece[q] * factor;
    }
    return scaled;
}
