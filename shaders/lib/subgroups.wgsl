// As main_by_groups, for kernels that use subgroups of SUBGROUP lanes. Nothing promises how local_invocation_index
// falls into subgroups, so lanes are numbered subgroup by subgroup.
@compute @workgroup_size(LANES)
fn main_by_subgroups(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) member: u32,
) {
    let group = params.first_group + id.y * params.grid_width + id.x;
    if group < params.end_group {
        KERNEL(group, subgroup * SUBGROUP + member);
    }
}
