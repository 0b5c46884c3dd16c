// RoIAlign and its adjoint. A bin's samples form a lattice, so a pixel's weight is a product of one for each axis. Each
// of those sums a linear function over evenly spaced samples, which has a closed form: no loop runs over samples, whose
// number a box may make as large as it likes.
//
// A pass covers `params.begin..params.end` of its loops, and adds to `sums`. Vectors of axes are (x, y).

// One side of a box, cut into bins.
struct Side {
    start: f32,
    // Negative if the box is inverted.
    bin_length: f32,
    // In each bin.
    samples: f32,
    // Of the image.
    size: u32,
}

// The samples of a bin along one axis, in ascending order.
struct Samples {
    first: f32,
    spacing: f32,
    count: f32,
    size: u32,
}

fn load_box(region: u32) -> vec4<f32> {
    return load4_boxes(4u * region);
}

fn is_finite_box(corners: vec4<f32>) -> bool {
    return is_finite_number(corners.z - corners.x) & is_finite_number(corners.w - corners.y);
}

fn box_side(corners: vec4<f32>, axis: u32) -> Side {
    let span = corners[axis + 2u] - corners[axis];
    let is_aligned = params.is_aligned == 1u;
    let bin_length = div_f32(select(max(span, 1.0), span, is_aligned), f32(params.bins[axis]));
    let samples = select(f32(params.samples), max(ceil(bin_length), 0.0), params.samples == 0u);
    return Side(corners[axis] - select(0.0, 0.5, is_aligned), bin_length, samples, params.sizes[axis]);
}

fn bin_samples(side: Side, bin: u32) -> Samples {
    let spacing = div_f32(abs(side.bin_length), max(side.samples, 1.0));
    let low = side.start + side.bin_length * f32(bin + u32(side.bin_length < 0.0));
    return Samples(opaque(low) + 0.5 * spacing, max(spacing, 1e-12), side.samples, side.size);
}

fn sample_place(samples: Samples, index: f32) -> f32 {
    return samples.first + index * samples.spacing;
}

fn samples_below(samples: Samples, place: f32) -> f32 {
    return clamp(ceil((place - samples.first) / samples.spacing), 0.0, samples.count);
}

// The samples up to a pixel before it weigh it more and more, and those after it less and less. Off the image's ends
// they weigh it fully and then not at all, and only that jump needs an exact quotient.
fn pixel_weight(samples: Samples, pixel: u32) -> f32 {
    let center = f32(pixel);
    let middle = samples_below(samples, center);
    var low = samples_below(samples, center - 1.0);
    var high = samples_below(samples, center + 1.0);
    let rising = sample_place(samples, 0.5 * (low + middle - 1.0));
    let falling = sample_place(samples, 0.5 * (middle + high - 1.0));
    var means = saturate(vec2(1.0 - opaque(center - rising), 1.0 - opaque(falling - center)));
    if pixel == 0u {
        low = clamp(ceil(div_f32(-1.0 - samples.first, samples.spacing)), 0.0, middle);
        means.x = 1.0;
    }
    if pixel + 1u == samples.size {
        let beyond = opaque(sample_place(samples, samples.count - 1.0)) - f32(samples.size);
        high = clamp(samples.count - ceil(div_f32(beyond, samples.spacing)), middle, samples.count);
        means.y = 1.0;
    }
    return dot(vec2(middle - low, high - middle), means) / max(samples.count, 1.0);
}

fn pixel_below(place: f32, size: u32) -> u32 {
    return u32(clamp(place, 0.0, f32(size - 1u)));
}

// The pixels that a bin may weigh in this pass.
fn pixel_range(samples: Samples, axis: u32) -> vec2<u32> {
    let first = pixel_below(samples.first, samples.size);
    let end = min(pixel_below(sample_place(samples, samples.count - 1.0), samples.size) + 2u, samples.size);
    return vec2(first + params.begin[axis], min(first + params.end[axis], end));
}

// Skips the pixels between sparse samples.
fn next_pixel(samples: Samples, pixel: u32) -> u32 {
    return max(pixel + 1u, pixel_below(sample_place(samples, samples_below(samples, f32(pixel))), samples.size));
}

// Where four channels of an image or a box start, each of `area` elements. Past the last channel, that one repeats.
fn quad_planes(owner: u32, quad: u32, area: u32) -> vec4<u32> {
    return (owner * params.channels + min(4u * quad + vec4(0u, 1u, 2u, 3u), vec4(params.channels - 1u))) * area;
}

// What has no weight adds nothing, even if it is infinite.
fn weighed_channels(weight: f32, at: vec4<u32>) -> vec4<f32> {
    return select(vec4(0.0), weight * vec4(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w)), weight > 0.0);
}

fn add_channels(at: vec4<u32>, quad: u32, total: vec4<f32>) {
    for (var k = 0u; k < min(4u, params.channels - 4u * quad); k++) {
        store_sums(at[k], load_sums(at[k]) + total[k]);
    }
}

// (x, y, quad of channels, image or box) of the results that an invocation owns.
fn result_coordinates(thread: u32) -> vec4<u32> {
    let column = divide(thread, params.columns);
    let row = divide(column.x, params.rows);
    let quad = divide(row.x, params.quads);
    return vec4(column.y, row.y, quad.y, quad.x);
}

// Each invocation owns four channels of one bin.
fn pool_regions(thread: u32) {
    let own = result_coordinates(thread);
    let results = quad_planes(own.w, own.z, params.bins.x * params.bins.y) + own.y * params.bins.x + own.x;
    let corners = load_box(own.w);
    let image = load_images(own.w);
    var total = vec4(nan_if(0.0, true));
    if is_finite_box(corners) & (image < params.image_count) {
        let across = bin_samples(box_side(corners, 0u), own.x);
        let down = bin_samples(box_side(corners, 1u), own.y);
        let columns = pixel_range(across, 0u);
        let rows = pixel_range(down, 1u);
        if (columns.x >= columns.y) | (rows.x >= rows.y) {
            return;
        }
        let planes = quad_planes(image, own.z, params.sizes.x * params.sizes.y);
        total = vec4(0.0);
        for (var row = rows.x; row < rows.y; row = next_pixel(down, row)) {
            let row_weight = pixel_weight(down, row);
            for (var column = columns.x; column < columns.y; column = next_pixel(across, column)) {
                let weight = row_weight * pixel_weight(across, column);
                total += weighed_channels(weight, planes + row * params.sizes.x + column);
            }
        }
    }
    add_channels(results, own.z, total);
}

// How far from a pixel a sample may be and still weigh it, with room for rounding.
const SAMPLE_REACH = 1.0625;

// The bins whose samples may weigh a pixel.
fn bins_near(side: Side, pixel: u32, bins: u32) -> vec2<u32> {
    let bin_length = with_sign_of(max(abs(side.bin_length), 1e-12), side.bin_length);
    let ends = (opaque(f32(pixel) - side.start) + vec2(-SAMPLE_REACH, SAMPLE_REACH)) / bin_length;
    return vec2<u32>(clamp(vec2(min(ends.x, ends.y), max(ends.x, ends.y) + 1.0), vec2(0.0), vec2(f32(bins))));
}

// A bit set of the boxes that reach each column, then each row, then each image. Each invocation owns one word.
fn mark_regions(thread: u32) {
    let word = divide(thread, params.words);
    let axis = u32(word.x >= params.sizes.x);
    let pixel = word.x - axis * params.sizes.x;
    var bits = 0u;
    for (var region = 32u * word.y; region < min(32u * word.y + 32u, params.regions); region++) {
        let corners = load_box(region);
        var reaches = is_finite_box(corners);
        if pixel < params.sizes[axis] {
            let bins = bins_near(box_side(corners, axis), pixel, params.bins[axis]);
            reaches = reaches && bins.x < bins.y;
        } else {
            reaches = reaches && load_images(region) == pixel - params.sizes.y;
        }
        bits |= u32(reaches) << (region & 31u);
    }
    store_marks(thread, bits);
}

// What one box gives the pixel and channels of `own`.
fn region_share(own: vec4<u32>, region: u32) -> vec4<f32> {
    let corners = load_box(region);
    let across = box_side(corners, 0u);
    let down = box_side(corners, 1u);
    let columns = clamp(bins_near(across, own.x, params.bins.x), params.begin.xx, params.end.xx);
    let rows = clamp(bins_near(down, own.y, params.bins.y), params.begin.yy, params.end.yy);
    let planes = quad_planes(region, own.z, params.bins.x * params.bins.y);
    var total = vec4(0.0);
    for (var row = rows.x; row < rows.y; row++) {
        let row_weight = pixel_weight(bin_samples(down, row), own.y);
        for (var column = columns.x; column < columns.y; column++) {
            let weight = row_weight * pixel_weight(bin_samples(across, column), own.x);
            total += weighed_channels(weight, planes + row * params.bins.x + column);
        }
    }
    return total;
}

// The adjoint as a gather, so that sums keep their order. Each invocation owns four channels of one pixel, and visits
// the boxes that are marked for its column, its row and its image.
fn spread_regions(thread: u32) {
    let own = result_coordinates(thread);
    let lines = vec3(own.x, params.sizes.x + own.y, params.sizes.x + params.sizes.y + own.w) * params.words.x;
    var total = vec4(0.0);
    var is_reached = false;
    for (var word = params.begin.z >> 5u; 32u * word < params.end.z; word++) {
        var bits = load_marks(lines.x + word) & load_marks(lines.y + word) & load_marks(lines.z + word);
        for (; bits != 0u; bits &= bits - 1u) {
            let region = 32u * word + firstTrailingBit(bits);
            if (region >= params.begin.z) & (region < params.end.z) {
                total += region_share(own, region);
                is_reached = true;
            }
        }
    }
    if is_reached {
        let planes = quad_planes(own.w, own.z, params.sizes.x * params.sizes.y);
        add_channels(planes + own.y * params.sizes.x + own.x, own.z, total);
    }
}
