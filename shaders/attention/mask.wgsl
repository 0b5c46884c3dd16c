// The gradient of a float mask, in the frame of flash.wgsl: that of the scores, summed over whatever shares the mask.
//
// Where each query has a row of the mask, a unit owns one tile of a block of queries, and streams the heads that share
// it, or a part of them. Where all queries share a row (BY_KEYS), it owns a block of one head's keys, and streams the
// queries. So no score is stored that the mask has no element for.

// Heads are numbered so that those which share a matrix of the mask are adjacent.
fn unit_of_head(number: u32, first_row: u32, others: vec2<u32>) -> Unit {
    var walk = vec2(number, 0u);
    for (var axis = 0u; axis < params.head_rank; axis++) {
        walk = walk_axis(walk, params.head_axes[axis]);
    }
    let head = divide(walk.y, params.heads);
    let both = vec2(head.y, divide(head.y, params.sharing).x);
    let roles = select(both, both.yx, BY_KEYS);
    return Unit(head.x, roles.x, roles.y, first_row, 0u, 0u, others.x, others.y);
}

// The other side's rows that a block streams in this round, less those hidden from all of it.
fn streamed_rows(first_row: u32, tile: u32) -> vec2<u32> {
    let seen = vec2(seen_by(0u, first_row).x, seen_by(0u, min(first_row + BLOCK, params.rows) - 1u).y);
    let first = min(select(tile * TILE, seen.x + params.first_step * TILE, BY_KEYS), seen.y);
    let end = first + min(select(1u, params.steps, BY_KEYS) * TILE, seen.y - first);
    return vec2(first, select(first, end, end > seen.x));
}

fn add_to_result(at: u32, value: f32) {
    var earlier = 0.0;
    if params.first_step > 0u {
        earlier = load_y(at);
    }
    store_y(at, earlier + value);
}

// The loop over the tile is real, as in `store_sums`.
fn store_tile(matrix: u32, first_row: u32, tile: u32, lane: u32, sums: Scores) {
    let end = min((tile + 1u) * TILE, params.others);
    for (var other = tile * TILE + lane % ACROSS; other < end; other += ACROSS) {
        for (var r = 0u; r < ROWS; r++) {
            var sum = 0.0;
            for (var j = 0u; j < SPAN; j++) {
                sum = select(sum, sums[r][j], other % TILE / ACROSS == j);
            }
            let row = first_row + lane_row(lane, r);
            if row < params.rows {
                add_to_result((matrix * params.rows + row) * params.others + other, sum);
            }
        }
    }
}

fn store_row_totals(matrix: u32, first_row: u32, tile: u32, lane: u32, sums: Scores) {
    var totals: PerRow;
    for (var r = 0u; r < ROWS; r++) {
        for (var j = 0u; j < SPAN; j++) {
            totals[r] += sums[r][j];
        }
    }
    totals = POOL(lane, totals, false);
    for (var r = 0u; r < ROWS; r++) {
        let row = first_row + lane_row(lane, r);
        if row < params.rows && lane % ACROSS == 0u {
            add_to_result(matrix * params.rows + row, totals[r]);
        }
    }
}

fn mask_backward(index: u32, lane: u32) {
    let tile = divide(index, params.tiles);
    let block = divide(tile.x, params.blocks);
    let part = divide(block.x, params.parts);
    let first_row = block.y * BLOCK;
    let others = streamed_rows(first_row, tile.y);
    let first_head = part.y * params.part_heads + select(params.first_step, 0u, BY_KEYS);
    let end_head = min(first_head + params.steps, min((part.y + 1u) * params.part_heads, params.sharers));
    var sums: Scores;
    for (var head = first_head; head < end_head; head++) {
        let unit = unit_of_head(part.x * params.sharers + head, first_row, others);
        let mask_first = mask_of_head(query_head(unit));
        for (var first = unit.first; first < unit.end; first += TILE) {
            var weights = tile_scores(unit, lane, first, mask_first);
            var slopes = SHAPE_products(unit, lane, first, true);
            through_softmax(unit, lane, first, &weights, &slopes);
            for (var r = 0u; r < ROWS; r++) {
                for (var j = 0u; j < SPAN; j++) {
                    sums[r][j] += slopes[r][j];
                }
            }
        }
    }
    STORE(block.x, first_row, tile.y, lane, sums);
}
