// Evenly spaced values, each computed from its position so that no error builds up.

fn arange_f32(position: u32, start: f32, stride: f32) -> f32 {
    return start + f32(position) * stride;
}

fn arange_i32(position: u32, start: i32, stride: i32) -> i32 {
    return start + i32(position) * stride;
}

fn arange_u32(position: u32, start: u32, stride: u32) -> u32 {
    return start + position * stride;
}

fn arange_u64(position: u32, start: vec2<u32>, stride: vec2<u32>) -> vec2<u32> {
    return add_u64(start, mul_u64(vec2(position, 0u), stride));
}

fn arange_i64(position: u32, start: vec2<u32>, stride: vec2<u32>) -> vec2<u32> {
    return arange_u64(position, start, stride);
}

// Each half counts from its own end, so both ends are exact.
fn linspace_f32(position: u32, start: f32, stride: f32, stop: f32, last: u32) -> f32 {
    let to_go = last - position;
    return select(arange_f32(to_go, stop, -stride), arange_f32(position, start, stride), position <= to_go);
}
