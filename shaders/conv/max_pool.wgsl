// Max pooling. The first of equal values wins, and a NaN wins over numbers. The gradient finds each window's winner
// again, and then each pixel gathers from the windows that it won.

const NO_WINNER = 0xffffffffu;

struct Winner {
    value: f32,
    position: u32,
}

// The taps of one pixel's window: which of them to read, and the (z, y, x) of tap 0.
struct Taps {
    block: Block,
    origin: vec3<u32>,
}

// `window_z`, `window_y` and `window_x` are (stride, size, padding, dilation). Coordinates in the padding wrap past
// the image.
fn window_start(at: u32, window: vec4<u32>) -> u32 {
    return at * window.x - window.z;
}

// Every window has all its taps, so neighbouring invocations loop alike.
fn taps_padded(pixel: Pixel) -> Taps {
    let block = Block(vec2(0u, params.window_z.y), vec2(0u, params.window_y.y), vec2(0u, params.window_x.y));
    let y = window_start(pixel.y, params.window_y);
    return Taps(block, vec3(window_start(pixel.z, params.window_z), y, window_start(pixel.x, params.window_x)));
}

// The taps whose coordinates are in `range`.
fn taps_within(range: vec2<u32>, start: u32, dilation: u32) -> vec2<u32> {
    return (range - start + (dilation - 1u)) / dilation;
}

// Only the taps inside the image: for adaptive windows, and for large ones, which may be mostly padding.
fn taps_clipped(pixel: Pixel) -> Taps {
    let origin = taps_padded(pixel).origin;
    let inside = whole_block(pixel);
    let block = Block(
        taps_within(inside.slices, origin.x, params.window_z.w),
        taps_within(inside.rows, origin.y, params.window_y.w),
        taps_within(inside.columns, origin.z, params.window_x.w),
    );
    return Taps(own_part(block, pixel), origin);
}

// Candidates come in row-major order.
fn challenged(best: Winner, candidate: u32, exists: bool) -> Winner {
    let position = select(0u, candidate, exists);
    let value = load_source(position);
    let beats = is_not_a_number(value) | (gt_f32(value, best.value) == 1u);
    let wins = exists & (beats | (best.position == NO_WINNER));
    return Winner(select(best.value, value, wins), select(best.position, position, wins));
}

fn challenged_by_slice(leader: Winner, taps: Taps, start: u32, exists: bool) -> Winner {
    var best = leader;
    for (var down = taps.block.rows.x; down < taps.block.rows.y; down++) {
        let y = taps.origin.y + down * params.window_y.w;
        for (var across = taps.block.columns.x; across < taps.block.columns.y; across++) {
            let x = taps.origin.z + across * params.window_x.w;
            let inside = exists & (y < params.source_height) & (x < params.source_width);
            best = challenged(best, start + y * params.source_width + x, inside);
        }
    }
    return best;
}

fn winner_of_window(thread: u32) -> Winner {
    let pixel = pixel_at(thread);
    let taps = taps_TAPS(pixel);
    var best = Winner(minus_infinity(), NO_WINNER);
    if DEEP {
        for (var back = taps.block.slices.x; back < taps.block.slices.y; back++) {
            let z = taps.origin.x + back * params.window_z.w;
            best = challenged_by_slice(best, taps, slice_start(pixel, z), z < params.source_depth);
        }
    } else {
        best = challenged_by_slice(best, taps, slice_start(pixel, 0u), true);
    }
    return best;
}

// The best of up to FAN_IN parts of a window, whose `winners` are [parts, elements].
fn winner_of_parts(thread: u32) -> Winner {
    let at = divide(thread, params.elements);
    var best = Winner(minus_infinity(), NO_WINNER);
    for (var part = at.x * FAN_IN; part < min((at.x + 1u) * FAN_IN, params.parts); part++) {
        let position = load_winners(part * params.elements.x + at.y);
        best = challenged(best, position, position != NO_WINNER);
    }
    return best;
}

fn max_pool(thread: u32) {
    store_out(thread, winner_of_AMONG(thread).value);
}

fn max_pool_winners(thread: u32) {
    store_out(thread, winner_of_AMONG(thread).position);
}

// The window that a step of a pixel's band stands for, and zero if there is one.
fn window_by_place(padded: u32, place: u32, steps: vec4<u32>) -> vec2<u32> {
    return vec2(place, 0u);
}

// With a wide dilation, a pixel lies between the taps of most windows that span it, so its band counts taps instead.
fn window_by_tap(padded: u32, tap: u32, steps: vec4<u32>) -> vec2<u32> {
    return other_index(padded, tap, steps);
}

fn won_in_slice(pixel: Pixel, block: Block, z: vec2<u32>) -> f32 {
    let start = slice_start(pixel, z.x);
    var sum = 0.0;
    for (var down = block.rows.x; down < block.rows.y; down++) {
        let y = window_by_STEP(pixel.y + params.padding.y, down, params.steps_y);
        for (var across = block.columns.x; across < block.columns.y; across++) {
            let x = window_by_STEP(pixel.x + params.padding.z, across, params.steps_x);
            let window = start + y.x * params.source_width + x.x;
            if ((z.y | y.y | x.y) == 0u) & (load_winners(window) == pixel.element) {
                sum += load_source(window);
            }
        }
    }
    return sum;
}

fn max_pool_backward(thread: u32) {
    let pixel = pixel_at(thread);
    let block = block_at(pixel);
    var sum = 0.0;
    if DEEP {
        for (var back = block.slices.x; back < block.slices.y; back++) {
            sum += won_in_slice(pixel, block, window_by_STEP(pixel.z + params.padding.x, back, params.steps_z));
        }
    } else {
        sum = won_in_slice(pixel, block, vec2(0u));
    }
    store_out(thread, sum);
}
