// The products of flash.wgsl for a workgroup that stages its tiles in shared memory. A lane has four ROWS, which
// travel as one vector. Each function ends with a barrier, so the next may overwrite both arrays.

// Rows are staged STEP quads at a time, with a gap that spreads them over the memory's banks.
const STAGED_ROW = STEP + 1u;

var<workgroup> staged: array<vec4<f32>, (BLOCK + TILE) * STAGED_ROW>;
var<workgroup> exchanged: array<vec4<f32>, TILE * DOWN>;

fn tiles_products(unit: Unit, lane: u32, tile: u32, is_pair: bool) -> Scores {
    var products: Scores;
    let quads = row_quads(is_pair);
    for (var first = 0u; first < quads; first += STEP) {
        // Each lane stages one quad of two own rows and of one other row.
        let row = lane / STEP;
        let quad = min(first + lane % STEP, quads - 1u);
        let at = row * STAGED_ROW + lane % STEP;
        staged[at] = own_quad(unit, row, quad, is_pair);
        staged[at + TILE * STAGED_ROW] = own_quad(unit, row + TILE, quad, is_pair);
        staged[at + BLOCK * STAGED_ROW] = other_quad(unit, tile + row, quad, is_pair);
        workgroupBarrier();
        for (var k = 0u; k < min(STEP, quads - first); k++) {
            var owns: array<vec4<f32>, ROWS>;
            for (var r = 0u; r < ROWS; r++) {
                owns[r] = staged[lane_row(lane, r) * STAGED_ROW + k];
            }
            for (var j = 0u; j < SPAN; j++) {
                let others = staged[(BLOCK + j * ACROSS + lane % ACROSS) * STAGED_ROW + k];
                for (var r = 0u; r < ROWS; r++) {
                    products[r][j] += dot(owns[r], others);
                }
            }
        }
        workgroupBarrier();
    }
    return products;
}

// The maximum or the sum of each row's values over the lanes that share it.
fn tiles_pool(lane: u32, values: PerRow, is_max: bool) -> PerRow {
    exchanged[(lane % ACROSS) * DOWN + lane / ACROSS] = vec4(values[0], values[1], values[2], values[3]);
    workgroupBarrier();
    var pooled = vec4(select(0.0, -FINITE_LIMIT, is_max));
    for (var across = 0u; across < ACROSS; across++) {
        let next = exchanged[across * DOWN + lane / ACROSS];
        pooled = select(pooled + next, max(pooled, next), is_max);
    }
    workgroupBarrier();
    if !is_max {
        // One lane is about to replace the row's statistics, which all have read.
        storageBarrier();
    }
    return PerRow(pooled.x, pooled.y, pooled.z, pooled.w);
}

fn tiles_accumulate(unit: Unit, lane: u32, tile: u32, weights: Scores, sums: ptr<function, Sums>, is_pair: bool) {
    let down = lane / ACROSS;
    let across = lane % ACROSS;
    for (var j = 0u; j < SPAN; j++) {
        exchanged[(j * ACROSS + across) * DOWN + down] = vec4(weights[0][j], weights[1][j], weights[2][j], weights[3][j]);
    }
    for (var o = 0u; o < OUTS; o++) {
        let quad = min(unit.first_quad + o * ACROSS + across, max(row_quads(is_pair), 1u) - 1u);
        staged[lane] = other_quad(unit, tile + down, quad, is_pair);
        staged[lane + LANES] = other_quad(unit, tile + down + DOWN, quad, is_pair);
        workgroupBarrier();
        for (var first = 0u; first < TILE; first += STEP) {
            for (var k = 0u; k < STEP; k++) {
                let others = staged[(first + k) * ACROSS + across];
                let weight = exchanged[(first + k) * DOWN + down];
                for (var r = 0u; r < ROWS; r++) {
                    (*sums)[r][o] += weight[r] * others;
                }
            }
        }
        workgroupBarrier();
    }
}
