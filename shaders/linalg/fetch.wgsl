// Loads the factors of a square tile for the kernels that stage them in workgroup memory. An iteration takes STEPS steps
// of SIDE quads of rows and as many of columns, of which each lane fetches FETCHES quads. Neighbouring lanes go the way
// that the factor lies in memory.
//
// One load of an aligned factor gives LEFT_VECTOR or RIGHT_VECTOR quads, which run along k if the factor is ALONG_DEPTH.
// With none, a quad is four loads of one step: of rows q, q + SIDE, q + 2 * SIDE and q + 3 * SIDE, or of the columns that
// `quad_columns` gives.

// A dead step is zeroed only when it is used, since touching a quad waits for its load.
struct FetchedQuad {
    values: T4,
    live: bool,
}

alias Fetched = array<FetchedQuad, FETCHES>;

fn live_values(quad: FetchedQuad) -> T4 {
    return select(T4(), quad.values, quad.live);
}

// A lane's quads of both factors: where each starts in the tile, as (row or column, step), and in memory.
struct Fetcher {
    left_at: array<vec2<u32>, FETCHES>,
    right_at: array<vec2<u32>, FETCHES>,
    rows: array<vec4<u32>, FETCHES>,
    columns: array<Columns, FETCHES>,
}

fn fetched_by(lane: u32, f: u32, vector: u32, is_along_depth: bool, lies_along_depth: u32) -> vec2<u32> {
    let together = max(vector, 1u);
    // Where there are more lanes than quads, the surplus ones repeat the first.
    let quad = ((lane + f / together * LANES) * together + f % together) % (SIDE * STEPS);
    if vector == 0u {
        return select(vec2(quad % SIDE, quad / SIDE), vec2(quad / STEPS, quad % STEPS), lies_along_depth == 1u);
    }
    return select(vec2(quad % SIDE * 4u, quad / SIDE), vec2(quad / (STEPS / 4u), quad % (STEPS / 4u) * 4u), is_along_depth);
}

fn quad_rows(first: u32) -> vec4<u32> {
    return first + select(1u, SIDE, LEFT_VECTOR == 0u) * vec4(0u, 1u, 2u, 3u);
}

fn new_fetcher(tile: Tile, lane: u32) -> Fetcher {
    var fetcher: Fetcher;
    for (var f = 0u; f < FETCHES; f++) {
        fetcher.left_at[f] = fetched_by(lane, f, LEFT_VECTOR, LEFT_ALONG_DEPTH, params.left_along_depth);
        fetcher.right_at[f] = fetched_by(lane, f, RIGHT_VECTOR, RIGHT_ALONG_DEPTH, params.right_along_depth);
        let rows = quad_rows(fetcher.left_at[f].x);
        fetcher.rows[f] = vec4(tile_row(tile, rows.x), tile_row(tile, rows.y), tile_row(tile, rows.z), tile_row(tile, rows.w));
        fetcher.columns[f] = tile_columns(tile, fetcher.right_at[f].x, select(1u, SIDE, RIGHT_VECTOR == 0u));
    }
    return fetcher;
}

// Both quads of one load name the first's address, so that the compiler sees one load.
fn fetch_left(tile: Tile, fetcher: ptr<function, Fetcher>, k: u32) -> Fetched {
    var quads: Fetched;
    for (var f = 0u; f < FETCHES; f++) {
        let first = f - f % max(LEFT_VECTOR, 1u);
        let at = tile_step(tile, k + (*fetcher).left_at[first].y);
        quads[f] = FetchedQuad(fetch_LEFT((*fetcher).rows[first], at.left, f - first), at.live);
    }
    return quads;
}

fn fetch_right(tile: Tile, fetcher: ptr<function, Fetcher>, k: u32) -> Fetched {
    var quads: Fetched;
    for (var f = 0u; f < FETCHES; f++) {
        let first = f - f % max(RIGHT_VECTOR, 1u);
        let at = tile_step(tile, k + (*fetcher).right_at[first].y);
        quads[f] = FetchedQuad(fetch_RIGHT((*fetcher).columns[first], at.right, f - first), at.live);
    }
    return quads;
}

fn fetch_left_elements(rows: vec4<u32>, by: u32, second: u32) -> T4 {
    return T4(load_left(rows.x + by), load_left(rows.y + by), load_left(rows.z + by), load_left(rows.w + by));
}

fn fetch_left_quad(rows: vec4<u32>, by: u32, second: u32) -> T4 {
    return load4_left(rows.x + by);
}

fn fetch_left_octet(rows: vec4<u32>, by: u32, second: u32) -> T4 {
    return load4_of8_left(rows.x + by, second);
}

fn fetch_right_octet(columns: Columns, by: Address, second: u32) -> T4 {
    return load4_of8_right(position_of(columns[0] + by), second);
}
