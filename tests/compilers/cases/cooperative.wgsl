// Not for: FXC, DXC, Tint

enable f16;
enable wgpu_cooperative_matrix;

@group(0) @binding(0) var<storage, read> factors: array<f16>;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

var<workgroup> staged: array<f16, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    staged[lane] = factors[lane];
    workgroupBarrier();
    let left = coopLoadT<coop_mat8x8<f16, A>>(&staged[0], 8u);
    let right = coopLoadT<coop_mat8x8<f16, B>>(&factors[0], 8u);
    var start = coopLoadT<coop_mat8x8<f32, C>>(&sums[0], 8u);
    coopStoreT(coopMultiplyAdd(left, right, start), &sums[0], 8u);
}
