// Converts indices to row ids: the numbers of the rows that they name, or NO_INDEX for a bad one. Each invocation owns
// one entry, which is `params.depth` adjacent indices.

fn locate(entry: u32) {
    var walk = vec2(entry, 0u);
    for (var k = 0u; k < params.rank; k++) {
        walk = walk_axis(walk, params.bases[k]);
    }
    var row_id = walk.y;
    var is_bad = false;
    for (var k = 0u; k < params.depth; k++) {
        // (axis, size, stride)
        let steered = params.axes[k];
        let at = RESOLVE_index(index_from_I(load_indices(entry * params.depth + k)), steered.x, steered.y);
        row_id += at * steered.z;
        is_bad = is_bad || at == NO_INDEX;
    }
    store_row_ids(entry, select(row_id, NO_INDEX, is_bad));
}
