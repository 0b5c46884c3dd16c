// Refused by: FXC, Tint
// Some lanes return before the barrier, which naga lets pass.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

var<workgroup> staged: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    if data[lane] == 0u {
        return;
    }
    staged[lane] = data[lane];
    workgroupBarrier();
    data[lane] = staged[63u - lane];
}
