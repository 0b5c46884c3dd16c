// The size of a subgroup. On AMD and Intel it differs from shader to shader, and Metal does not tell it beforehand.
var<private> subgroup_lanes: u32;

// As main_by_position, with lanes numbered subgroup by subgroup. Kernels that use subgroups need that, since nothing
// promises how positions fall into them. On lavapipe it also saves the divisions that a position costs.
@compute @workgroup_size(LANES)
fn main_by_subgroups(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) member: u32,
) {
    subgroup_lanes = size;
    START(group_number(id), subgroup * size + member);
}
