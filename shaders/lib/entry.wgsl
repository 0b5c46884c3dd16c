// The entry point of every kernel. A grid is one-dimensional to its kernel, but is dispatched folded into rows,
// and perhaps in several parts, so these undo that and drop the surplus.

@compute @workgroup_size(LANES)
fn main_by_threads(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let group = params.first_group + id.y * params.grid_width + id.x;
    let thread = group * LANES + lane;
    if group < params.end_group && thread < params.threads {
        KERNEL(thread);
    }
}

// The test is the same for a whole workgroup, so the kernel may use barriers.
@compute @workgroup_size(LANES)
fn main_by_groups(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let group = params.first_group + id.y * params.grid_width + id.x;
    if group < params.end_group {
        KERNEL(group, lane);
    }
}
