// Small transforms, in place on `points[at + k * gap]`. Every caller passes constants, so the array stays in registers.
// The odd lengths pair each point with its mirror image, whose sum meets the cosines and whose difference the sines.

var<private> points: array<Complex, RADIX>;

fn put_pair(first: u32, second: u32, sum: Complex, term: Complex) {
    points[first] = sum + term;
    points[second] = sum - term;
}

// (sum, -i times the difference).
fn mirrored(first: u32, second: u32) -> vec4<f32> {
    return vec4(points[first] + points[second], times_minus_i(points[first] - points[second]));
}

fn dft1(at: u32, gap: u32) {}

fn dft2(at: u32, gap: u32) {
    put_pair(at, at + gap, points[at], points[at + gap]);
}

fn dft3(at: u32, gap: u32) {
    let z = points[at];
    let a = mirrored(at + gap, at + 2u * gap);
    points[at] = z + a.xy;
    put_pair(at + gap, at + 2u * gap, z - 0.5 * a.xy, 0.8660254037844386 * a.zw);
}

fn dft4(at: u32, gap: u32) {
    let z = points[at];
    let opposite = points[at + 2u * gap];
    let a = mirrored(at + gap, at + 3u * gap);
    put_pair(at, at + 2u * gap, z + opposite, a.xy);
    put_pair(at + gap, at + 3u * gap, z - opposite, a.zw);
}

fn dft5(at: u32, gap: u32) {
    const c = vec2<f32>(0.30901699437494745, -0.8090169943749473);
    const s = vec2<f32>(0.9510565162951535, 0.5877852522924732);
    let z = points[at];
    let a = mirrored(at + gap, at + 4u * gap);
    let b = mirrored(at + 2u * gap, at + 3u * gap);
    points[at] = z + a.xy + b.xy;
    put_pair(at + gap, at + 4u * gap, z + c.x * a.xy + c.y * b.xy, s.x * a.zw + s.y * b.zw);
    put_pair(at + 2u * gap, at + 3u * gap, z + c.y * a.xy + c.x * b.xy, s.y * a.zw - s.x * b.zw);
}

fn weighted(weights: vec3<f32>, a: Complex, b: Complex, c: Complex) -> Complex {
    return weights.x * a + weights.y * b + weights.z * c;
}

fn dft7(at: u32, gap: u32) {
    const c = vec3<f32>(0.6234898018587336, -0.22252093395631434, -0.900968867902419);
    const s = vec3<f32>(0.7818314824680298, 0.9749279121818236, 0.43388373911755823);
    let z = points[at];
    let a = mirrored(at + gap, at + 6u * gap);
    let b = mirrored(at + 2u * gap, at + 5u * gap);
    let d = mirrored(at + 3u * gap, at + 4u * gap);
    points[at] = z + a.xy + b.xy + d.xy;
    put_pair(at + gap, at + 6u * gap, z + weighted(c, a.xy, b.xy, d.xy), weighted(s, a.zw, b.zw, d.zw));
    put_pair(at + 2u * gap, at + 5u * gap, z + weighted(c, d.xy, a.xy, b.xy), weighted(s, -d.zw, a.zw, -b.zw));
    put_pair(at + 3u * gap, at + 4u * gap, z + weighted(c, b.xy, d.xy, a.xy), weighted(s, -b.zw, d.zw, a.zw));
}

// The even points' transform and the odd ones', joined by the eighth roots of unity.
fn dft8(at: u32, gap: u32) {
    dft4(at, 2u * gap);
    dft4(at + gap, 2u * gap);
    let second = vec4(points[at + 2u * gap], points[at + 3u * gap]);
    let third = vec4(points[at + 4u * gap], points[at + 5u * gap]);
    let fourth = vec4(points[at + 6u * gap], points[at + 7u * gap]);
    put_pair(at, at + 4u * gap, points[at], points[at + gap]);
    put_pair(at + gap, at + 5u * gap, second.xy, 0.7071067811865476 * (times_minus_i(second.zw) + second.zw));
    put_pair(at + 2u * gap, at + 6u * gap, third.xy, times_minus_i(third.zw));
    put_pair(at + 3u * gap, at + 7u * gap, fourth.xy, 0.7071067811865476 * (times_minus_i(fourth.zw) - fourth.zw));
}
