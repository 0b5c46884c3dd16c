// A product with one invocation for each sum: for matrices smaller than any tile, and for 64-bit integers.

fn product_direct(thread: u32) {
    let across = divide(thread, params.column_tiles);
    let down = divide(across.x, params.row_tiles);
    let tile = tile_from(down.x, down.y, across.y);
    let row = tile_row(tile, 0u);
    let column = right_column(tile.batch, tile.column);
    var sum = T();
    for (var k = tile.first; k < tile.end; k++) {
        let at = step_at(tile.batch, k);
        sum = add_T(sum, select(T(), mul_T(load_left(row + at.left), right_at(column + at.right)), at.live));
    }
    store_sum(tile, 0u, 0u, sum);
}
