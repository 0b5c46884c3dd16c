// The products of flash.wgsl for a workgroup that stages its tiles in shared memory. A lane has four ROWS, which
// travel as one vector. Each function ends with a barrier, so the next may overwrite both arrays.
//
// Loads are prefetched: a lane asks for its next quads, into registers, before it multiplies those that are staged.

// Against bank conflicts, both arrays are padded so that any eight neighbouring lanes touch eight different quads of
// the banks. The products stage STEP columns of quads, each with the own rows and then the others.
const STAGED_COLUMN = BLOCK + TILE + 2u;
const EXCHANGED_ROW = DOWN + 1u;

var<workgroup> staged: array<vec4<f32>, STEP * STAGED_COLUMN>;
var<workgroup> exchanged: array<vec4<f32>, TILE * EXCHANGED_ROW>;

// What a lane stages of the columns from `first`: one quad of two own rows and of one other row.
fn fetch_columns(unit: Unit, lane: u32, tile: u32, first: u32, is_pair: bool) -> mat3x4<f32> {
    let row = lane / STEP;
    let quad = min(first + lane % STEP, max(row_quads(is_pair), 1u) - 1u);
    let owns = mat2x4(own_quad(unit, row, quad, is_pair), own_quad(unit, row + TILE, quad, is_pair));
    return mat3x4(owns[0], owns[1], other_quad(unit, tile + row, quad, is_pair));
}

fn tiles_products(unit: Unit, lane: u32, tile: u32, is_pair: bool) -> Scores {
    var products: Scores;
    let quads = row_quads(is_pair);
    var fetched = fetch_columns(unit, lane, tile, 0u, is_pair);
    for (var first = 0u; first < quads; first += STEP) {
        let at = (lane % STEP) * STAGED_COLUMN + lane / STEP;
        staged[at] = fetched[0];
        staged[at + TILE] = fetched[1];
        staged[at + BLOCK] = fetched[2];
        workgroupBarrier();
        // Without the branch, Mesa would sink these loads below the products.
        if first + STEP < quads {
            fetched = fetch_columns(unit, lane, tile, first + STEP, is_pair);
        }
        for (var k = 0u; k < min(STEP, quads - first); k++) {
            var owns: array<vec4<f32>, ROWS>;
            for (var r = 0u; r < ROWS; r++) {
                owns[r] = staged[k * STAGED_COLUMN + lane_row(lane, r)];
            }
            for (var j = 0u; j < SPAN; j++) {
                let others = staged[k * STAGED_COLUMN + BLOCK + j * ACROSS + lane % ACROSS];
                for (var r = 0u; r < ROWS; r++) {
                    products[r][j] = add_dot(products[r][j], owns[r], others);
                }
            }
        }
        workgroupBarrier();
    }
    return products;
}

// Four multiply-adds, where `sum + dot(a, b)` would be five operations.
fn add_dot(sum: f32, a: vec4<f32>, b: vec4<f32>) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// The maximum or the sum of each row's values over the lanes that share it.
fn tiles_pool(lane: u32, values: PerRow, is_max: bool) -> PerRow {
    exchanged[(lane % ACROSS) * EXCHANGED_ROW + lane / ACROSS] = vec4(values[0], values[1], values[2], values[3]);
    workgroupBarrier();
    var pooled = vec4(select(0.0, -FINITE_LIMIT, is_max));
    for (var across = 0u; across < ACROSS; across++) {
        let next = exchanged[across * EXCHANGED_ROW + lane / ACROSS];
        pooled = select(pooled + next, max(pooled, next), is_max);
    }
    workgroupBarrier();
    if !is_max {
        // One lane is about to replace the row's statistics, which all have read.
        storageBarrier();
    }
    return PerRow(pooled.x, pooled.y, pooled.z, pooled.w);
}

// The sums stage whole rows of the unit's slice, two quads a lane, so that each weight is read once.
const SLICE = OUTS * ACROSS;
const STAGED_ROWS = 2u * LANES / SLICE;

fn fetch_rows(unit: Unit, lane: u32, first: u32, is_pair: bool) -> mat2x4<f32> {
    let row = first + lane / SLICE;
    let quad = min(unit.first_quad + lane % SLICE, max(row_quads(is_pair), 1u) - 1u);
    return mat2x4(other_quad(unit, row, quad, is_pair), other_quad(unit, row + LANES / SLICE, quad, is_pair));
}

fn tiles_accumulate(unit: Unit, lane: u32, tile: u32, weights: Scores, sums: ptr<function, Sums>, is_pair: bool) {
    let down = lane / ACROSS;
    let across = lane % ACROSS;
    var fetched = fetch_rows(unit, lane, tile, is_pair);
    for (var j = 0u; j < SPAN; j++) {
        let of_rows = vec4(weights[0][j], weights[1][j], weights[2][j], weights[3][j]);
        exchanged[(j * ACROSS + across) * EXCHANGED_ROW + down] = of_rows;
    }
    // Rows past the end have no weight. Constant bounds would also have FXC unroll these, which takes it seconds.
    let rows = min(TILE, unit.end - tile);
    for (var first = 0u; first < rows; first += STAGED_ROWS) {
        staged[lane] = fetched[0];
        staged[lane + LANES] = fetched[1];
        workgroupBarrier();
        if first + STAGED_ROWS < rows {
            fetched = fetch_rows(unit, lane, tile + first + STAGED_ROWS, is_pair);
        }
        for (var row = 0u; row < min(STAGED_ROWS, rows - first); row += STEP) {
            for (var k = 0u; k < STEP; k++) {
                let weight = exchanged[(first + row + k) * EXCHANGED_ROW + down];
                for (var o = 0u; o < OUTS; o++) {
                    let others = staged[(row + k) * SLICE + o * ACROSS + across];
                    for (var r = 0u; r < ROWS; r++) {
                        (*sums)[r][o] += weight[r] * others;
                    }
                }
            }
        }
        workgroupBarrier();
    }
}
