// What pooling and resizing share. An invocation owns one pixel of the result, and reads a rectangle of the source.

struct Pixel {
    y: u32,
    x: u32,
    // Where its plane starts in the source.
    plane: u32,
}

fn pixel_at(thread: u32) -> Pixel {
    let x = divide(thread, params.width);
    let y = divide(x.x, params.height);
    return Pixel(y.y, x.y, y.x * params.source_height * params.source_width);
}

// The range of source coordinates that `at` reads on one axis. `band` is (scale, low, high, the source's size), and
// then a divisor: the range is from (at * scale + low) / divisor to (at * scale + high) / divisor.
fn band_at(at: u32, band: array<vec4<u32>, 2>) -> vec2<u32> {
    let ends = vec2<u32>(max(bitcast<vec2<i32>>(at * band[0].x + band[0].yz), vec2(0)));
    return vec2(divide(ends.x, band[1]).x, min(divide(ends.y, band[1]).x, band[0].w));
}
