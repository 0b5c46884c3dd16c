// Between images and their matrices of patches (im2col and col2im). The patches of a plane are [taps, rows, columns]
// of windows. Folding gathers, so it needs no atomics.

// The patches are a volume whose z is the tap. `window_y` and `window_x` are (stride, size, padding, dilation), and
// coordinates in the padding wrap past the image.
fn unfold_patches(thread: u32) {
    let pixel = pixel_at(thread);
    let tap = divide(pixel.z, params.kernel_width);
    let y = pixel.y * params.window_y.x - params.window_y.z + tap.x * params.window_y.w;
    let x = pixel.x * params.window_x.x - params.window_x.z + tap.y * params.window_x.w;
    let inside = (y < params.source_height) & (x < params.source_width);
    let position = select(0u, slice_start(pixel, 0u) + y * params.source_width + x, inside);
    store_out(thread, select(T(), load_source(position), inside));
}

// On each axis a band counts the windows or the taps that may hold this pixel, whichever are fewer. `walk_y` and
// `walk_x` are (the padding, the stride in the patches of what is counted, that of the other index).
fn fold_patches(thread: u32) {
    let pixel = pixel_at(thread);
    let block = block_at(pixel);
    var sum = 0.0;
    for (var down = block.rows.x; down < block.rows.y; down++) {
        let y = other_index(pixel.y + params.walk_y.x, down, params.steps_y);
        let row = slice_start(pixel, 0u) + down * params.walk_y.y + y.x * params.walk_y.z;
        for (var across = block.columns.x; across < block.columns.y; across++) {
            let x = other_index(pixel.x + params.walk_x.x, across, params.steps_x);
            if (y.y | x.y) == 0u {
                sum += load_source(row + across * params.walk_x.y + x.x * params.walk_x.z);
            }
        }
    }
    store_out(thread, sum);
}
