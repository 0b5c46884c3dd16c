// What pooling, resizing and folding share. An invocation owns one pixel of the result, and reads a block of the
// source. Only DEEP results have a z. A block too large for one invocation is read IN_PARTS, and the result is then
// [parts, elements], for a later launch to merge.

struct Pixel {
    z: u32,
    y: u32,
    x: u32,
    // Which channel of which item it is in.
    plane: u32,
    // Its position in the result.
    element: u32,
    // Which part of its block this invocation reads, along z, y and x.
    part: vec3<u32>,
}

// A first and an end along each axis.
struct Block {
    slices: vec2<u32>,
    rows: vec2<u32>,
    columns: vec2<u32>,
}

fn pixel_at(thread: u32) -> Pixel {
    var element = thread;
    var part = vec3(0u);
    if IN_PARTS {
        let split = divide(thread, params.elements);
        let across = divide(split.x, params.parts_x);
        part = vec3(divide(across.x, params.parts_y), across.y);
        element = split.y;
    }
    let x = divide(element, params.width);
    let y = divide(x.x, params.height);
    var z = vec2(y.x, 0u);
    if DEEP {
        z = divide(y.x, params.depth);
    }
    return Pixel(z.y, y.y, x.y, z.x, element, part);
}

// Where a slice of the pixel's plane starts in the source.
fn slice_start(pixel: Pixel, z: u32) -> u32 {
    let slices = select(pixel.plane, pixel.plane * params.source_depth + z, DEEP);
    return slices * params.source_height * params.source_width;
}

// The quotient and remainder of n * scale / unit, by Shoup's multiplication, since the product may pass 32 bits.
// `ratio` is (scale / unit, scale % unit, that remainder * 2^32 / unit, unit). The estimate is at most 1 too small.
fn scaled(n: u32, ratio: vec4<u32>) -> vec2<u32> {
    let estimate = high_product(n, ratio.z);
    let rest = n * ratio.y - estimate * ratio.w;
    let carry = u32(rest >= ratio.w);
    return vec2(n * ratio.x + estimate + carry, rest - carry * ratio.w);
}

// The range that `at` reads on an axis of `size`: from (at * scale + low) / unit to (at * scale + high) / unit. `band`
// is the ratio, and then the quotients of low and high by the unit, and their remainders.
fn band_at(at: u32, band: array<vec4<u32>, 2>, size: u32) -> vec2<u32> {
    let position = scaled(at, band[0]);
    let carries = vec2<u32>(position.y + band[1].zw >= vec2(band[0].w));
    let ends = bitcast<vec2<i32>>(position.x + band[1].xy + carries);
    return min(vec2<u32>(max(ends, vec2(0))), vec2(size));
}

fn part_of_range(range: vec2<u32>, part: u32, length: u32) -> vec2<u32> {
    let first = range.x + min(part * length, range.y - range.x);
    return vec2(first, min(first + length, range.y));
}

// What this invocation reads of its pixel's block.
fn own_part(block: Block, pixel: Pixel) -> Block {
    if IN_PARTS {
        return Block(
            part_of_range(block.slices, pixel.part.x, params.part.x),
            part_of_range(block.rows, pixel.part.y, params.part.y),
            part_of_range(block.columns, pixel.part.z, params.part.z),
        );
    }
    return block;
}

fn whole_block(pixel: Pixel) -> Block {
    var slices = vec2(0u, 1u);
    if DEEP {
        slices = band_at(pixel.z, params.band_z, params.band_limits.x);
    }
    let rows = band_at(pixel.y, params.band_y, params.band_limits.y);
    return Block(slices, rows, band_at(pixel.x, params.band_x, params.band_limits.z));
}

fn block_at(pixel: Pixel) -> Block {
    return own_part(whole_block(pixel), pixel);
}

// A padded coordinate is window * stride + tap * dilation. From one of the two indices, this gives the other, and a
// remainder, which is zero if there is one. `steps` is the other's step as a divisor, and then the known one's.
fn other_index(padded: u32, known: u32, steps: vec4<u32>) -> vec2<u32> {
    return divide(padded - known * steps.w, steps);
}
