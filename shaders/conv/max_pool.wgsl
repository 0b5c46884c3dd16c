// Max pooling. The first of equal values wins, and a NaN wins over numbers. The gradient finds each window's winner
// again, and then each pixel gathers from the windows that it won.

const NO_WINNER = 0xffffffffu;

struct Winner {
    value: f32,
    position: u32,
}

// `window_y` and `window_x` are (stride, size, padding, dilation). Coordinates in the padding wrap past the image.
fn window_winner(thread: u32) -> Winner {
    let pixel = pixel_at(thread);
    var best = Winner(minus_infinity(), NO_WINNER);
    for (var down = 0u; down < params.window_y.y; down++) {
        let y = pixel.y * params.window_y.x - params.window_y.z + down * params.window_y.w;
        for (var across = 0u; across < params.window_x.y; across++) {
            let x = pixel.x * params.window_x.x - params.window_x.z + across * params.window_x.w;
            let inside = (y < params.source_height) & (x < params.source_width);
            let position = select(0u, pixel.plane + y * params.source_width + x, inside);
            let value = load_source(position);
            let beats = is_not_a_number(value) | (gt_f32(value, best.value) == 1u);
            if inside & (beats | (best.position == NO_WINNER)) {
                best = Winner(value, position);
            }
        }
    }
    return best;
}

fn max_pool(thread: u32) {
    store_out(thread, window_winner(thread).value);
}

fn max_pool_winners(thread: u32) {
    store_out(thread, window_winner(thread).position);
}

fn max_pool_backward(thread: u32) {
    let pixel = pixel_at(thread);
    let rows = band_at(pixel.y, params.band_y);
    let columns = band_at(pixel.x, params.band_x);
    var sum = 0.0;
    for (var y = rows.x; y < rows.y; y++) {
        for (var x = columns.x; x < columns.y; x++) {
            let window = pixel.plane + y * params.source_width + x;
            if load_winners(window) == thread {
                sum += load_source(window);
            }
        }
    }
    store_out(thread, sum);
}
