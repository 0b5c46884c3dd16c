// pool_team of line_kernel.wgsl for adapters with subgroups: shuffles within each, and then one barrier instead of
// nine.

fn pool_team_in_subgroups(work: LaneWork, lane: u32, own: S4) -> S4 {
    // Shuffles reach only neighbouring lanes.
    if params.team == 1u || params.member_shift != 0u {
        return pool_team(work, lane, own);
    }
    // Only the first member in each subgroup ends with a state that counts.
    var state = own;
    for (var reach = min(params.team, subgroup_lanes) >> 1u; reach > 0u; reach >>= 1u) {
        state = FOLD_merge(state, subgroupShuffleDown(state, reach));
    }
    team_states[lane] = state;
    workgroupBarrier();
    state = team_states[lane - work.member];
    for (var other = subgroup_lanes; other < params.team; other += subgroup_lanes) {
        state = FOLD_merge(state, team_states[lane - work.member + other]);
    }
    return state;
}
