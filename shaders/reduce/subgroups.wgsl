// pool_team of line_kernel.wgsl for adapters with subgroups: shuffles within each, and then one barrier instead of
// nine, or none where a team fits one subgroup.

// Of each `count` neighbours, only the first ends with a state that counts.
fn pool_neighbours(own: S4, count: u32) -> S4 {
    var state = own;
    for (var reach = min(count, subgroup_lanes) >> 1u; reach > 0u; reach >>= 1u) {
        state = FOLD_merge(state, subgroupShuffleDown(state, reach));
    }
    return state;
}

fn pool_team_in_subgroups(work: LaneWork, lane: u32, own: S4) -> S4 {
    // Shuffles reach only neighbouring lanes.
    if params.team == 1u || params.member_shift != 0u {
        return pool_team(work, lane, own);
    }
    let leader = lane - work.member;
    var state = pool_neighbours(own, params.team);
    if params.team > subgroup_lanes {
        let place = lane % subgroup_lanes;
        if place == 0u {
            team_states[lane / subgroup_lanes] = state;
        }
        workgroupBarrier();
        // Where only the leader stores, only its subgroup needs the result.
        if MAPS || work.member < subgroup_lanes {
            let subgroups = params.team / subgroup_lanes;
            state = FOLD_start();
            for (var other = place; other < subgroups; other += subgroup_lanes) {
                state = FOLD_merge(state, team_states[leader / subgroup_lanes + other]);
            }
            state = pool_neighbours(state, subgroups);
        }
    }
    if MAPS {
        state = subgroupShuffle(state, leader % subgroup_lanes);
    }
    return state;
}
