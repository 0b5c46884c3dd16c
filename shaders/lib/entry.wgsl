// The entry point of every kernel. A grid is one-dimensional to its kernel, but is dispatched in rows,
// and perhaps in several parts, so these undo that and drop the surplus.

// lavapipe would work out local_invocation_index with three times as many divisions.
@compute @workgroup_size(LANES)
fn main_by_position(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_id) position: vec3<u32>) {
    START(group_number(id), position.x);
}

fn group_number(id: vec3<u32>) -> u32 {
    return params.first_group + id.y * params.grid_width + id.x;
}

fn start_thread(group: u32, lane: u32) {
    let thread = group * LANES + lane;
    if (group < params.end_group) & (thread < params.threads) {
        KERNEL(thread);
    }
}

// The test is the same for a whole workgroup, so the kernel may use barriers.
fn start_group(group: u32, lane: u32) {
    if group < params.end_group {
        KERNEL(group, lane);
    }
}
