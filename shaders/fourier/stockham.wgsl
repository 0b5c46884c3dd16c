// One pass of Stockham's FFT, which needs no bit reversal: it joins RADIX transforms into one that is RADIX times as
// long. An invocation owns one butterfly, which it holds in registers as a ROWS x COLUMNS matrix (Cooley and Tukey).
// Neighbouring invocations read neighbouring numbers, and write them in runs of `params.span`.

fn load_points(butterfly: u32) {
    let stride = params.stride.x;
    let place = divide(butterfly, params.stride);
    let first = place.x * stride * RADIX + place.y;
    for (var k = 0u; k < RADIX; k++) {
        points[k] = directed(read_complex(first + k * stride));
    }
}

// Point k turns by k times `phase`. Each factor is the product of two exact roots, so errors do not pile up as they
// would in a chain of powers.
fn twiddle_points(phase: u32) {
    var of_column: array<Complex, COLUMNS>;
    for (var column = 0u; column < COLUMNS; column++) {
        if column > 0u {
            of_column[column] = root_of_unity(phase * column);
            points[column] = times(points[column], of_column[column]);
        }
    }
    for (var row = 0u; row < ROWS; row++) {
        if row > 0u {
            let of_row = root_of_unity(phase * (row * COLUMNS));
            for (var column = 0u; column < COLUMNS; column++) {
                let at = row * COLUMNS + column;
                points[at] = times(points[at], select(times(of_row, of_column[column]), of_row, column == 0u));
            }
        }
    }
}

fn transform_points() {
    for (var column = 0u; column < COLUMNS; column++) {
        DOWN(column, COLUMNS);
    }
    for (var row = 0u; row < ROWS; row++) {
        for (var column = 0u; column < COLUMNS; column++) {
            if row * column > 0u {
                let at = row * COLUMNS + column;
                points[at] = times(points[at], bitcast<Complex>(params.roots[row * column].xy));
            }
        }
        ACROSS(row * COLUMNS, 1u);
    }
}

// The transform leaves the matrix transposed.
fn result_point(k: u32) -> Complex {
    return directed(points[k % ROWS * COLUMNS + k / ROWS]) * params.scale;
}

fn fft_pass(butterfly: u32) {
    let span = params.span.x;
    let place = divide(butterfly, params.span);
    load_points(butterfly);
    twiddle_points(divide(place.y, params.inner).x);
    transform_points();
    for (var k = 0u; k < RADIX; k++) {
        write_complex((place.x * RADIX + k) * span + place.y, result_point(k));
    }
}

// An odd pitch avoids bank conflicts.
const PITCH = RADIX | 1u;

var<workgroup> staged: array<Complex, LANES * PITCH>;

// A pass whose span is 1, where each lane's results are adjacent. They go through workgroup memory, so that the stores
// are coalesced.
fn fft_first_pass(group: u32, lane: u32) {
    load_points(min(group * LANES + lane, params.butterflies - 1u));
    transform_points();
    for (var k = 0u; k < RADIX; k++) {
        staged[lane * PITCH + k] = result_point(k);
    }
    workgroupBarrier();
    for (var k = 0u; k < RADIX; k++) {
        let at = k * LANES + lane;
        if group * LANES + at / RADIX < params.butterflies {
            write_complex(group * LANES * RADIX + at, staged[at / RADIX * PITCH + at % RADIX]);
        }
    }
}
