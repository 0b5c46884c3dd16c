// Average pooling and resizing: weighted sums whose weights are a product of one for each axis. The gradient is the
// same sum with the two images swapped, so it gathers, and needs no atomics. Positions are exact integers.

// `window` is (stride, size, the first and the end of the padded coordinates that count).
fn weight_in_window(output: u32, input: u32, window: vec4<u32>) -> f32 {
    let start = output * window.x;
    return 1.0 / f32(min(start + window.y, window.w) - max(start, window.z));
}

// `mapping` is (scale, shift, unit, last): an output lies at (output * scale + shift) / unit, but not past last / unit.
fn weight_by_distance(output: u32, input: u32, mapping: vec4<u32>) -> f32 {
    let position = clamp(bitcast<i32>(output * mapping.x + mapping.y), 0, i32(mapping.w));
    let distance = abs(position - i32(input * mapping.z));
    // On a GPU, n / n need not be 1.
    return select(f32(i32(mapping.z) - distance) / f32(mapping.z), 1.0, distance == 0);
}

fn weight_between(own: u32, other: u32, axis: vec4<u32>) -> f32 {
    let backward = params.backward == 1u;
    return WEIGHT(select(own, other, backward), select(other, own, backward), axis);
}

fn resample(thread: u32) {
    let pixel = pixel_at(thread);
    let rows = band_at(pixel.y, params.band_y);
    let columns = band_at(pixel.x, params.band_x);
    var sum = 0.0;
    for (var y = rows.x; y < rows.y; y++) {
        let row = pixel.plane + y * params.source_width;
        var row_sum = 0.0;
        for (var x = columns.x; x < columns.y; x++) {
            row_sum += weight_between(pixel.x, x, params.weights_x) * load_source(row + x);
        }
        sum += weight_between(pixel.y, y, params.weights_y) * row_sum;
    }
    store_out(thread, sum);
}

// Each band is one pixel wide, and its bits are copied.
fn resize_nearest(thread: u32) {
    let pixel = pixel_at(thread);
    let row = pixel.plane + band_at(pixel.y, params.band_y).x * params.source_width;
    store_out(thread, load_source(row + band_at(pixel.x, params.band_x).x));
}
