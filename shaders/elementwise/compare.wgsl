// Comparisons, which give 0 or 1. Floats are compared by their bits, so NaN is unordered on every driver.

fn eq_f32(a: f32, b: f32) -> u32 {
    return u32(are_ordered(a, b) & (float_order(a) == float_order(b)));
}

fn eq_i32(a: i32, b: i32) -> u32 {
    return u32(a == b);
}

fn eq_u32(a: u32, b: u32) -> u32 {
    return u32(a == b);
}

fn eq_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return eq_u64(a, b);
}

fn eq_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return u32(all(a == b));
}

fn ne_f32(a: f32, b: f32) -> u32 {
    return 1u - eq_f32(a, b);
}

fn ne_i32(a: i32, b: i32) -> u32 {
    return 1u - eq_i32(a, b);
}

fn ne_u32(a: u32, b: u32) -> u32 {
    return 1u - eq_u32(a, b);
}

fn ne_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return 1u - eq_i64(a, b);
}

fn ne_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return 1u - eq_u64(a, b);
}

fn lt_f32(a: f32, b: f32) -> u32 {
    return u32(are_ordered(a, b) & (float_order(a) < float_order(b)));
}

fn lt_i32(a: i32, b: i32) -> u32 {
    return u32(a < b);
}

fn lt_u32(a: u32, b: u32) -> u32 {
    return u32(a < b);
}

fn lt_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return select(u32(bitcast<i32>(a.y) < bitcast<i32>(b.y)), u32(a.x < b.x), a.y == b.y);
}

fn lt_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return select(u32(a.y < b.y), u32(a.x < b.x), a.y == b.y);
}

fn le_f32(a: f32, b: f32) -> u32 {
    return u32(are_ordered(a, b) & (float_order(a) <= float_order(b)));
}

fn le_i32(a: i32, b: i32) -> u32 {
    return 1u - lt_i32(b, a);
}

fn le_u32(a: u32, b: u32) -> u32 {
    return 1u - lt_u32(b, a);
}

fn le_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return 1u - lt_i64(b, a);
}

fn le_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return 1u - lt_u64(b, a);
}

fn gt_f32(a: f32, b: f32) -> u32 {
    return lt_f32(b, a);
}

fn gt_i32(a: i32, b: i32) -> u32 {
    return lt_i32(b, a);
}

fn gt_u32(a: u32, b: u32) -> u32 {
    return lt_u32(b, a);
}

fn gt_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return lt_i64(b, a);
}

fn gt_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return lt_u64(b, a);
}

fn ge_f32(a: f32, b: f32) -> u32 {
    return le_f32(b, a);
}

fn ge_i32(a: i32, b: i32) -> u32 {
    return le_i32(b, a);
}

fn ge_u32(a: u32, b: u32) -> u32 {
    return le_u32(b, a);
}

fn ge_i64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return le_i64(b, a);
}

fn ge_u64(a: vec2<u32>, b: vec2<u32>) -> u32 {
    return le_u64(b, a);
}

fn is_nan_f32(x: f32) -> u32 {
    return u32(is_not_a_number(x));
}

fn is_finite_f32(x: f32) -> u32 {
    return u32(is_finite_number(x));
}

fn is_inf_f32(x: f32) -> u32 {
    return u32(magnitude_bits(x) == params.infinity);
}

fn is_close_f32(a: f32, b: f32, rtol: f32, atol: f32) -> u32 {
    let are_finite = is_finite_number(a) & is_finite_number(b);
    return eq_f32(a, b) | (u32(are_finite) & le_f32(abs(a - b), atol + rtol * abs(b)));
}
