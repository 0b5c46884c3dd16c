// The steps around Stockham's passes: Bluestein's algorithm, and the transforms of real lines. Both buffers are
// [outer, length, inner], each with a length of its own.

struct LinePlace {
    outer: u32,
    k: u32,
    inner: u32,
}

fn line_place(thread: u32) -> LinePlace {
    let low = divide(thread, params.inner);
    let high = divide(low.x, params.threads_per_line);
    return LinePlace(high.x, high.y, low.y);
}

fn read_in_line(place: LinePlace, k: u32) -> Complex {
    return read_complex((place.outer * params.x_length + k) * params.inner.x + place.inner);
}

fn write_in_line(place: LinePlace, k: u32, z: Complex) {
    write_complex((place.outer * params.y_length + k) * params.inner.x + place.inner, z);
}

// exp(-pi i k^2 / n), where the order is 2n. k^2 would overflow, so it is reduced by Barrett's method, with
// floor(2^64 / order) from the host. The quotient is at most one short, which `root_of_unity` allows.
fn chirp(k: u32) -> Complex {
    let fraction = k * params.reciprocal.y + high_product(k, params.reciprocal.x);
    return directed(root_of_unity(k * k - high_product(k, fraction) * params.order));
}

// Multiplies the first n numbers by the chirp. Any more are zeros.
fn fft_chirp(thread: u32) {
    let place = line_place(thread);
    var z = Complex();
    if place.k < params.x_length {
        z = times(read_in_line(place, place.k), chirp(place.k)) * params.scale;
    }
    write_complex(thread, z);
}

// The line that Bluestein's algorithm convolves with: the conjugate chirp, from both ends.
fn fft_chirp_filter(k: u32) {
    let distance = min(k, params.y_length - k);
    let n = params.order / 2u;
    write_complex(k, select(Complex(), conjugate(chirp(min(distance, n))), distance < n));
}

fn fft_convolve(thread: u32) {
    write_complex(thread, times(read_complex(thread), bitcast<Complex>(load_response(line_place(thread).k))));
}

// Between the bins of a real line of odd length and a whole spectrum, whose upper half is dropped or made zeros.
fn fft_half_spectrum(thread: u32) {
    let place = line_place(thread);
    var z = Complex();
    if place.k < params.x_length {
        z = read_in_line(place, place.k);
    }
    write_complex(thread, select(z * params.weight, Complex(z.x, 0.0), place.k == 0u));
}

// A real line of length 2n is transformed as n complex numbers. This goes between their spectrum and its n + 1 bins,
// in either direction. An invocation owns bin k and its mirror image, which are made from the same two numbers.
fn fft_untangle(thread: u32) {
    let place = line_place(thread);
    let n = params.order / 2u;
    let mirror = n - place.k;
    let a = read_in_line(place, place.k);
    let b = conjugate(read_in_line(place, min(mirror, params.x_length - 1u)));
    let odd = times(a - b, directed(times_minus_i(root_of_unity(place.k))));
    var low = (a + b + odd) * params.weight;
    var high = conjugate(a + b - odd) * params.weight;
    if place.k == 0u {
        // The first bin and the last are real, and share the first complex number.
        let is_forward = params.y_length > n;
        low = select(Complex(a.x + b.x, a.x - b.x), Complex(a.x + a.y, 0.0), is_forward);
        high = Complex(a.x - a.y, 0.0);
    }
    write_in_line(place, place.k, low);
    if mirror < params.y_length {
        write_in_line(place, mirror, high);
    }
}
