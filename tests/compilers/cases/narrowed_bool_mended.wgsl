// A named value is declared as a bool.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

struct Step { at: u32, live: bool }

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let live = (data[0] > 1u) & (lane < data[1]);
    let step = Step(lane, live);
    data[step.at] = u32(step.live);
}
