// The frame of every kernel that folds the lines of `x`, where a line is the elements that differ only along the
// folded axes. A team of lanes owns a line, or one part of a long line, and each lane takes a quad at a time.
//
// A fold keeps its state in an `S4`, and gives `FOLD_start()`, `FOLD_absorb(state, quad)` and `FOLD_merge(a, b)`.
// An op then gives either `OP_store(work, state)`, which one lane calls for each line, or `OP_summary(work, state)`
// and `OP_apply(quad, summary)`, which visits every element again. FOLD and OP stand for the names given to
// `LineKernel`. The fold `totals` also needs `OP_terms(quad)`.
//
// With WHOLE, each run of a line is aligned vectors, so a quad needs no branch. With ONE_RUN too, it needs no division.
// MAPS says whether the op has an `apply`.

// What one lane does.
struct LaneWork {
    line: u32,
    // Where the line starts in `x`.
    start: u32,
    part: u32,
    member: u32,
    first_quad: u32,
    end_quad: u32,
    // Whether this lane writes what its team found.
    leads: bool,
}

// Four elements that follow each other in a line. Where there are fewer, the last repeats and is not `live`.
struct Quad {
    line: u32,
    // Their positions in `x`, and their indices along the line.
    at: vec4<u32>,
    index: vec4<u32>,
    live: vec4<bool>,
    is_vector: bool,
}

var<workgroup> team_states: array<S4, LANES>;

// Lanes past the last line stay for the barriers, with no quads.
fn assign_work(group: u32, lane: u32) -> LaneWork {
    let part_group = divide(group, params.groups_per_part);
    let member = (lane >> params.member_shift) & (params.team - 1u);
    let wanted = part_group.y * params.teams + ((lane >> params.team_shift) & (params.teams - 1u));
    let line = min(wanted, params.lines - 1u);
    var walk = vec2(line, 0u);
    for (var axis = 0u; axis < params.kept_rank; axis++) {
        walk = walk_axis(walk, params.kept[axis]);
    }
    let first = part_group.x * params.team * params.each + member * params.member_step;
    let end = select(0u, min(first + params.each * params.quad_step, params.quads), wanted == line);
    return LaneWork(line, walk.y, part_group.x, member, first, end, wanted == line && member == 0u);
}

// A line is made of runs along its innermost axis, and no quad spans two.
fn quad_at(work: LaneWork, number: u32) -> Quad {
    var run = vec2(0u, number);
    var start = work.start;
    if !ONE_RUN && params.outer_rank > 0u {
        run = divide(number, params.run_quads);
        var walk = vec2(run.x, start);
        for (var axis = 0u; axis < params.outer_rank; axis++) {
            walk = walk_axis(walk, params.outer[axis]);
        }
        start = walk.y;
    }
    let wanted = run.y * 4u + vec4(0u, 1u, 2u, 3u);
    if WHOLE {
        return Quad(work.line, start + wanted, number * 4u + vec4(0u, 1u, 2u, 3u), vec4(true), true);
    }
    let along = min(wanted, vec4(params.run_length - 1u));
    let at = start + along * params.stride;
    let is_vector = params.stride == 1u && wanted.w == along.w && ((at.x + params.phase) & 3u) == 0u;
    return Quad(work.line, at, run.x * params.run_length + along, wanted == along, is_vector);
}

fn read_x(quad: Quad) -> T4 {
    if quad.is_vector {
        return load4_x(quad.at.x);
    }
    return T4(load_x(quad.at.x), load_x(quad.at.y), load_x(quad.at.z), load_x(quad.at.w));
}

// For a `grad` laid out as `x` is, as in softmax and the norms. A reduction's has one element for each line, which is
// `load_grad(work.line)`.
fn read_grad(quad: Quad) -> vec4<f32> {
    if quad.is_vector {
        return load4_grad(quad.at.x);
    }
    return vec4(load_grad(quad.at.x), load_grad(quad.at.y), load_grad(quad.at.z), load_grad(quad.at.w));
}

fn write_y(quad: Quad, values: vec4<f32>) {
    WRITE(quad, values);
}

fn write_vector(quad: Quad, values: vec4<f32>) {
    store4_y(quad.at.x, values);
}

fn write_elements(quad: Quad, values: vec4<f32>) {
    store_y(quad.at.x, values.x);
    if quad.live.w {
        store_y(quad.at.y, values.y);
        store_y(quad.at.z, values.z);
        store_y(quad.at.w, values.w);
    } else if quad.live.y {
        store_y(quad.at.y, values.y);
        if quad.live.z {
            store_y(quad.at.z, values.z);
        }
    }
}

// A tree reduction, which gives every member the state of the whole team.
fn pool_team(work: LaneWork, lane: u32, own: S4) -> S4 {
    if params.team == 1u {
        return own;
    }
    team_states[lane] = own;
    workgroupBarrier();
    for (var reach = params.team >> 1u; reach > 0u; reach >>= 1u) {
        if work.member < reach {
            team_states[lane] = FOLD_merge(team_states[lane], team_states[lane + (reach << params.member_shift)]);
        }
        workgroupBarrier();
    }
    return team_states[lane - (work.member << params.member_shift)];
}

fn fold_elements(work: LaneWork, lane: u32) -> S4 {
    var state = FOLD_start();
    for (var number = work.first_quad; number < work.end_quad; number += params.quad_step) {
        state = FOLD_absorb(state, quad_at(work, number));
    }
    return POOL(work, lane, state);
}

fn conclude_by_storing(work: LaneWork, state: S4) {
    if work.leads {
        OP_store(work, state);
    }
}

// For four neighbouring lines that were folded abreast, as the components of one.
fn conclude_abreast(work: LaneWork, state: S4) {
    for (var component = 0u; component < FOUR; component++) {
        var own = work;
        own.line = work.line * 4u + component;
        var alone = FOLD_start();
        alone[0] = state[component];
        conclude_by_storing(own, alone);
    }
}

fn conclude_by_mapping(work: LaneWork, state: S4) {
    let summary = OP_summary(work, state);
    for (var number = work.first_quad; number < work.end_quad; number += params.quad_step) {
        OP_apply(quad_at(work, number), summary);
    }
}

fn sweep_lines(group: u32, lane: u32) {
    let work = assign_work(group, lane);
    CONCLUDE(work, fold_elements(work, lane));
}

// The first pass over long lines.
fn sweep_parts(group: u32, lane: u32) {
    let work = assign_work(group, lane);
    let state = fold_elements(work, lane);
    if work.leads {
        store4_partials((work.line * params.parts + work.part) * 4u, state);
    }
}

// The second. Where the op maps, every part's team merges the states for itself, which saves a third pass.
fn sweep_partials(group: u32, lane: u32) {
    let work = assign_work(group, lane);
    var state = FOLD_start();
    for (var part = work.member; part < params.parts; part += params.team) {
        state = FOLD_merge(state, load4_partials((work.line * params.parts + part) * 4u));
    }
    CONCLUDE(work, POOL(work, lane, state));
}
