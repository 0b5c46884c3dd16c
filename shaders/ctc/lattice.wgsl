// The two recursions of CTC over a lattice of steps and states. A state is entered from itself or from the two before
// it, and shares[sequence, move, step, state] says what part of its probability came by each of those moves.
//
// A pass takes the steps `params.begin..params.end` of a tile of LANES states. A group owns one sequence and a lane one
// state, whose value stays in a register. Values only travel to later states, so tiles run one after another, and the
// first two lanes bring in what the tile before has left.

// Two rows take turns, so that a step needs one barrier. Each starts with the two states before the tile.
var<workgroup> neighbours: array<vec2<f32>, 2u * (LANES + 2u)>;

// The values of the two states before this lane's, the nearer first.
fn exchange(tick: u32, lane: u32, own: vec2<f32>, halo: vec2<f32>) -> vec4<f32> {
    let at = (tick & 1u) * (LANES + 2u) + lane;
    neighbours[at + 2u] = own;
    if lane < 2u {
        neighbours[at] = halo;
    }
    workgroupBarrier();
    return vec4(neighbours[at + 1u], neighbours[at]);
}

fn share_position(sequence: u32, distance: u32, tick: u32, state: u32) -> u32 {
    return ((3u * sequence + distance) * params.steps + tick) * params.states + state;
}

// The forward algorithm, in log space. A log-probability is (a whole number, the rest): after thousands of frames one
// f32 would have too few digits left for the differences that the shares come from.

// The whole part of a probability of zero.
const UNREACHED = -1e38;

struct Entered {
    value: vec2<f32>,
    shares: vec3<f32>,
}

fn enter_state(wholes: vec3<f32>, rests: vec3<f32>, emission: f32) -> Entered {
    let peak = max(max(wholes.x, wholes.y), wholes.z);
    let gaps = vec3(opaque(wholes.x - peak), opaque(wholes.y - peak), opaque(wholes.z - peak)) + rests;
    let terms = select(vec3(0.0), vec3(exp_f32(gaps.x), exp_f32(gaps.y), exp_f32(gaps.z)), wholes > vec3(UNREACHED));
    let total = select(1.0, terms.x + terms.y + terms.z, peak > UNREACHED);
    let gain = opaque(log_f32(total) + emission);
    let whole = opaque(round(gain));
    let is_reached = is_finite_number(gain) & (min(peak, peak + whole) > UNREACHED);
    var value = select(vec2(UNREACHED, 0.0), vec2(peak + whole, gain - whole), is_reached);
    if !are_ordered(total, emission) {
        value = vec2(0.0, nan_if(0.0, true));
    }
    return Entered(value, terms / total);
}

// `carried` holds what passes leave for each other: each state's latest value, and then the tiles' edges. This is where
// the value lies that one of a tile's last two states had before a step.
fn edge_position(tile: u32, sequence: u32, tick: u32, side: u32) -> u32 {
    let edge = (tile * params.sequences + sequence) * params.steps + tick;
    return 2u * (params.sequences * params.states + 2u * edge + side);
}

// After a sequence's last frame, one more step with no emission gathers both final states in the last.
fn ctc_forward(sequence: u32, lane: u32) {
    let state = params.tile * LANES + lane;
    let is_state = state < params.states;
    let cell = sequence * params.states + min(state, params.states - 1u);
    let frames = load_frames(sequence);
    let is_final = state == load_finals(sequence);
    let may_skip = (state >= 2u) & (load_classes(cell) != load_classes(max(cell, 2u) - 2u));
    var own = vec2(select(UNREACHED, 0.0, state == 0u), 0.0);
    if is_state & (params.begin > 0u) {
        own = vec2(load_carried(2u * cell), load_carried(2u * cell + 1u));
    }
    for (var tick = params.begin; tick < params.end; tick++) {
        var halo = vec2(UNREACHED, 0.0);
        if (lane < 2u) & (params.tile > 0u) {
            let at = edge_position(params.tile - 1u, sequence, tick, lane);
            halo = vec2(load_carried(at), load_carried(at + 1u));
        }
        if (lane >= LANES - 2u) & ((params.tile + 1u) * LANES < params.states) {
            let at = edge_position(params.tile, sequence, tick, lane + 2u - LANES);
            store_carried(at, own.x);
            store_carried(at + 1u, own.y);
        }
        let before = exchange(tick, lane, own, halo);
        if is_state {
            var emission = 0.0;
            if tick < frames {
                emission = load_emissions((sequence * (params.steps - 1u) + tick) * params.states + state);
            }
            let wholes = vec3(own.x, before.x, select(UNREACHED, before.z, may_skip));
            let entered = enter_state(wholes, vec3(own.y, before.y, before.w), emission);
            let shares = select(vec3(0.0), entered.shares, tick <= frames);
            store_shares(share_position(sequence, 0u, tick, state), shares.x);
            store_shares(share_position(sequence, 1u, tick, state), shares.y);
            store_shares(share_position(sequence, 2u, tick, state), shares.z);
            own = entered.value;
            if is_final & (tick == frames) {
                store_likelihoods(sequence, select(minus_infinity(), own.x + own.y, own.x > UNREACHED));
            }
        }
    }
    if is_state {
        store_carried(2u * cell, own.x);
        store_carried(2u * cell + 1u, own.y);
    }
}

// A linear recursion in place, which adds to each node of `flow` its predecessors times their shares. Its adjoint is
// the same with steps and states mirrored, and is the backward algorithm.

fn mirrored(tick: u32, state: u32) -> vec2<u32> {
    let node = vec2(tick, state);
    return select(node, vec2(params.steps - 1u, params.states - 1u) - node, params.is_adjoint == 1u);
}

fn node_position(sequence: u32, tick: u32, state: u32) -> u32 {
    let node = mirrored(tick, state);
    return (sequence * params.steps + node.x) * params.states + node.y;
}

// A move's share is stored at the node that it enters, which the adjoint comes from.
fn inflow(sequence: u32, tick: u32, state: u32, distance: u32, value: f32) -> f32 {
    if (tick == 0u) | (state < distance) {
        return 0.0;
    }
    let node = mirrored(tick - params.is_adjoint, state - params.is_adjoint * distance);
    return value * load_shares(share_position(sequence, distance, node.x, node.y));
}

fn ctc_propagate(sequence: u32, lane: u32) {
    let state = params.tile * LANES + lane;
    let is_state = state < params.states;
    var own = 0.0;
    if is_state & (params.begin > 0u) {
        own = load_flow(node_position(sequence, params.begin - 1u, state));
    }
    for (var tick = params.begin; tick < params.end; tick++) {
        var halo = 0.0;
        if (lane < 2u) & (params.tile > 0u) & (tick > 0u) {
            halo = load_flow(node_position(sequence, tick - 1u, state - 2u));
        }
        let before = exchange(tick, lane, vec2(own), vec2(halo));
        if is_state {
            let at = node_position(sequence, tick, state);
            let moved = inflow(sequence, tick, state, 1u, before.x) + inflow(sequence, tick, state, 2u, before.z);
            own = load_flow(at) + inflow(sequence, tick, state, 0u, own) + moved;
            store_flow(at, own);
        }
    }
}
