// What the product kernels share. Each computes tiles of out[row, column] = Σ left[row, k] * right[k, column], over
// one run of k for one matrix of a batch. Where those elements lie is left to a second file, which declares:
//
//   Address                       a position in `right` or `out`; those of a column and of a step add up
//   Batch, batch_at(index)        with `left`, the position of the left matrix
//   step_at(batch, k)             a Term
//   right_column(batch, column)   and right_at(address), which reads
//   out_column(batch, column)     and store_at(address, distance, value), which writes `distance` further on
//   position_of(address)          for the vectors of an aligned `right` or `out`

// What one k adds to a row's and a column's position. Its terms count only if it is live.
struct Term {
    left: u32,
    right: Address,
    live: bool,
}

struct Tile {
    batch: Batch,
    row: u32,
    column: u32,
    first: u32,
    end: u32,
    // Where the sums of this run start in `out`.
    part: u32,
}

// `matrix` counts the matrices of the batch, run after run.
fn tile_from(matrix: u32, row: u32, column: u32) -> Tile {
    let at = divide(matrix, params.batches);
    let first = at.x * params.run;
    return Tile(batch_at(at.y), row, column, first, min(first + params.run, params.depth), at.x * params.part_size);
}

// Consecutive tiles go down the rows, so that they find the same columns of `right` in the cache.
fn tile_at(index: u32, height: u32, width: u32) -> Tile {
    let down = divide(index, params.row_tiles);
    let across = divide(down.x, params.column_tiles);
    return tile_from(across.x, down.y * height, across.y * width);
}

// Past the edge, a tile repeats the last row, column or step. That keeps branches out of the inner loops.
fn tile_row(tile: Tile, row: u32) -> u32 {
    return tile.batch.left + min(tile.row + row, params.rows - 1u) * bitcast<u32>(params.left_row);
}

fn tile_step(tile: Tile, k: u32) -> Term {
    let at = step_at(tile.batch, min(k, tile.end - 1u));
    // Named, because in Metal `&` gives an int, which a struct's constructor may not narrow.
    let live = at.live & (k < tile.end);
    return Term(at.left, at.right, live);
}

alias Columns = array<Address, 4>;

// The four columns of one of `gap` neighbouring lanes, a power of two. They are `gap` apart, so that the lanes read and
// write neighbouring elements, unless they are ADJACENT to move as a vector.
fn quad_columns(column: u32, gap: u32) -> vec4<u32> {
    let four = vec4(0u, 1u, 2u, 3u);
    return column + select(gap * four, 3u * (column & (gap - 1u)) + four, ADJACENT);
}

// A vector's load rounds its position down, so the last column stands for the last vector.
fn tile_columns(tile: Tile, column: u32, gap: u32) -> Columns {
    let at = min(tile.column + quad_columns(column, gap), vec4(params.columns - 1u));
    return Columns(
        right_column(tile.batch, at.x),
        right_column(tile.batch, at.y),
        right_column(tile.batch, at.z),
        right_column(tile.batch, at.w),
    );
}

// Both factors of a dead step are zeroed, since either could be infinite.
fn left_term(row: u32, at: Term) -> T {
    return select(T(), load_left(row + at.left), at.live);
}

fn right_terms(columns: Columns, at: Term) -> T4 {
    return select(T4(), fetch_RIGHT(columns, at.right, 0u), at.live);
}

fn fetch_right_quad(columns: Columns, by: Address, second: u32) -> T4 {
    return load4_right(position_of(columns[0] + by));
}

fn fetch_right_elements(columns: Columns, by: Address, second: u32) -> T4 {
    return T4(right_at(columns[0] + by), right_at(columns[1] + by), right_at(columns[2] + by), right_at(columns[3] + by));
}

fn store_sum(tile: Tile, row: u32, column: u32, sum: T) {
    if (tile.row + row < params.rows) & (tile.column + column < params.columns) {
        let distance = tile.part + (tile.row + row) * params.out_row;
        store_at(out_column(tile.batch, tile.column + column), distance, sum);
    }
}

fn store_sums(tile: Tile, row: u32, column: u32, gap: u32, sums: T4) {
    store_SUMS(tile, row, quad_columns(column, gap), sums);
}

fn store_each_sum(tile: Tile, row: u32, columns: vec4<u32>, sums: T4) {
    store_sum(tile, row, columns.x, sums.x);
    store_sum(tile, row, columns.y, sums.y);
    store_sum(tile, row, columns.z, sums.z);
    store_sum(tile, row, columns.w, sums.w);
}

// A vector is whole words, so a narrow dtype needs no atomic.
fn store_quad_of_sums(tile: Tile, row: u32, columns: vec4<u32>, sums: T4) {
    if (tile.row + row < params.rows) & (tile.column + columns.x < params.columns) {
        let distance = tile.part + (tile.row + row) * params.out_row;
        store4_out(position_of(out_column(tile.batch, tile.column + columns.x)) + distance, sums);
    }
}

// Four steps of four rows or columns of a factor.
alias Microtile = array<T4, 4>;

// A microtile as its steps, from four vectors that may run along k.
fn by_steps(v: Microtile, is_along_depth: bool) -> Microtile {
    var block: Microtile;
    for (var s = 0u; s < FOUR; s++) {
        block[s] = select(v[s], T4(v[0][s], v[1][s], v[2][s], v[3][s]), is_along_depth);
    }
    return block;
}

fn add_scaled_f32(sums: vec4<f32>, scale: f32, terms: vec4<f32>) -> vec4<f32> {
    return fma(vec4(scale), terms, sums);
}

// Signed integers come here too: wrapping arithmetic gives them the same bits.
fn add_scaled_u32(sums: vec4<u32>, scale: u32, terms: vec4<u32>) -> vec4<u32> {
    return sums + scale * terms;
}
