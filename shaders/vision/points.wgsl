// Interpolates images at arbitrary points. A point is a weighted sum of taps: `width` pixels along each axis, whose
// weights are polynomials in the point's fraction of a pixel. So a derivative by the point, of any order, is the same
// sum with those polynomials differentiated. Vectors of axes are (x, y, z).

const PADDING_ZEROS = 0u;
const PADDING_REFLECT = 2u;

// Past any image, and small enough for a reflection to stay finite.
const FARTHEST_PLACE = 0x1p30f;

struct AxisTaps {
    // NO_INDEX outside the image.
    pixels: vec4<u32>,
    weights: vec4<f32>,
}

struct PointTaps {
    x: AxisTaps,
    y: AxisTaps,
    z: AxisTaps,
}

// Where padding moves a place along an axis of `size` pixels, and the slope of that.
fn padded_place(place: f32, size: f32) -> vec2<f32> {
    var moved = vec2(place, 1.0);
    if params.padding == PADDING_REFLECT {
        let period = max(2.0 * (size - 1.0 + 2.0 * params.margin), 1.0);
        let turn = opaque(place + params.margin) - period * floor((place + params.margin) / period);
        moved = select(vec2(opaque(period - turn), -1.0), vec2(turn, 1.0), 2.0 * turn < period);
        moved.x -= params.margin;
    }
    if params.padding != PADDING_ZEROS {
        let is_inside = (moved.x > 0.0) & (moved.x < size - 1.0);
        moved = vec2(clamp(moved.x, 0.0, size - 1.0), select(0.0, moved.y, is_inside));
    }
    return moved;
}

// Column k holds each tap's coefficient of t^k. The cubic is Keys' kernel with a = -0.75.
fn tap_polynomials(width: u32) -> mat4x4<f32> {
    if width == 4u {
        return mat4x4<f32>(
            vec4(0.0, 1.0, 0.0, 0.0),
            vec4(-0.75, 0.0, 0.75, 0.0),
            vec4(1.5, -2.25, 1.5, -0.75),
            vec4(-0.75, 1.25, -1.25, 0.75),
        );
    }
    return mat4x4<f32>(vec4(1.0, 0.0, 0.0, 0.0), vec4(-1.0, 1.0, 0.0, 0.0) * f32(width - 1u), vec4(0.0), vec4(0.0));
}

fn axis_taps(coordinate: f32, axis: u32, width: u32) -> AxisTaps {
    let size = f32(params.sizes[axis]);
    var place = coordinate;
    var slope = 1.0;
    if params.is_normalized == 1u {
        slope = 0.5 * (size - 1.0) + params.margin;
        // An axis of one pixel may have a slope of zero, which must not meet an infinity.
        place = (clamp(coordinate, -FARTHEST_PLACE, FARTHEST_PLACE) + 1.0) * slope - params.margin;
    }
    place = clamp(place, -FARTHEST_PLACE, FARTHEST_PLACE);
    // As in PyTorch, padding moves each tap of a cubic, and otherwise the place itself.
    if width < 4u {
        let moved = padded_place(place, size);
        place = moved.x;
        slope *= moved.y;
    }
    let whole = select(floor(place), round_f32(place), width == 1u);
    var pixels = whole + vec4(0.0, 1.0, 2.0, 3.0);
    if width == 4u {
        pixels = vec4(
            padded_place(whole - 1.0, size).x,
            padded_place(whole, size).x,
            padded_place(whole + 1.0, size).x,
            padded_place(whole + 2.0, size).x,
        );
    }
    var terms = tap_polynomials(width);
    for (var order = 0u; order < params.orders[axis]; order++) {
        terms = mat4x4<f32>(terms[1] * slope, terms[2] * (2.0 * slope), terms[3] * (3.0 * slope), vec4(0.0));
    }
    let t = place - whole;
    let weights = terms[0] + t * (terms[1] + t * (terms[2] + t * terms[3]));
    let positions = select(vec4<u32>(max(pixels, vec4(0.0))), vec4(NO_INDEX), pixels < vec4(0.0));
    return AxisTaps(select(vec4(NO_INDEX), positions, positions < vec4(params.sizes[axis])), weights);
}

// A point with a NaN moves into the image, where its weights pass the NaN on.
fn point_taps(point: u32, width: u32) -> PointTaps {
    let at = point * params.axes;
    let given = vec3(load_places(at), load_places(at + 1u), load_places(at + params.axes - 1u));
    let is_lost = !are_ordered(given.x, given.y) | is_not_a_number(given.z);
    let place = select(given, vec3(0.0), is_lost);
    var z = AxisTaps(vec4(0u), vec4(1.0));
    if params.axes == 3u {
        z = axis_taps(place.z, 2u, width);
    }
    z.weights *= nan_if(1.0, is_lost);
    return PointTaps(axis_taps(place.x, 0u, width), axis_taps(place.y, 1u, width), z);
}

// A pixel's position in its plane, or NO_INDEX.
fn tap_position(x: u32, y: u32, z: u32) -> u32 {
    return select((z * params.sizes.y + y) * params.sizes.x + x, NO_INDEX, max(max(x, y), z) == NO_INDEX);
}

// Each invocation owns four channels of one point, which share its taps.
fn sample_points(thread: u32) {
    let point = divide(thread, params.points);
    let quad = divide(point.x, params.quads);
    let image = load_images(quad.x);
    let taps = point_taps(quad.x * params.points.x + point.y, WIDTH);
    let channels = 4u * quad.y + vec4(0u, 1u, 2u, 3u);
    let planes = (image * params.channels + min(channels, vec4(params.channels - 1u))) * params.sizes.w;
    var total = vec4(0.0);
    for (var layer = 0u; layer < select(0u, params.layers, image < params.image_count); layer++) {
        for (var row = 0u; row < WIDTH; row++) {
            for (var column = 0u; column < WIDTH; column++) {
                let position = tap_position(taps.x.pixels[column], taps.y.pixels[row], taps.z.pixels[layer]);
                if position != NO_INDEX {
                    let at = planes + position;
                    let weight = taps.x.weights[column] * taps.y.weights[row] * taps.z.weights[layer];
                    total += weight * vec4(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w));
                }
            }
        }
    }
    for (var k = 0u; k < min(4u, params.channels - channels.x); k++) {
        store_y((quad.x * params.channels + channels.x + k) * params.points.x + point.y, total[k]);
    }
}

// Each invocation owns the taps of one point. Their ids number the pixels of all images, and one more for no pixel.
fn list_taps(thread: u32) {
    let point = divide(thread, params.points);
    let image = load_images(point.x);
    let taps = point_taps(thread, params.width);
    var at = point.x * params.layers * params.width * params.width * params.points.x + point.y;
    for (var layer = 0u; layer < params.layers; layer++) {
        for (var row = 0u; row < params.width; row++) {
            for (var column = 0u; column < params.width; column++) {
                let position = tap_position(taps.x.pixels[column], taps.y.pixels[row], taps.z.pixels[layer]);
                let is_pixel = (position != NO_INDEX) & (image < params.image_count);
                store_ids(at, select(params.image_count * params.sizes.w, image * params.sizes.w + position, is_pixel));
                store_weights(at, taps.x.weights[column] * taps.y.weights[row] * taps.z.weights[layer]);
                at += params.points.x;
            }
        }
    }
}
