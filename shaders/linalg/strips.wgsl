// A product whose factors both lie along k, as activations and a linear layer's weight do. With few rows (GEMV and its
// like) the time goes to reading `right` once, so it is loaded 16 bytes at a time and decoded in registers. A strip is
// the STRIP_QUADS quads of a column that one such load, or two, gives. A third file declares:
//
//   Strip, strip_at(address)   the strip that stands for the elements from `address` on
//   strip_quad(strip, q)       its quad number q
//   quad_step(k, q)            where along k that quad lies, in the strip that stands for the steps from k on
//
// A team of MEMBERS lanes owns ROWS rows of 4 * QUADS columns, which share each load of `left`. On a GPU, the members
// take adjacent strips, so their loads coalesce. On a software adapter a team is one lane, so all lanes load `left` from
// one address, which is done once instead of lane by lane.

const TEAMS = LANES / MEMBERS;

alias StripSums = array<array<T4, QUADS>, ROWS>;

var<workgroup> member_sums: array<T4, ROWS * QUADS * LANES>;

fn product_by_strips(group: u32, lane: u32) {
    let tile = tile_at(group, ROWS, 4u * QUADS * TEAMS);
    var columns: array<Columns, QUADS>;
    for (var c = 0u; c < QUADS; c++) {
        columns[c] = tile_columns(tile, 4u * c * TEAMS + lane / MEMBERS, TEAMS);
    }

    var sums: StripSums;
    let first = tile.first + select(lane % MEMBERS * 4u * STRIP_QUADS, 0u, MEMBERS == 1u);
    for (var k = first; k < tile.end; k += MEMBERS * 4u * STRIP_QUADS) {
        var strips: array<array<Strip, FOUR>, QUADS>;
        for (var c = 0u; c < QUADS; c++) {
            for (var i = 0u; i < FOUR; i++) {
                strips[c][i] = strip_at(columns[c][i] + k);
            }
        }
        for (var q = 0u; q < STRIP_QUADS; q++) {
            var terms: array<mat4x4<f32>, QUADS>;
            for (var c = 0u; c < QUADS; c++) {
                for (var i = 0u; i < FOUR; i++) {
                    terms[c][i] = strip_quad(strips[c][i], q);
                }
            }
            for (var r = 0u; r < ROWS; r++) {
                let scales = load4_left(tile_row(tile, r) + quad_step(k, q));
                for (var c = 0u; c < QUADS; c++) {
                    sums[r][c] = add_dots(sums[r][c], scales, terms[c]);
                }
            }
        }
    }
    FINISH(tile, lane, sums);
}

// Adds the dot product of `scales` with each column of `terms`.
fn add_dots(sums: T4, scales: T4, terms: mat4x4<f32>) -> T4 {
    var total = sums;
    for (var s = 0u; s < FOUR; s++) {
        total = add_scaled_T(total, scales[s], T4(terms[0][s], terms[1][s], terms[2][s], terms[3][s]));
    }
    return total;
}

// A real loop that picks its row by `select`, for the reasons given in registers.wgsl.
fn store_own_sums(tile: Tile, lane: u32, sums: StripSums) {
    for (var row = 0u; row < min(ROWS, params.rows - tile.row); row++) {
        for (var c = 0u; c < QUADS; c++) {
            var picked = T4();
            for (var r = 0u; r < ROWS; r++) {
                picked = select(picked, sums[r][c], row == r);
            }
            store_sums(tile, row, 4u * c * TEAMS + lane, TEAMS, picked);
        }
    }
}

// Each of the first lanes adds up one quad of a team's sums, in order.
fn store_team_sums(tile: Tile, lane: u32, sums: StripSums) {
    for (var r = 0u; r < ROWS; r++) {
        for (var c = 0u; c < QUADS; c++) {
            member_sums[(r * QUADS + c) * LANES + lane] = sums[r][c];
        }
    }
    workgroupBarrier();
    if lane < ROWS * QUADS * TEAMS {
        var total = T4();
        for (var member = 0u; member < MEMBERS; member++) {
            // Each lane starts at another member, so that they read different memory banks.
            total += member_sums[lane * MEMBERS + (member + lane) % MEMBERS];
        }
        let quad = lane / TEAMS;
        store_sums(tile, quad / QUADS, 4u * (quad % QUADS) * TEAMS + lane % TEAMS, TEAMS, total);
    }
}
