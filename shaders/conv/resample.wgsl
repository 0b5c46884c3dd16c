// Average pooling and resizing: weighted sums whose weights are a product of one for each axis. The gradient is the
// same sum with the two images swapped, so it gathers, and needs no atomics. Positions are exact integers.

// `window` is (stride, size, the first and the end of the padded coordinates that count).
fn weight_in_window(output: u32, input: u32, window: vec4<u32>) -> f32 {
    let start = output * window.x;
    return 1.0 / f32(min(start + window.y, window.w) - max(start, window.z));
}

// An adaptive window is as long as the `ratio`, from a start that may be within a pixel, rounded outwards.
fn weight_in_span(output: u32, input: u32, ratio: vec4<u32>) -> f32 {
    let fractions = scaled(output, ratio).y + ratio.y;
    return 1.0 / f32(ratio.x + u32(fractions > 0u) + u32(fractions > ratio.w));
}

// How far an output lies past an input, in 1 / unit. `line` starts with (scale, shift, unit), and an output lies at
// (output * scale + shift) / unit. The products may wrap, since their difference is small.
fn offset_between(output: u32, input: u32, line: vec4<u32>) -> i32 {
    return bitcast<i32>(output * line.x + line.y - input * line.z);
}

// `line.w` is the last input. An output beyond an end reads that end.
fn weight_by_distance(output: u32, input: u32, line: vec4<u32>) -> f32 {
    let unit = i32(line.z);
    let offset = offset_between(output, input, line);
    let distance = abs(clamp(offset, select(-unit, 0, input == 0u), select(unit, 0, input == line.w)));
    // On a GPU, n / n need not be 1.
    return select(f32(unit - distance) / f32(unit), 1.0, distance == 0);
}

// Keys' cubic convolution kernel, whose slope at 1 is `a`.
fn keys(offset: f32, a: f32) -> f32 {
    let t = min(abs(offset), 2.0);
    return select(a * (t - 1.0) * (t - 2.0) * (t - 2.0), ((a + 2.0) * t - (a + 3.0)) * t * t + 1.0, t < 1.0);
}

// `line.w` is the last input. An end also takes the weights of the two taps beyond it.
fn weight_by_cubic(output: u32, input: u32, line: vec4<u32>) -> f32 {
    const A = -0.75;
    let offset = f32(offset_between(output, input, line)) / f32(line.z);
    var weight = keys(offset, A);
    if input == 0u {
        weight += keys(offset + 1.0, A) + keys(offset + 2.0, A);
    }
    if input == line.w {
        weight += keys(offset - 1.0, A) + keys(offset - 2.0, A);
    }
    return weight;
}

// Antialiasing stretches a kernel by line.w / unit, and lowers it as much, so that its weights sum to about 1.
fn weight_by_wide_tent(output: u32, input: u32, line: vec4<u32>) -> f32 {
    let nearness = i32(line.w) - abs(offset_between(output, input, line));
    return f32(nearness) / f32(line.w) * (f32(line.z) / f32(line.w));
}

fn weight_by_wide_cubic(output: u32, input: u32, line: vec4<u32>) -> f32 {
    return keys(f32(offset_between(output, input, line)) / f32(line.w), -0.5) * (f32(line.z) / f32(line.w));
}

fn weight_between(own: u32, other: u32, axis: vec4<u32>) -> f32 {
    let backward = params.backward == 1u;
    return WEIGHT(select(own, other, backward), select(other, own, backward), axis);
}

fn weighted_slice(pixel: Pixel, block: Block, z: u32) -> f32 {
    let start = slice_start(pixel, z);
    var sum = 0.0;
    for (var y = block.rows.x; y < block.rows.y; y++) {
        let row = start + y * params.source_width;
        var row_sum = 0.0;
        for (var x = block.columns.x; x < block.columns.y; x++) {
            row_sum += weight_between(pixel.x, x, params.weights_x) * load_source(row + x);
        }
        sum += weight_between(pixel.y, y, params.weights_y) * row_sum;
    }
    return sum;
}

fn resample(thread: u32) {
    let pixel = pixel_at(thread);
    let block = block_at(pixel);
    var sum = 0.0;
    if DEEP {
        for (var z = block.slices.x; z < block.slices.y; z++) {
            sum += weight_between(pixel.z, z, params.weights_z) * weighted_slice(pixel, block, z);
        }
    } else {
        sum = weighted_slice(pixel, block, 0u);
    }
    store_out(thread, sum);
}

// Each band is one pixel wide, and its bits are copied.
fn resize_nearest(thread: u32) {
    let pixel = pixel_at(thread);
    let block = whole_block(pixel);
    let row = slice_start(pixel, block.slices.x) + block.rows.x * params.source_width;
    store_out(thread, load_source(row + block.columns.x));
}
