// Flash-Decoding: attention for a few queries over many keys. The keys that a query sees are cut into parts, so the
// cost follows the length of a cache, which is on the device, and not its capacity.
//
// A workgroup owns one query, one part and a slice of the result's columns. For each tile of keys, every lane scores
// one. The lanes then stand in teams of ACROSS, which read a row of the values together, and each team keeps an online
// softmax of its own until the end.

const TEAMS = LANES / ACROSS;

var<workgroup> key_scores: array<f32, LANES>;
var<workgroup> team_sums: array<vec4<f32>, LANES>;
var<workgroup> team_softmaxes: array<vec2<f32>, LANES>;

struct Query {
    batch: u32,
    head: u32,
    position: u32,
    // The keys that it sees, and how many of them make a part.
    seen: vec2<u32>,
    part_length: u32,
}

fn take_query(row: u32) -> Query {
    let position = divide(row, params.queries);
    let head = divide(position.x, params.heads);
    let seen = seen_keys(head.x, position.y);
    return Query(head.x, head.y, position.y, seen, part_length(seen.y - seen.x, TILE_KEYS, LEAST_PART));
}

fn score_key(query: Query, key_head: u32, key: u32) -> f32 {
    let own = dot(vec3(query.batch, query.head, query.position), params.q_strides.xyz);
    let other = dot(vec3(query.batch, key_head, key_row(key)), params.k_strides.xyz);
    var products = vec4(0.0);
    for (var column = 0u; column < params.width; column += 4u) {
        products += load4_q(own + column) * load4_k(other + column);
    }
    let mask_first = mask_of_head(query.batch * params.heads.x + query.head);
    let added = MASK(mask_first + query.position * params.mask_own + key * params.mask_other);
    return select(dot(products, vec4(1.0)) * params.scale + added, minus_infinity(), is_hidden(added));
}

// An online softmax: the peak score, the sum of exponentials below it, and the values that they weigh.
struct Weighted {
    softmax: vec2<f32>,
    sums: vec4<f32>,
}

fn nothing_weighted() -> Weighted {
    return Weighted(vec2(-FINITE_LIMIT, 0.0), vec4(0.0));
}

fn merge_weighted(a: Weighted, b: Weighted) -> Weighted {
    let peak = max(a.softmax.x, b.softmax.x);
    let decays = vec2(exp_f32(a.softmax.x - peak), exp_f32(b.softmax.x - peak));
    return Weighted(vec2(peak, dot(decays, vec2(a.softmax.y, b.softmax.y))), a.sums * decays.x + b.sums * decays.y);
}

fn attend_few(group: u32, lane: u32) {
    let part = divide(group, params.parts);
    let slice = divide(part.x, params.slices);
    let query = take_query(slice.x);
    let first = query.seen.x + part.y * query.part_length;
    let end = min(first + query.part_length, query.seen.y);
    if part.y > 0u && first >= end {
        return;
    }
    let key_head = divide(query.head, params.sharing).x;
    let column = (slice.y * ACROSS + lane % ACROSS) * 4u;
    let values = dot(vec2(query.batch, key_head), params.v_strides.xy) + min(column, (params.y_width - 1u) & ~3u);
    var own = nothing_weighted();
    for (var tile = first; tile < end; tile += LANES) {
        let count = min(end - tile, LANES);
        if lane < count {
            key_scores[lane] = score_key(query, key_head, tile + lane);
        }
        workgroupBarrier();
        var peak = own.softmax.x;
        for (var key = lane / ACROSS; key < count; key += TEAMS) {
            peak = max(peak, key_scores[key]);
        }
        let decay = exp_f32(own.softmax.x - peak);
        own = Weighted(vec2(peak, own.softmax.y * decay), own.sums * decay);
        for (var key = lane / ACROSS; key < count; key += TEAMS) {
            let score = key_scores[key];
            let weight = exp_f32(score - peak);
            let value = load4_v(values + key_row(tile + key) * params.v_strides.z);
            own.softmax.y += weight;
            own.sums += select(weight * value, vec4(0.0), is_hidden(score));
        }
        workgroupBarrier();
    }
    team_softmaxes[lane] = own.softmax;
    team_sums[lane] = own.sums;
    workgroupBarrier();
    if lane < ACROSS {
        for (var other = lane + ACROSS; other < LANES; other += ACROSS) {
            own = merge_weighted(own, Weighted(team_softmaxes[other], team_sums[other]));
        }
        store_weighted(slice.x * params.parts.x + part.y, column, own);
    }
}

fn store_weighted(row: u32, first: u32, weighted: Weighted) {
    if first < params.y_width {
        let values = weighted.sums * inverse_total(weighted.softmax.y);
        write_y_UNIT(row * params.y_width + first, params.y_width - first, values);
    }
    if first == 0u {
        store_softmax(row * 2u, weighted.softmax.x);
        store_softmax(row * 2u + 1u, weighted.softmax.y);
    }
}

// Joins the parts that have keys. Each thread owns four columns of one query.
fn join_few(thread: u32) {
    let quad = divide(thread, params.slices);
    let query = take_query(quad.x);
    var all = nothing_weighted();
    var part = quad.x * params.parts.x;
    for (var first = query.seen.x; first < query.seen.y; first += query.part_length) {
        let softmax = vec2(load_part_softmax(part * 2u), load_part_softmax(part * 2u + 1u));
        let values = load4_parts(part * params.y_width + quad.y * 4u);
        all = merge_weighted(all, Weighted(softmax, values * softmax.y));
        part++;
    }
    store_weighted(quad.x, quad.y * 4u, all);
}
