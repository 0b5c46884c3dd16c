// A segmented reduction. It combines updates into the rows of y, in an order that the row ids alone decide. `keys`
// holds each list of row ids, sorted, and `order` the update that each came from. The first entry of each stretch of equal keys
// owns its row.
//
// So that no invocation walks a long stretch, aligned blocks that lie within one are combined beforehand: a block of
// level L is 2^BLOCK_BITS blocks of level L - 1, and one of level 0 is an update.

struct Cursor {
    outer: u32,
    // Where its list starts in `keys` and `order`.
    list: u32,
    // An entry, or the first entry of a block.
    at: u32,
    column: u32,
}

fn block_length(level: u32) -> u32 {
    return 1u << (BLOCK_BITS * level);
}

// Where `thread` starts, when there is one for each piece of each block of `level`.
fn start_cursor(thread: u32, level: u32) -> Cursor {
    let piece = divide(thread, params.pieces);
    var block = vec2(0u, piece.x);
    if params.outer > 1u {
        block = divide(piece.x, params.blocks);
    }
    return Cursor(block.x, list_start(block.x), block.y * block_length(level), piece_start(piece.y));
}

fn partial_position(cursor: Cursor, level: u32) -> u32 {
    let block = params.level_starts[level - 1u] + (cursor.at >> (BLOCK_BITS * level));
    return (cursor.outer * params.all_blocks + block) * params.inner + cursor.column;
}

// An entry's UPDATE is its own row of `updates`, or the one that `sources` names.

fn own_update(entry: u32, column: u32) -> Piece {
    return load_update(entry * params.inner + column);
}

fn weighted_source(entry: u32, column: u32) -> Piece {
    let row = load_sources(entry);
    var piece: Piece;
    if row != NO_INDEX {
        piece = scale_piece(own_update(row, column), load_weights(entry));
    }
    return piece;
}

fn load_block(cursor: Cursor, level: u32) -> Piece {
    if level == 0u {
        return UPDATE(cursor.outer * params.entries.x + load_order(cursor.list + cursor.at), cursor.column);
    }
    return load_partial(partial_position(cursor, level));
}

fn has_key(list: u32, at: u32, key: u32) -> bool {
    return at < params.entries.x && load_keys(list + at) == key;
}

fn fold_blocks(thread: u32) {
    let block = start_cursor(thread, params.level);
    let key = load_keys(block.list + block.at);
    if key >= params.rows || !has_key(block.list, block.at + block_length(params.level) - 1u, key) {
        return;
    }
    let below = params.level - 1u;
    var cursor = block;
    var total = load_block(cursor, below);
    for (var k = 1u; k < block_length(1u); k++) {
        cursor.at += block_length(below);
        total = combine_pieces(total, load_block(cursor, below));
    }
    store_partial(partial_position(block, params.level), total);
}

// The level of the longest block that starts at `at` and holds only `key`.
fn longest_block(list: u32, at: u32, key: u32) -> u32 {
    var level = 0u;
    while level < params.level {
        let longer = block_length(level + 1u);
        if (at & (longer - 1u)) != 0u || !has_key(list, at + longer - 1u, key) {
            break;
        }
        level++;
    }
    return level;
}

fn fold_rows(thread: u32) {
    var cursor = start_cursor(thread, 0u);
    let key = load_keys(cursor.list + cursor.at);
    // Before the first entry, the position wraps past the last.
    if key >= params.rows || has_key(cursor.list, cursor.at - 1u, key) {
        return;
    }
    var total = load_block(cursor, 0u);
    cursor.at++;
    while has_key(cursor.list, cursor.at, key) {
        let level = longest_block(cursor.list, cursor.at, key);
        total = combine_pieces(total, load_block(cursor, level));
        cursor.at += block_length(level);
    }
    let destination = (cursor.outer * params.rows + key) * params.inner + cursor.column;
    if params.reads_base == 1u {
        total = combine_pieces(load_result(destination), total);
    }
    store_result(destination, total);
}
