// The piece of a row that one invocation of a scatter owns, where rows are whole quads. singles.wgsl serves the rest.

alias Piece = T4;
const PIECE_WIDTH = 4u;

fn load_update(i: u32) -> Piece {
    return load4_updates(i);
}

fn load_partial(i: u32) -> Piece {
    return load4_partials(i);
}

fn store_partial(i: u32, piece: Piece) {
    store4_partials(i, piece);
}

fn load_result(i: u32) -> Piece {
    return load4_y(i);
}

fn store_result(i: u32, piece: Piece) {
    store4_y(i, piece);
}

fn combine_pieces(a: Piece, b: Piece) -> Piece {
    return Piece(COMBINE_T(a[0], b[0]), COMBINE_T(a[1], b[1]), COMBINE_T(a[2], b[2]), COMBINE_T(a[3], b[3]));
}
