// A product by register tiling alone, with no barrier. A lane owns ROWS rows of 4 * QUADS columns. All lanes of a group
// have the same rows, so a load of `left` has one address, which a software adapter does once instead of lane by lane.

fn product_in_registers(group: u32, lane: u32) {
    let tile = tile_at(group, ROWS, 4u * QUADS * LANES);
    var rows: array<u32, ROWS>;
    var columns: array<Columns, QUADS>;
    for (var r = 0u; r < ROWS; r++) {
        rows[r] = tile_row(tile, r);
    }
    for (var q = 0u; q < QUADS; q++) {
        columns[q] = tile_columns(tile, 4u * q * LANES + lane, LANES);
    }

    var sums: array<array<T4, QUADS>, ROWS>;
    for (var k = tile.first; k < tile.end; k += STEPS) {
        var steps: array<Term, STEPS>;
        var terms: array<array<T4, QUADS>, STEPS>;
        for (var s = 0u; s < STEPS; s++) {
            steps[s] = tile_step(tile, k + s);
            for (var q = 0u; q < QUADS; q++) {
                terms[s][q] = right_terms(columns[q], steps[s]);
            }
        }
        // Row by row, so that a sum which does not fit the CPU's registers is fetched once for all the steps.
        for (var r = 0u; r < ROWS; r++) {
            for (var s = 0u; s < STEPS; s++) {
                let scale = left_term(rows[r], steps[s]);
                for (var q = 0u; q < QUADS; q++) {
                    sums[r][q] = add_scaled_T(sums[r][q], scale, terms[s][q]);
                }
            }
        }
    }

    // A store is slow to compile, so this loop is real. It picks its row by `select`, because a variable index would
    // move the sums to memory.
    for (var row = 0u; row < min(ROWS, params.rows - tile.row); row++) {
        for (var q = 0u; q < QUADS; q++) {
            var picked = T4();
            for (var r = 0u; r < ROWS; r++) {
                picked = select(picked, sums[r][q], row == r);
            }
            store_sums(tile, row, 4u * q * LANES + lane, LANES, picked);
        }
    }
}
