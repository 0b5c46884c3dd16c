// Not for: FXC, Tint

@group(0) @binding(0) var<storage, read_write> data: array<vec4<f32>>;

@compute @workgroup_size(64)
fn main(
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) member: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(num_subgroups) count: u32,
) {
    let lane = subgroup * size + member;
    let v = data[lane];
    let pooled = subgroupAdd(v) + subgroupMul(v) + subgroupMin(v) + subgroupMax(v.x) + subgroupBroadcastFirst(v);
    let scanned = subgroupInclusiveAdd(v) + subgroupExclusiveAdd(v.x) + subgroupInclusiveMul(v) + subgroupExclusiveMul(v);
    let moved = subgroupShuffle(v, count) + subgroupShuffleXor(v, 1u) + subgroupShuffleUp(v, 1u) + subgroupShuffleDown(v, 2u);
    let quads = quadBroadcast(v, 1u) + quadSwapX(v) + quadSwapDiagonal(v) + subgroupBroadcast(v, 3u);
    let bits = subgroupBallot(v.x > 0.0) + subgroupAnd(lane) + subgroupOr(lane) + subgroupXor(lane);
    let votes = f32(subgroupAll(v.y > 0.0) || subgroupAny(v.z > 0.0));
    data[lane] = pooled + scanned + moved + quads + vec4<f32>(bits) + votes;
}
