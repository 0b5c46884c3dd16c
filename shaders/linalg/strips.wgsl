// A product whose factors both lie along k, as activations and a linear layer's weight do. With few rows (GEMV and its
// like) the time goes to reading `right` once, so it is loaded 16 bytes at a time and decoded in registers. A strip is
// the STRIP_QUADS quads of a column that one such load, or a few, give. A third file declares:
//
//   Strip, strip_at(address)   the strip that stands for the elements from `address` on
//   strip_quad(strip, q)       its quad number q
//   quad_step(k, q)            where along k that quad lies, in the strip that stands for the steps from k on
//
// A team of MEMBERS lanes owns ROWS rows of four columns, which share each load of `left`. On a GPU, the members take
// adjacent strips, so their loads coalesce. On a software adapter a team is one lane, so all lanes load `left` from one
// address, which is done once instead of lane by lane.

const TEAMS = LANES / MEMBERS;

// The members that are neighbours read one cache line. The next lanes are of other teams, and read the same of `left`.
const NEIGHBOURS = min(MEMBERS, 8u);

alias StripSums = array<T4, ROWS>;

var<workgroup> member_sums: array<T4, ROWS * LANES>;

fn product_by_strips(group: u32, lane: u32) {
    let tile = tile_at(group, ROWS, 4u * TEAMS);
    let team = lane / NEIGHBOURS % TEAMS;
    let member = (lane / (NEIGHBOURS * TEAMS) * NEIGHBOURS + lane % NEIGHBOURS) % MEMBERS;
    let columns = tile_columns(tile, team, TEAMS);
    var sums: StripSums;
    for (var k = tile.first + member * 4u * STRIP_QUADS; k < tile.end; k += MEMBERS * 4u * STRIP_QUADS) {
        let a = strip_at(columns[0] + k);
        let b = strip_at(columns[1] + k);
        let c = strip_at(columns[2] + k);
        let d = strip_at(columns[3] + k);
        for (var q = 0u; q < STRIP_QUADS; q++) {
            let terms = transpose(mat4x4(strip_quad(a, q), strip_quad(b, q), strip_quad(c, q), strip_quad(d, q)));
            for (var r = 0u; r < ROWS; r++) {
                let scales = load4_left(tile_row(tile, r) + quad_step(k, q));
                for (var s = 0u; s < FOUR; s++) {
                    sums[r] = add_scaled_T(sums[r], scales[s], terms[s]);
                }
            }
        }
    }
    FINISH(tile, team * MEMBERS + member, sums);
}

// A real loop that picks its row by `select`, for the reasons given in registers.wgsl.
fn store_own_sums(tile: Tile, lane: u32, sums: StripSums) {
    for (var row = 0u; row < min(ROWS, params.rows - tile.row); row++) {
        var picked = T4();
        for (var r = 0u; r < ROWS; r++) {
            picked = select(picked, sums[r], row == r);
        }
        store_sums(tile, row, lane, TEAMS, picked);
    }
}

// With lanes numbered team by team, each of the first adds up one row of a team's sums, in a fixed order.
fn store_team_sums(tile: Tile, lane: u32, sums: StripSums) {
    for (var r = 0u; r < ROWS; r++) {
        member_sums[r * LANES + lane] = sums[r];
    }
    workgroupBarrier();
    if lane < ROWS * TEAMS {
        var total = T4();
        for (var member = 0u; member < MEMBERS; member++) {
            // Each team starts at another member, so that they read different memory banks.
            total += member_sums[lane * MEMBERS + (member + lane % TEAMS) % MEMBERS];
        }
        store_sums(tile, lane / TEAMS, lane % TEAMS, TEAMS, total);
    }
}
