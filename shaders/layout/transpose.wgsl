// Copies a batch of matrices whose columns are adjacent in `x` and whose rows are adjacent in `y`, a tile at a time,
// so that both sides use whole cache lines. Tiles are found as write.wgsl finds elements.

// Against bank conflicts, the spare column puts the elements of a tile's column in different memory banks.
var<workgroup> staged: array<array<T, TILE + 1u>, TILE>;

// How many (columns, rows) of the matrix lie in and beyond a tile.
fn left_from_tile(tile: u32, width: u32, height: u32) -> vec2<u32> {
    let across = divide(tile, params.axes[0]);
    let down = divide(across.x, params.axes[1]);
    return vec2(params.columns - across.y * width, params.rows - down.y * height);
}

fn stage_tile(start: u32, left: vec2<u32>, lane: u32) {
    let row = lane % TILE;
    for (var iteration = 0u; iteration < FOUR; iteration++) {
        let column = lane / TILE + iteration * (LANES / TILE);
        if column < left.x && row < left.y {
            staged[column][row] = load_x(start + column * params.column_stride + row);
        }
    }
    workgroupBarrier();
}

// Each workgroup owns a square tile, and each lane four elements in a column of it.
fn transpose_tile(group: u32, lane: u32) {
    let at = locate_both(group);
    let left = left_from_tile(group, TILE, TILE);
    stage_tile(at.x, left, lane);
    let column = lane % TILE;
    for (var iteration = 0u; iteration < FOUR; iteration++) {
        let row = lane / TILE + iteration * (LANES / TILE);
        if column < left.x && row < left.y {
            store_y(at.y + row * params.row_stride + column, staged[column][row]);
        }
    }
}

// The same where the rows of `y` are whole vectors. Each lane owns one.
fn transpose_tile_by_quads(group: u32, lane: u32) {
    let at = locate_both(group);
    let left = left_from_tile(group, TILE, TILE);
    stage_tile(at.x, left, lane);
    let column = lane * 4u % TILE;
    let row = lane * 4u / TILE;
    if column < left.x && row < left.y {
        let quad =
            T4(staged[column][row], staged[column + 1u][row], staged[column + 2u][row], staged[column + 3u][row]);
        store4_y(at.y + row * params.row_stride + column, quad);
    }
}

// Where both views are whole vectors. Each invocation transposes four vectors in its registers, with no barrier. A tile
// has WIDTH columns, and its invocations take them in bands of 16 rows, so that neighbours write whole cache lines.
fn transpose_in_registers(thread: u32) {
    let tile = thread / (WIDTH * TILE / 16u);
    let within = thread % (WIDTH * TILE / 16u);
    let column = within % WIDTH / 4u * 4u;
    let row = within / WIDTH * 16u + within % 4u * 4u;
    if any(vec2(column, row) >= left_from_tile(tile, WIDTH, TILE)) {
        return;
    }
    let at = locate_both(tile) + row * vec2(1u, params.row_stride) + column * vec2(params.column_stride, 1u);
    let a = load4_x(at.x);
    let b = load4_x(at.x + params.column_stride);
    let c = load4_x(at.x + 2u * params.column_stride);
    let d = load4_x(at.x + 3u * params.column_stride);
    for (var k = 0u; k < FOUR; k++) {
        store4_y(at.y + k * params.row_stride, T4(a[k], b[k], c[k], d[k]));
    }
}
