// The piece of a row that one invocation of a scatter owns, where rows are not whole quads: one element.

alias Piece = T;

fn piece_start(number: u32) -> u32 {
    return number;
}

fn load_update(i: u32) -> Piece {
    return load_updates(i);
}

fn load_partial(i: u32) -> Piece {
    return load_partials(i);
}

fn store_partial(i: u32, piece: Piece) {
    store_partials(i, piece);
}

fn load_result(i: u32) -> Piece {
    return load_y(i);
}

fn store_result(i: u32, piece: Piece) {
    store_y(i, piece);
}

fn combine_pieces(a: Piece, b: Piece) -> Piece {
    return COMBINE_T(a, b);
}

fn scale_piece(piece: Piece, factor: f32) -> Piece {
    return piece * factor;
}
