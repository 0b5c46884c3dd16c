// depth_to_space: each row of the result interleaves `block` rows of the input. Each invocation owns four adjacent
// results, so neighbours store one stretch of memory and load from `block` stretches.

fn locate_block_row(row: u32) -> u32 {
    var walk = walk_axis(vec2(row, 0u), params.block_row);
    walk = walk_axis(walk, params.row);
    walk = walk_axis(walk, params.channel);
    return walk.y + walk.x * params.image_stride;
}

fn depth_to_space(thread: u32) {
    let pixel = divide(thread * 4u, params.block_column);
    let line = divide(pixel.x, params.column);
    var start = locate_block_row(line.x);
    // Rows have an even length or are longer than two, so four elements touch at most two of them.
    var next_start = start;
    if (params.column.x - line.y) * params.block_column.x - pixel.y < 4u {
        next_start = locate_block_row(min(line.x + 1u, params.last_row));
    }
    var column = line.y;
    var phase = pixel.y;
    var quad: T4;
    for (var lane = 0u; lane < FOUR; lane++) {
        quad[lane] = load_x(start + column * params.column.w + phase * params.block_column.w);
        let ends_block = phase + 1u == params.block_column.x;
        let ends_row = ends_block && column + 1u == params.column.x;
        phase = select(phase + 1u, 0u, ends_block);
        column = select(column + u32(ends_block), 0u, ends_row);
        start = select(start, next_start, ends_row);
    }
    store4_y(thread * 4u, quad);
}
