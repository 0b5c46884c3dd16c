// A product of strided matrices in registers, as in registers.wgsl, where both factors can be read as vectors. On a
// software adapter a vector costs half of what its four elements do, and loading is most of the work. A lane owns
// STACKED blocks of 4 x 4 sums, one below another.

// Where the four vectors of a block lie. Past the edge, a block repeats the last row, column or step.
fn block_addresses(first: u32, count: u32, strides: vec2<u32>, k: u32, end: u32, is_along_depth: bool) -> vec4<u32> {
    let four = vec4(0u, 1u, 2u, 3u);
    if is_along_depth {
        return min(first + four, vec4(count - 1u)) * strides.x + k;
    }
    return min(first, count - 4u) + min(k + four, vec4(end - 1u)) * strides.y;
}

// A factor that lies along k has whole quads of steps. In another, the dead ones are zeroed.
fn block_of(v: Microtile, live_steps: u32, is_along_depth: bool) -> Microtile {
    var block = by_steps(v, is_along_depth);
    for (var s = 0u; s < FOUR; s++) {
        block[s] = select(T4(), block[s], LEFT_ALONG_DEPTH || RIGHT_ALONG_DEPTH || s < live_steps);
    }
    return block;
}

fn left_block(tile: Tile, row: u32, k: u32) -> Microtile {
    let strides = vec2(bitcast<u32>(params.left_row), params.step_strides.x);
    let at = tile.batch.left + block_addresses(tile.row + row, params.rows, strides, k, tile.end, LEFT_ALONG_DEPTH);
    let vectors = Microtile(load4_left(at.x), load4_left(at.y), load4_left(at.z), load4_left(at.w));
    return block_of(vectors, tile.end - k, LEFT_ALONG_DEPTH);
}

fn right_block(tile: Tile, column: u32, k: u32) -> Microtile {
    let strides = vec2(params.column_strides.y, params.step_strides.y);
    let at = tile.batch.right + block_addresses(tile.column + column, params.columns, strides, k, tile.end, RIGHT_ALONG_DEPTH);
    let vectors = Microtile(load4_right(at.x), load4_right(at.y), load4_right(at.z), load4_right(at.w));
    return block_of(vectors, tile.end - k, RIGHT_ALONG_DEPTH);
}

fn product_by_blocks(group: u32, lane: u32) {
    let tile = tile_at(group, 4u * STACKED, 4u * LANES);
    var sums: array<Microtile, STACKED>;
    for (var k = tile.first; k < tile.end; k += 4u) {
        let terms = right_block(tile, 4u * lane, k);
        for (var level = 0u; level < STACKED; level++) {
            let scales = left_block(tile, 4u * level, k);
            for (var r = 0u; r < FOUR; r++) {
                for (var s = 0u; s < FOUR; s++) {
                    sums[level][r] = add_scaled_T(sums[level][r], scales[s][r], terms[s]);
                }
            }
        }
    }

    // A real loop that picks its row by `select`, for the reasons given in registers.wgsl.
    for (var row = 0u; row < min(4u * STACKED, params.rows - tile.row); row++) {
        var picked = T4();
        for (var level = 0u; level < STACKED; level++) {
            for (var r = 0u; r < FOUR; r++) {
                picked = select(picked, sums[level][r], row == 4u * level + r);
            }
        }
        store_sums(tile, row, 4u * lane, 1u, picked);
    }
}
