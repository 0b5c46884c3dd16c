// A tiled product through workgroup (shared) memory, for GPUs. WIDTH x WIDTH lanes own a square tile, each 4 * QUADS rows
// and columns of it. The next iteration's loads are in flight while this one multiplies. Where there is room for two
// STAGES (double buffering), one barrier an iteration is enough.
//
// A stage holds each factor in blocks of four rows or columns by four steps, as four quads that run the way they were
// loaded. So no lane writes part of a quad, and a block that runs along k is transposed for free, by naming registers.

// A quad of padding spreads a block's quads over the memory banks. With an array for each axis, the bounds checks of the
// constant indices fold away.
alias Stage = array<array<T4, SIDE + 1u>, STEPS>;

var<workgroup> left_stages: array<Stage, STAGES>;
var<workgroup> right_stages: array<Stage, STAGES>;

fn staged_at(at: vec2<u32>, vector: u32, is_along_depth: bool) -> vec2<u32> {
    return vec2(at.y + select(0u, at.x % 4u, is_along_depth), select(at.x / 4u, at.x, vector == 0u));
}

fn product_staged(group: u32, lane: u32) {
    let tile = tile_at(group, 4u * SIDE, 4u * SIDE);
    let own = vec2(lane / WIDTH, lane % WIDTH);
    var fetcher = new_fetcher(tile, lane);
    var sums: array<array<Microtile, QUADS>, QUADS>;
    var next_left = fetch_left(tile, &fetcher, tile.first);
    var next_right = fetch_right(tile, &fetcher, tile.first);
    var stage = 0u;
    for (var k = tile.first; k < tile.end; k += STEPS) {
        for (var f = 0u; f < FETCHES; f++) {
            let to_left = staged_at(fetcher.left_at[f], LEFT_VECTOR, LEFT_ALONG_DEPTH);
            let to_right = staged_at(fetcher.right_at[f], RIGHT_VECTOR, RIGHT_ALONG_DEPTH);
            left_stages[stage][to_left.x][to_left.y] = live_values(next_left[f]);
            right_stages[stage][to_right.x][to_right.y] = live_values(next_right[f]);
        }
        workgroupBarrier();
        next_left = fetch_left(tile, &fetcher, k + STEPS);
        next_right = fetch_right(tile, &fetcher, k + STEPS);
        for (var depth = 0u; depth < DEPTH_BLOCKS; depth++) {
            var terms: array<Microtile, QUADS>;
            for (var q = 0u; q < QUADS; q++) {
                for (var i = 0u; i < FOUR; i++) {
                    terms[q][i] = right_stages[stage][4u * depth + i][own.y + WIDTH * q];
                }
                terms[q] = by_steps(terms[q], RIGHT_ALONG_DEPTH);
            }
            // Each quad of `left` is used up before the next is read, which saves registers.
            for (var p = 0u; p < QUADS; p++) {
                for (var i = 0u; i < FOUR; i++) {
                    let scales = left_stages[stage][4u * depth + i][own.x + WIDTH * p];
                    for (var j = 0u; j < FOUR; j++) {
                        const r = select(j, i, LEFT_ALONG_DEPTH);
                        for (var q = 0u; q < QUADS; q++) {
                            sums[p][q][r] = add_scaled_T(sums[p][q][r], scales[j], terms[q][i + j - r]);
                        }
                    }
                }
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage = STAGES - 1u - stage;
    }

    // Written out, 64 stores take FXC half a minute. So this loop is real, with a bound that hides its length, and
    // picks its 4 x 4 sums by `select`, because a variable index would move them all to memory.
    for (var picked = 0u; picked < QUADS * QUADS + params.zero; picked++) {
        let corner = own + WIDTH * vec2(picked / QUADS, picked % QUADS);
        let rows = quad_rows(corner.x * select(4u, 1u, LEFT_VECTOR == 0u));
        for (var r = 0u; r < FOUR; r++) {
            var row = T4();
            for (var p = 0u; p < QUADS; p++) {
                for (var q = 0u; q < QUADS; q++) {
                    row = select(row, sums[p][q][r], picked == p * QUADS + q);
                }
            }
            store_sums(tile, rows[r], corner.y, SIDE, row);
        }
    }
}
