// Top-k by block minima. Cut a row into blocks: its k least keys lie within the k blocks whose minima are least. Those
// are selected in the same way, and only their keys are sorted.

// Past the end of a row. It follows every real key in a stable sort.
const NO_KEY = 0xffffffffu;

// Each invocation owns one block.
fn block_minima(thread: u32) {
    let row_block = divide(thread, params.per_row);
    let first = row_block.y * params.block;
    var least = NO_KEY;
    for (var at = first; at < min(first + params.block, params.length); at++) {
        least = min(least, load_keys(row_block.x * params.length + at));
    }
    store_minima(thread, least);
}

// Each invocation owns one chosen block. The blocks keep the order that they have in the row, so ties keep theirs.
fn gather_blocks(thread: u32) {
    let row_choice = divide(thread, params.per_row);
    let chosen = row_choice.x * params.chosen_stride;
    let block = load_chosen(chosen + row_choice.y);
    var to = thread - row_choice.y;
    for (var other = 0u; other < params.per_row.x; other++) {
        to += u32(load_chosen(chosen + other) < block);
    }
    for (var within = 0u; within < params.block; within++) {
        let at = block * params.block + within;
        let key = load_keys(row_choice.x * params.length + min(at, params.length - 1u));
        store_candidates(to * params.block + within, select(NO_KEY, key, at < params.length));
        store_positions(to * params.block + within, at);
    }
}
