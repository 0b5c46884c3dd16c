// Division by multiplying with a magic number (Granlund and Montgomery), for a size that is known at launch. No adapter
// divides integers quickly, so the host passes a `Divisor`: (size, multiplier, shift, stride).

// (n / size, n % size), for n below 2^31.
fn divide(n: u32, divisor: vec4<u32>) -> vec2<u32> {
    let quotient = (high_product(n, divisor.y) + n) >> divisor.z;
    return vec2(quotient, n - quotient * divisor.x);
}

// One step from a row-major index to a position in storage, innermost axis first. `walk` is (what is left of the
// index, the position so far). A negative stride works by wrapping.
fn walk_axis(walk: vec2<u32>, axis: vec4<u32>) -> vec2<u32> {
    let parts = divide(walk.x, axis);
    return vec2(parts.x, walk.y + parts.y * axis.w);
}
