// The piece of a row that one invocation moves, where rows are whole quads: QUADS of them. singles.wgsl serves the
// rest.

alias Piece = array<T4, QUADS>;
const PIECE_WIDTH = 4u * QUADS;

fn load_update(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_updates(i + 4u * q);
    }
    return piece;
}

fn load_partial(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_partials(i + 4u * q);
    }
    return piece;
}

fn store_partial(i: u32, piece: Piece) {
    for (var q = 0u; q < QUADS; q++) {
        store4_partials(i + 4u * q, piece[q]);
    }
}

fn load_result(i: u32) -> Piece {
    var piece: Piece;
    for (var q = 0u; q < QUADS; q++) {
        piece[q] = load4_y(i + 4u * q);
    }
    return piece;
}

fn store_result(i: u32, piece: Piece) {
    for (var q = 0u; q < QUADS; q++) {
        store4_y(i + 4u * q, piece[q]);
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
