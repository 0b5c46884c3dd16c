// 64-bit integers in core WGSL, as (low word, high word).

// The high word of a * b.
fn high_product(a: u32, b: u32) -> u32 {
    let a_low = a & 0xffffu;
    let b_low = b & 0xffffu;
    let middle = (a >> 16u) * b_low + ((a_low * b_low) >> 16u);
    let other = a_low * (b >> 16u) + (middle & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}
