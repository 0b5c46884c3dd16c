// Sums, differences and products. Integers wrap, and a narrow one wraps when it is stored.

fn copy_f32(x: f32) -> f32 {
    return x;
}

fn copy_i32(x: i32) -> i32 {
    return x;
}

fn copy_u32(x: u32) -> u32 {
    return x;
}

fn copy_i64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn copy_u64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn copy_f64(x: vec2<u32>) -> vec2<u32> {
    return x;
}

fn add_f32(a: f32, b: f32) -> f32 {
    return a + b;
}

fn add_i32(a: i32, b: i32) -> i32 {
    return a + b;
}

fn add_u32(a: u32, b: u32) -> u32 {
    return a + b;
}

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn add_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return add_u64(a, b);
}

fn sub_f32(a: f32, b: f32) -> f32 {
    return a - b;
}

fn sub_i32(a: i32, b: i32) -> i32 {
    return a - b;
}

fn sub_u32(a: u32, b: u32) -> u32 {
    return a - b;
}

fn sub_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn sub_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return sub_u64(a, b);
}

fn mul_f32(a: f32, b: f32) -> f32 {
    return a * b;
}

fn mul_i32(a: i32, b: i32) -> i32 {
    return a * b;
}

fn mul_u32(a: u32, b: u32) -> u32 {
    return a * b;
}

fn mul_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x * b.x, high_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn mul_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return mul_u64(a, b);
}

fn neg_f32(x: f32) -> f32 {
    return -x;
}

fn neg_i32(x: i32) -> i32 {
    return -x;
}

fn neg_u32(x: u32) -> u32 {
    return 0u - x;
}

fn neg_u64(x: vec2<u32>) -> vec2<u32> {
    return sub_u64(vec2(0u), x);
}

fn neg_i64(x: vec2<u32>) -> vec2<u32> {
    return neg_u64(x);
}
