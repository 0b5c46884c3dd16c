// The products of flash.wgsl for lanes that work alone (ACROSS is 1), with no barrier. The lanes of a block read
// the other side at one address, which a software adapter loads once for them all.

fn registers_products(unit: Unit, lane: u32, tile: u32, is_pair: bool) -> Scores {
    var products: Scores;
    for (var quad = 0u; quad < row_quads(is_pair); quad++) {
        var owns: array<vec4<f32>, ROWS>;
        for (var r = 0u; r < ROWS; r++) {
            owns[r] = own_quad(unit, lane_row(lane, r), quad, is_pair);
        }
        for (var j = 0u; j < SPAN; j++) {
            let others = other_quad(unit, tile + j, quad, is_pair);
            for (var r = 0u; r < ROWS; r++) {
                products[r][j] += dot(owns[r], others);
            }
        }
    }
    return products;
}

fn registers_pool(lane: u32, values: PerRow, is_max: bool) -> PerRow {
    return values;
}

// Takes STEP rows an iteration, since a whole tile written out compiles too slowly. The weights move down to meet each
// iteration, as an array with a varying index would leave the registers.
fn registers_accumulate(unit: Unit, lane: u32, tile: u32, weights: Scores, sums: ptr<function, Sums>, is_pair: bool) {
    var queue = weights;
    let last_quad = max(row_quads(is_pair), 1u) - 1u;
    for (var row = tile; row < min(tile + TILE, unit.end); row += STEP) {
        for (var o = 0u; o < OUTS; o++) {
            for (var j = 0u; j < STEP; j++) {
                let others = other_quad(unit, row + j, min(unit.first_quad + o, last_quad), is_pair);
                for (var r = 0u; r < ROWS; r++) {
                    (*sums)[r][o] += queue[r][j] * others;
                }
            }
        }
        for (var r = 0u; r < ROWS; r++) {
            for (var j = 0u; j < SPAN; j++) {
                queue[r][j] = queue[r][min(j + STEP, SPAN - 1u)];
            }
        }
    }
}
