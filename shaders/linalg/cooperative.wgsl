// A product of f16 on cooperative matrices (tensor cores), summed in f32. A load or store that leaves a matrix is
// undefined, so factors and sums pass through workgroup memory. That serves edges, any strides and convolution alike.
//
// Four subgroups stand 2 x 2, and each owns BLOCKS x BLOCKS blocks of EDGE x EDGE sums. The group is sized for the largest
// subgroups. If they are smaller, the surplus ones only help to load and store.

enable f16;
enable wgpu_cooperative_matrix;

// A factor is staged the way that it was loaded. Sixteen bytes of padding spread its rows over the memory banks, and
// keep them aligned.
const LEFT_STRIDE = select(4u * SIDE, STEPS, LEFT_ALONG_DEPTH) + 8u;
const RIGHT_STRIDE = select(4u * SIDE, STEPS, RIGHT_ALONG_DEPTH) + 8u;
const STAGE = 4u * SIDE * (STEPS + 8u);

var<workgroup> left_halves: array<f16, 2u * STAGE>;
var<workgroup> right_halves: array<f16, 2u * STAGE>;
var<workgroup> finished: array<f32, 4u * EDGE * EDGE>;

// Where the four elements of a fetched quad go, given their rows or columns and the step of the first.
fn staged_quad(across: vec4<u32>, k: u32, stride: u32, is_along_depth: bool) -> vec4<u32> {
    return select(k * stride + across, across.x * stride + k + vec4(0u, 1u, 2u, 3u), is_along_depth);
}

// The branches depend on the subgroup alone, which naga cannot see.
@diagnostic(off, derivative_uniformity)
fn product_cooperative(group: u32, lane: u32) {
    let tile = tile_at(group, 4u * SIDE, 4u * SIDE);
    let subgroup = lane / subgroup_lanes;
    let corner = vec2(subgroup / 2u, subgroup % 2u) * BLOCKS * EDGE;
    var fetcher = new_fetcher(tile, lane);
    var sums: array<array<BLOCK<f32, C>, BLOCKS>, BLOCKS>;
    var next_left = fetch_left(tile, &fetcher, tile.first);
    var next_right = fetch_right(tile, &fetcher, tile.first);
    var stage = 0u;
    for (var k = tile.first; k < tile.end; k += STEPS) {
        for (var f = 0u; f < FETCHES; f++) {
            let rows = quad_rows(fetcher.left_at[f].x);
            let columns = quad_columns(fetcher.right_at[f].x, select(1u, SIDE, RIGHT_VECTOR == 0u));
            let to_left = stage + staged_quad(rows, fetcher.left_at[f].y, LEFT_STRIDE, LEFT_ALONG_DEPTH);
            let to_right = stage + staged_quad(columns, fetcher.right_at[f].y, RIGHT_STRIDE, RIGHT_ALONG_DEPTH);
            for (var i = 0u; i < FOUR; i++) {
                left_halves[to_left[i]] = f16(live_values(next_left[f])[i]);
                right_halves[to_right[i]] = f16(live_values(next_right[f])[i]);
            }
        }
        workgroupBarrier();
        next_left = fetch_left(tile, &fetcher, k + STEPS);
        next_right = fetch_right(tile, &fetcher, k + STEPS);
        if subgroup < 4u {
            var terms: array<BLOCK<f16, B>, BLOCKS>;
            for (var c = 0u; c < BLOCKS; c++) {
                // naga fails on an index that is computed inside the call.
                let at = stage + (corner.y + c * EDGE) * select(1u, RIGHT_STRIDE, RIGHT_ALONG_DEPTH);
                terms[c] = RIGHTLOAD<BLOCK<f16, B>>(&right_halves[at], RIGHT_STRIDE);
            }
            for (var r = 0u; r < BLOCKS; r++) {
                let at = stage + (corner.x + r * EDGE) * select(1u, LEFT_STRIDE, LEFT_ALONG_DEPTH);
                let scales = LEFTLOAD<BLOCK<f16, A>>(&left_halves[at], LEFT_STRIDE);
                for (var c = 0u; c < BLOCKS; c++) {
                    sums[r][c] = coopMultiplyAdd(scales, terms[c], sums[r][c]);
                }
            }
        }
        stage = STAGE - stage;
    }

    // A real loop, as in staged.wgsl, which takes one block of each subgroup at a time.
    for (var picked = 0u; picked < BLOCKS * BLOCKS + params.zero; picked++) {
        let at = subgroup * EDGE * EDGE;
        for (var r = 0u; r < BLOCKS; r++) {
            for (var c = 0u; c < BLOCKS; c++) {
                if subgroup < 4u && picked == r * BLOCKS + c {
                    coopStoreT(sums[r][c], &finished[at], EDGE);
                }
            }
        }
        workgroupBarrier();
        for (var i = 4u * lane; i < 4u * EDGE * EDGE; i += 4u * LANES) {
            let owner = i / (EDGE * EDGE);
            let block = vec2(owner / 2u, owner % 2u) * BLOCKS + vec2(picked / BLOCKS, picked % BLOCKS);
            let values = vec4(finished[i], finished[i + 1u], finished[i + 2u], finished[i + 3u]);
            store_sums(tile, block.x * EDGE + i / EDGE % EDGE, block.y * EDGE + i % EDGE, 1u, values);
        }
        workgroupBarrier();
    }
}
