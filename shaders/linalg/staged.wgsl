// A tiled product through workgroup (shared) memory, for GPUs. 16 x 16 lanes own a square tile, each 4 * QUADS rows and
// columns of it. An iteration stages STEPS steps of both factors, one quad of each per lane. The next iteration's loads
// are in flight while this one multiplies. Where there is room for two STAGES (double buffering), one barrier an
// iteration is enough.

// The quads along a side of the tile. Quad q is rows or columns q, q + SIDE, q + 2 * SIDE and q + 3 * SIDE.
const SIDE = 16u * QUADS;

var<workgroup> left_stage: array<T4, STAGES * LANES>;
var<workgroup> right_stage: array<T4, STAGES * LANES>;

// The (quad, step) that a lane fetches. Neighbouring lanes go the way that the factor lies in memory.
fn fetched_by(lane: u32, lies_along_depth: u32) -> vec2<u32> {
    return select(vec2(lane % SIDE, lane / SIDE), vec2(lane / STEPS, lane % STEPS), lies_along_depth == 1u);
}

// An XOR swizzle spreads the steps of one quad over the memory banks, where there is no room for padding.
fn staged_at(quad: u32, s: u32) -> u32 {
    return s * SIDE + (quad ^ (s & 7u));
}

fn left_terms(rows: vec4<u32>, at: Term) -> T4 {
    return T4(left_term(rows.x, at), left_term(rows.y, at), left_term(rows.z, at), left_term(rows.w, at));
}

fn product_staged(group: u32, lane: u32) {
    let tile = tile_at(group, 4u * SIDE, 4u * SIDE);
    let a = fetched_by(lane, params.left_along_depth);
    let b = fetched_by(lane, params.right_along_depth);
    let rows = vec4(
        tile_row(tile, a.x),
        tile_row(tile, a.x + SIDE),
        tile_row(tile, a.x + 2u * SIDE),
        tile_row(tile, a.x + 3u * SIDE),
    );
    let columns = tile_columns(tile, b.x, SIDE);
    let own = vec2(lane / 16u, lane % 16u);

    var sums: array<array<array<T4, QUADS>, FOUR>, QUADS>;
    var next_left = left_terms(rows, tile_step(tile, tile.first + a.y));
    var next_right = right_terms(columns, tile_step(tile, tile.first + b.y));
    var stage = 0u;
    for (var k = tile.first; k < tile.end; k += STEPS) {
        left_stage[stage + staged_at(a.x, a.y)] = next_left;
        right_stage[stage + staged_at(b.x, b.y)] = next_right;
        workgroupBarrier();
        next_left = left_terms(rows, tile_step(tile, k + STEPS + a.y));
        next_right = right_terms(columns, tile_step(tile, k + STEPS + b.y));
        for (var s = 0u; s < STEPS; s++) {
            var terms: array<T4, QUADS>;
            for (var q = 0u; q < QUADS; q++) {
                terms[q] = right_stage[stage + staged_at(own.y, s) + 16u * q];
            }
            for (var p = 0u; p < QUADS; p++) {
                let scales = left_stage[stage + staged_at(own.x, s) + 16u * p];
                for (var r = 0u; r < FOUR; r++) {
                    for (var q = 0u; q < QUADS; q++) {
                        sums[p][r][q] = add_scaled_T(sums[p][r][q], scales[r], terms[q]);
                    }
                }
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage = (stage + LANES) % (STAGES * LANES);
    }

    // Written out, 64 stores take FXC half a minute. So this loop is real, with a bound that hides its length, and
    // picks its 4 x 4 sums by `select`, because a variable index would move them all to memory.
    for (var picked = 0u; picked < QUADS * QUADS + params.zero; picked++) {
        let corner = own + 16u * vec2(picked / QUADS, picked % QUADS);
        for (var r = 0u; r < FOUR; r++) {
            var row = T4();
            for (var p = 0u; p < QUADS; p++) {
                for (var q = 0u; q < QUADS; q++) {
                    row = select(row, sums[p][r][q], picked == p * QUADS + q);
                }
            }
            store_sums(tile, corner.x + r * SIDE, corner.y, SIDE, row);
        }
    }
}
