// A product with few rows (GEMV and its like), for GPUs, where the time goes to reading `right` once. A group owns ROWS
// rows of a few quads of columns. The lanes of a quad each sum a slice of k, and their sums are then added in order.

var<workgroup> slice_sums: array<array<T4, LANES>, ROWS>;

fn product_skinny(group: u32, lane: u32) {
    let quads = params.quads;
    let slices = LANES / quads;
    let tile = tile_at(group, ROWS, 4u * quads);
    // (quad, slice). Neighbouring lanes go the way that `right` lies in memory.
    let along_depth = params.right_along_depth == 1u;
    let own = select(vec2(lane % quads, lane / quads), vec2(lane / slices, lane % slices), along_depth);
    let columns = tile_columns(tile, own.x, quads);

    var sums: array<T4, ROWS>;
    for (var k = tile.first; k < tile.end; k += STEPS * slices) {
        for (var s = 0u; s < STEPS; s++) {
            let at = tile_step(tile, k + s * slices + own.y);
            let terms = right_terms(columns, at);
            for (var r = 0u; r < ROWS; r++) {
                sums[r] = add_scaled_T(sums[r], left_term(tile_row(tile, r), at), terms);
            }
        }
    }
    for (var r = 0u; r < ROWS; r++) {
        slice_sums[r][own.y * quads + own.x] = sums[r];
    }
    workgroupBarrier();

    let row = lane / quads;
    if row < ROWS {
        var total = T4();
        for (var at = lane % quads; at < LANES; at += quads) {
            total += slice_sums[row][at];
        }
        store_sums(tile, row, lane % quads, quads, total);
    }
}
