// FlashAttention, forward and backward. An online softmax avoids storing the score matrix.
//
// A unit of work owns a block of rows and a slice of their columns, and streams the other side's rows past them a
// tile at a time. The result and the gradient of the queries own queries. The gradients of the keys and values own
// keys (BY_KEYS). So the operands are named by role:
//
//                own   other   own_pair   other_pair
//   by queries   q     k       grad       v
//   by keys      k     q       v          grad
//
// A unit's lanes stand DOWN by ACROSS. Each holds ROWS rows, by SPAN of a tile's scores and by OUTS quads of the
// result. The SHAPE, in registers.wgsl or tiles.wgsl, multiplies. Rows are whole quads, padded with zeros.

const TILE = SPAN * ACROSS;
const BLOCK = ROWS * DOWN;

alias PerRow = array<f32, ROWS>;
alias Scores = array<array<f32, SPAN>, ROWS>;
alias Sums = array<array<vec4<f32>, OUTS>, ROWS>;

// The same for all lanes of a unit.
struct Unit {
    batch: u32,
    head: u32,
    other_head: u32,
    first_row: u32,
    first_quad: u32,
    part: u32,
    // The other side's rows to stream. Those that are hidden from the whole block are left out.
    first: u32,
    end: u32,
}

// How far past its own position a query sees.

fn offset_given(batch: u32, query: u32) -> i32 {
    return params.offset;
}

// One offset for all has strides of zero. Otherwise each query has the position of its last key.
fn offset_loaded(batch: u32, query: u32) -> i32 {
    return load_offset(dot(vec2(batch, query), params.offset_strides.xy)) - i32(query * params.offset_strides.y);
}

// The backward kernels have no binding to spare, so it comes with the rows' statistics.
fn offset_saved(batch: u32, query: u32) -> i32 {
    return load_statistics(3u);
}

// position + shift within 0..=limit, without overflow.
fn shifted_within(position: u32, shift: i32, limit: u32) -> u32 {
    let size = bitcast<u32>(abs(shift));
    return min(select(position + min(size, ~position), position - min(position, size), shift < 0), limit);
}

// The first key that a query sees, and one past the last.
fn seen_keys(batch: u32, query: u32) -> vec2<u32> {
    let end = shifted_within(query + 1u, OFFSET(batch, query), 0xffffffffu);
    return min(vec2(end - min(end, params.window), end), vec2(params.keys));
}

// The first query that sees a key, and one past the last. The offset is the same for all.
fn seeing_queries(key: u32) -> vec2<u32> {
    let shift = -max(OFFSET(0u, 0u), -0x7fffffff);
    let past_window = key + min(params.window, ~key);
    return vec2(shifted_within(key, shift, params.others), shifted_within(past_window, shift, params.others));
}

fn seen_by(batch: u32, row: u32) -> vec2<u32> {
    if BY_KEYS {
        return seeing_queries(row);
    }
    return seen_keys(batch, row);
}

// A ring buffer keeps each key at its position modulo the capacity.
fn key_row(key: u32) -> u32 {
    return select(key, divide(key, params.key_rows).y, RING);
}

// The length of each part of `keys` keys, in whole tiles.
fn part_length(keys: u32, tile: u32, least: u32) -> u32 {
    let share = divide(keys + params.parts.x - 1u, params.parts).x;
    return max((share + tile - 1u) / tile * tile, least);
}

fn take_unit(index: u32) -> Unit {
    let part = divide(index, params.parts);
    let slice = divide(part.x, params.slices);
    let block = divide(slice.x, params.blocks);
    let head = divide(block.x, params.heads);
    let first_row = block.y * BLOCK;
    let seen = vec2(seen_by(head.x, first_row).x, seen_by(head.x, min(first_row + BLOCK, params.rows) - 1u).y);
    var first = min(seen.x + params.first_other, seen.y);
    var end = first + min(params.part_length * params.parts.x, seen.y - first);
    var other_head = divide(head.y, params.sharing).x;
    if BY_KEYS {
        other_head = head.y * params.sharing.x;
    } else {
        // The parts share out the keys that are seen, which in a cache may be few of all.
        let length = part_length(end - first, TILE, TILE);
        first += part.y * length;
        end = min(end, first + length);
    }
    return Unit(head.x, head.y, other_head, first_row, slice.y * OUTS * ACROSS, part.y, first, end);
}

// Rows past the end repeat the last, and are not stored.
fn own_row(unit: Unit, within: u32) -> u32 {
    return min(unit.first_row + within, params.rows - 1u);
}

fn lane_row(lane: u32, r: u32) -> u32 {
    return (lane / ACROSS) * ROWS + r;
}

// `strides` are those of the batch, the head and the row.
fn own_quad(unit: Unit, within: u32, quad: u32, is_pair: bool) -> vec4<f32> {
    let at = vec3(unit.batch, unit.head, own_row(unit, within));
    if is_pair {
        return load4_own_pair(dot(at, params.own_pair_strides.xyz) + quad * 4u);
    }
    return load4_own(dot(at, params.own_strides.xyz) + quad * 4u);
}

// Nothing past the unit's end is read, so the unused part of a cache may hold anything.
fn other_quad(unit: Unit, row: u32, quad: u32, is_pair: bool) -> vec4<f32> {
    let at = vec3(unit.batch, unit.other_head, key_row(min(row, unit.end - 1u)));
    if is_pair {
        return load4_other_pair(dot(at, params.other_pair_strides.xyz) + quad * 4u);
    }
    return load4_other(dot(at, params.other_strides.xyz) + quad * 4u);
}

fn row_quads(is_pair: bool) -> u32 {
    return (select(params.width, params.pair_width, is_pair) + 3u) / 4u;
}

// A mask is read as what it adds to a score.

fn no_mask(at: u32) -> f32 {
    return 0.0;
}

fn bool_mask(at: u32) -> f32 {
    return select(minus_infinity(), 0.0, load_mask(at) == 1u);
}

fn float_mask(at: u32) -> f32 {
    return load_mask(at);
}

// Heads are counted through all batches, and are the queries'.
fn query_head(unit: Unit) -> u32 {
    return unit.batch * params.query_heads + select(unit.head, unit.other_head, BY_KEYS);
}

fn mask_of_head(head: u32) -> u32 {
    var walk = vec2(head, 0u);
    for (var axis = 0u; axis < params.mask_rank; axis++) {
        walk = walk_axis(walk, params.mask_axes[axis]);
    }
    return walk.y;
}

// The scores of this lane's part of a tile. Minus infinity replaces those not seen.
fn tile_scores(unit: Unit, lane: u32, tile: u32, mask_first: u32) -> Scores {
    var scores = SHAPE_products(unit, lane, tile, false);
    for (var r = 0u; r < ROWS; r++) {
        let row = own_row(unit, lane_row(lane, r));
        let seen = min(seen_by(unit.batch, row), vec2(unit.end));
        for (var j = 0u; j < SPAN; j++) {
            let other = tile + j * ACROSS + lane % ACROSS;
            let added = MASK(mask_first + row * params.mask_own + min(other, unit.end - 1u) * params.mask_other);
            let is_seen = (other >= seen.x) & (other < seen.y) & !is_hidden(added);
            scores[r][j] = select(minus_infinity(), scores[r][j] * params.scale + added, is_seen);
        }
    }
    return scores;
}

fn is_hidden(score: f32) -> bool {
    return bitcast<u32>(score) == bitcast<u32>(minus_infinity());
}

// Which row of the statistics a lane's row is. The parts of one row are adjacent.
fn result_row(unit: Unit, lane: u32, r: u32) -> u32 {
    let row = (unit.batch * params.heads.x + unit.head) * params.rows + own_row(unit, lane_row(lane, r));
    return row * params.parts.x + unit.part;
}

// The first of the four columns of a lane's sum, or one past any width if its row does not exist.
fn result_column(unit: Unit, lane: u32, r: u32, o: u32) -> u32 {
    let is_row = unit.first_row + lane_row(lane, r) < params.rows;
    return select(0x80000000u, (unit.first_quad + o * ACROSS + lane % ACROSS) * 4u, is_row);
}

// Stores `sums` times each row's factor. A round after the first adds to what is there, times `kept`. A store is slow
// to compile, so these loops are real, and pick by `select` because a variable index would move the sums to memory.
fn store_sums(unit: Unit, lane: u32, sums: ptr<function, Sums>, factors: PerRow, kept: PerRow, is_pair: bool) {
    let width = select(params.y_width, params.pair_width, is_pair);
    let outs = min(OUTS, (width + 3u) / 4u);
    for (var out = 0u; out < outs; out++) {
        for (var r = 0u; r < ROWS; r++) {
            var values = vec4(0.0);
            for (var o = 0u; o < OUTS; o++) {
                values = select(values, (*sums)[r][o], out == o);
            }
            values *= factors[r];
            let row = vec4(unit.batch, unit.head, own_row(unit, lane_row(lane, r)), unit.part);
            let start = dot(row, params.y_rows) * width;
            let first = result_column(unit, lane, r, out);
            if first < width {
                STORE(start + first, width - first, values, kept[r], is_pair);
            }
        }
    }
}

fn store_one(at: u32, left: u32, values: vec4<f32>, kept: f32, is_pair: bool) {
    var earlier = vec4(0.0);
    if params.resumes == 1u {
        earlier = load4_y(at) * kept;
    }
    write_y_UNIT(at, left, earlier + values);
}

fn store_either(at: u32, left: u32, values: vec4<f32>, kept: f32, is_pair: bool) {
    if !is_pair {
        store_one(at, left, values, kept, false);
        return;
    }
    var earlier = vec4(0.0);
    if params.resumes == 1u {
        earlier = load4_y_pair(at);
    }
    write_pair_UNIT(at, left, earlier + values);
}

// `softmax` holds each row's (peak, sum of exponentials) in a pair for each slice, so that a later round reads only
// what its own unit wrote.
fn softmax_position(unit: Unit, lane: u32, r: u32) -> u32 {
    return (unit.first_quad / (OUTS * ACROSS) * params.result_rows + result_row(unit, lane, r)) * 2u;
}

fn earlier_softmax(unit: Unit, lane: u32, r: u32) -> vec2<f32> {
    if params.resumes == 0u {
        return vec2(-FINITE_LIMIT, 0.0);
    }
    let at = softmax_position(unit, lane, r);
    return vec2(load_softmax(at), load_softmax(at + 1u));
}

// The result, by an online softmax.
fn attend(index: u32, lane: u32) {
    let unit = take_unit(index);
    if params.resumes == 1u && unit.first >= unit.end {
        return;
    }
    let mask_first = mask_of_head(query_head(unit));
    var peaks: PerRow;
    var totals: PerRow;
    var sums: Sums;
    for (var r = 0u; r < ROWS; r++) {
        peaks[r] = earlier_softmax(unit, lane, r).x;
    }
    for (var tile = unit.first; tile < unit.end; tile += TILE) {
        var weights = tile_scores(unit, lane, tile, mask_first);
        var raised = peaks;
        for (var r = 0u; r < ROWS; r++) {
            for (var j = 0u; j < SPAN; j++) {
                raised[r] = max(raised[r], weights[r][j]);
            }
        }
        raised = POOL(lane, raised, true);
        for (var r = 0u; r < ROWS; r++) {
            let decay = exp(peaks[r] - raised[r]);
            totals[r] *= decay;
            for (var o = 0u; o < OUTS; o++) {
                sums[r][o] *= decay;
            }
            for (var j = 0u; j < SPAN; j++) {
                weights[r][j] = exp_f32(weights[r][j] - raised[r]);
                totals[r] += weights[r][j];
            }
        }
        peaks = raised;
        SHAPE_accumulate(unit, lane, tile, weights, &sums, true);
    }
    // Loaded again, since the loop has no registers to spare for them.
    var earlier: array<vec2<f32>, ROWS>;
    for (var r = 0u; r < ROWS; r++) {
        earlier[r] = earlier_softmax(unit, lane, r);
    }
    totals = POOL(lane, totals, false);
    var factors: PerRow;
    var kept: PerRow;
    for (var r = 0u; r < ROWS; r++) {
        let earlier_total = earlier[r].y * exp(earlier[r].x - peaks[r]);
        let total = totals[r] + earlier_total;
        factors[r] = inverse_total(total);
        kept[r] = earlier_total * factors[r];
        if result_column(unit, lane, r, 0u) == unit.first_quad * 4u {
            let at = softmax_position(unit, lane, r);
            store_softmax(at, peaks[r]);
            store_softmax(at + 1u, total);
        }
    }
    store_sums(unit, lane, &sums, factors, kept, false);
}

// (peak, 1 / sum of exponentials, grad · result) of a query.
fn query_statistics(unit: Unit, query: u32) -> vec3<f32> {
    let at = query_head(unit) * select(params.rows, params.others, BY_KEYS) + query;
    return bitcast<vec3<f32>>(load4_statistics(at * 4u).xyz);
}

// Turns scores into the softmax's weights p, and grad · v into the scores' gradient, p * (grad · v - grad · result).
fn through_softmax(unit: Unit, lane: u32, tile: u32, weights: ptr<function, Scores>, slopes: ptr<function, Scores>) {
    var of_rows: array<vec3<f32>, ROWS>;
    if !BY_KEYS {
        for (var r = 0u; r < ROWS; r++) {
            of_rows[r] = query_statistics(unit, own_row(unit, lane_row(lane, r)));
        }
    }
    for (var j = 0u; j < SPAN; j++) {
        var of_query: vec3<f32>;
        if BY_KEYS {
            of_query = query_statistics(unit, min(tile + j * ACROSS + lane % ACROSS, unit.end - 1u));
        }
        for (var r = 0u; r < ROWS; r++) {
            let of_score = select(of_rows[r], of_query, BY_KEYS);
            let is_unseen = is_hidden((*weights)[r][j]);
            let weight = exp_f32((*weights)[r][j] - of_score.x) * of_score.y;
            (*weights)[r][j] = select(weight, 0.0, is_unseen);
            (*slopes)[r][j] = select(weight * ((*slopes)[r][j] - of_score.z), 0.0, is_unseen);
        }
    }
}

// The scores' gradient sums the keys into the queries' gradient and the queries into the keys', while the weights sum
// `grad` into the values'.
fn attend_backward(index: u32, lane: u32) {
    var unit = take_unit(index);
    var sums: Sums;
    var pair_sums: Sums;
    let first_head = unit.other_head + params.first_head;
    for (var head = 0u; head < params.streamed_heads; head++) {
        unit.other_head = first_head + head;
        let mask_first = mask_of_head(query_head(unit));
        for (var tile = unit.first; tile < unit.end; tile += TILE) {
            var weights = tile_scores(unit, lane, tile, mask_first);
            var slopes = SHAPE_products(unit, lane, tile, true);
            through_softmax(unit, lane, tile, &weights, &slopes);
            SHAPE_accumulate(unit, lane, tile, slopes, &sums, false);
            if BY_KEYS {
                SHAPE_accumulate(unit, lane, tile, weights, &pair_sums, true);
            }
        }
    }
    var ones: PerRow;
    var scales: PerRow;
    for (var r = 0u; r < ROWS; r++) {
        ones[r] = 1.0;
        scales[r] = params.scale;
    }
    store_sums(unit, lane, &sums, scales, ones, false);
    if BY_KEYS {
        store_sums(unit, lane, &pair_sums, ones, ones, true);
    }
}
