// Functions that give one of their operands. The built-in max, min and clamp drop NaN, and these pass it on.

fn maximum_f32(a: f32, b: f32) -> f32 {
    return select(a, b, (lt_f32(a, b) | is_nan_f32(b)) == 1u);
}

// The gradient of a, which a tie halves. With the operands swapped it serves b, and minimum too.
fn maximum_backward_f32(grad: f32, a: f32, b: f32) -> f32 {
    return select(select(grad, 0.5 * grad, eq_f32(a, b) == 1u), 0.0, lt_f32(a, b) == 1u);
}

fn maximum_i32(a: i32, b: i32) -> i32 {
    return max(a, b);
}

fn maximum_u32(a: u32, b: u32) -> u32 {
    return max(a, b);
}

fn maximum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, lt_i64(a, b) == 1u);
}

fn maximum_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, lt_u64(a, b) == 1u);
}

fn minimum_f32(a: f32, b: f32) -> f32 {
    return select(a, b, (gt_f32(a, b) | is_nan_f32(b)) == 1u);
}

fn minimum_i32(a: i32, b: i32) -> i32 {
    return min(a, b);
}

fn minimum_u32(a: u32, b: u32) -> u32 {
    return min(a, b);
}

fn minimum_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, gt_i64(a, b) == 1u);
}

fn minimum_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, gt_u64(a, b) == 1u);
}

fn clamp_f32(x: f32, low: f32, high: f32) -> f32 {
    return minimum_f32(maximum_f32(x, low), high);
}

fn clamp_backward_f32(grad: f32, x: f32, low: f32, high: f32) -> f32 {
    return select_f32(le_f32(low, x) & le_f32(x, high), grad, 0.0);
}

fn clamp_low_backward_f32(grad: f32, x: f32, low: f32, high: f32) -> f32 {
    return select_f32(lt_f32(x, low) & le_f32(low, high), grad, 0.0);
}

fn clamp_high_backward_f32(grad: f32, x: f32, low: f32, high: f32) -> f32 {
    return select_f32(lt_f32(high, x) | lt_f32(high, low), grad, 0.0);
}

fn clamp_i32(x: i32, low: i32, high: i32) -> i32 {
    return minimum_i32(maximum_i32(x, low), high);
}

fn clamp_u32(x: u32, low: u32, high: u32) -> u32 {
    return minimum_u32(maximum_u32(x, low), high);
}

fn clamp_i64(x: vec2<u32>, low: vec2<u32>, high: vec2<u32>) -> vec2<u32> {
    return minimum_i64(maximum_i64(x, low), high);
}

fn clamp_u64(x: vec2<u32>, low: vec2<u32>, high: vec2<u32>) -> vec2<u32> {
    return minimum_u64(maximum_u64(x, low), high);
}

fn nan_to_num_f32(x: f32, for_nan: f32, above: f32, below: f32) -> f32 {
    return select(select(select(above, below, has_sign_bit(x)), for_nan, is_not_a_number(x)), x, is_finite_number(x));
}

fn nan_to_num_backward_f32(grad: f32, x: f32) -> f32 {
    return select(0.0, grad, is_finite_number(x));
}

fn select_f32(condition: u32, a: f32, b: f32) -> f32 {
    return select(b, a, condition != 0u);
}

fn select_i32(condition: u32, a: i32, b: i32) -> i32 {
    return select(b, a, condition != 0u);
}

fn select_u32(condition: u32, a: u32, b: u32) -> u32 {
    return select(b, a, condition != 0u);
}

fn select_i64(condition: u32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, condition != 0u);
}

fn select_u64(condition: u32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, condition != 0u);
}

fn select_f64(condition: u32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, condition != 0u);
}
