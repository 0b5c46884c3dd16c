// A product of f16 matrices on cooperative matrices (tensor cores), summed in f32. All three are dense and padded to
// whole tiles, because a load or store that leaves a matrix is undefined. A group is 2 x 2 subgroups, which share
// their loads through the cache, and each subgroup owns BLOCKS x BLOCKS blocks of SIDE x SIDE sums.

enable f16;
enable wgpu_cooperative_matrix;

fn product_cooperative(group: u32, lane: u32) {
    // The group is sized for the largest subgroups. If they are smaller, the surplus ones repeat the first four.
    let subgroup = lane / subgroup_lanes % 4u;
    let down = divide(group, params.row_tiles);
    let across = divide(down.x, params.column_tiles);
    let depth = params.depth;
    let columns = params.column_tiles.x * 2u * BLOCKS * SIDE;
    // Counted over the whole batch, whose matrices follow one another.
    let row = ((across.x * params.row_tiles.x + down.y) * 2u + subgroup / 2u) * BLOCKS * SIDE;
    let column = (across.y * 2u + subgroup % 2u) * BLOCKS * SIDE;

    var sums: array<array<BLOCK<f32, C>, BLOCKS>, BLOCKS>;
    for (var k = 0u; k < depth; k += SIDE) {
        var terms: array<BLOCK<f16, B>, BLOCKS>;
        for (var c = 0u; c < BLOCKS; c++) {
            let at = (across.x * depth + k) * columns + column + c * SIDE;
            terms[c] = coopLoadT<BLOCK<f16, B>>(&right[at], columns);
        }
        for (var r = 0u; r < BLOCKS; r++) {
            let at = (row + r * SIDE) * depth + k;
            let scales = coopLoadT<BLOCK<f16, A>>(&left[at], depth);
            for (var c = 0u; c < BLOCKS; c++) {
                sums[r][c] = coopMultiplyAdd(scales, terms[c], sums[r][c]);
            }
        }
    }
    for (var r = 0u; r < BLOCKS; r++) {
        for (var c = 0u; c < BLOCKS; c++) {
            // naga fails on an index that is computed inside the call.
            let at = (row + r * SIDE) * columns + column + c * SIDE;
            coopStoreT(sums[r][c], &out[at], columns);
        }
    }
}
