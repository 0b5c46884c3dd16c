// Cuppen's divide and conquer for the eigenvectors of a symmetric tridiagonal matrix. A merge solves diag(poles) + z zᵀ:
// its eigenvalues are the roots of the secular equation 1 + Σ z[i]² / (poles[i] - λ) = 0. Following Gu and Eisenstat, z is
// then fitted to those roots, which makes the vectors orthogonal however close the roots are.
//
// Deflation would make sizes depend on the data. Instead the problem is perturbed, by far less than a rounding: no z is
// below LEAST_Z, and pole i is moved by i * SEPARATION. That term is never added to a pole, only to a difference of two,
// and a root is kept as an offset from its nearest pole, so every difference has full relative accuracy.

const LEAST_Z = 0x1p-32f;
const SEPARATION = 0x1p-40f;
// These bound any offset, given the two above and elements below 2.
const LEAST_OFFSET = 0x1p-112f;
const GREATEST_OFFSET = 8.0;
// The diagonal of the padding, which lies above every true eigenvalue and so sorts last.
const PADDING = 16.0;
// Each cuts a range of fewer than 2^30 floats to a fifth.
const SEARCHES = 14u;

fn diagonal_at(seat: Seat, i: u32) -> f32 {
    return load_diagonal(cell(params.diagonal_strides, seat.matrix, 0u, min(i, params.size - 1u)));
}

// What joins i and i + 1, which is zero past either end.
fn coupling_at(seat: Seat, i: u32) -> f32 {
    if i >= params.size - 1u {
        return 0.0;
    }
    return load_couplings(cell(params.couplings_strides, seat.matrix, 0u, i));
}

// Scales a matrix and tears it into dense leaves, each less the rank-one ties to its neighbours. A team owns a matrix.
fn tear(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    var greatest = no_peak();
    for (var i = seat.member; i < params.size; i += TEAM) {
        greatest = with_candidate(with_candidate(greatest, diagonal_at(seat, i), i), coupling_at(seat, i), i);
    }
    let peak = bitcast<f32>(team_peak(seat, greatest).x);
    if seat.member == 0u {
        store_peaks(seat.matrix, peak);
    }
    let side = params.leaf.x;
    for (var i = seat.member; i < params.padded; i += TEAM) {
        let row = seat.matrix * params.padded + i;
        let within = divide(i, params.leaf).y;
        let before = scale_down(coupling_at(seat, i - 1u), peak);
        let after = scale_down(coupling_at(seat, i), peak);
        let torn = select(0.0, abs(before), within == 0u) + select(0.0, abs(after), within == side - 1u);
        let own = select(PADDING, scale_down(diagonal_at(seat, i), peak) - torn, i < params.size);
        for (var k = 0u; k < side; k++) {
            let beside = select(select(0.0, before, k + 1u == within), after, k == within + 1u);
            store_leaves(row * side + k, select(beside, own, k == within));
        }
        store_ties(row, after);
    }
}

// Merges the eigenvalues of two halves by counting ranks. z is the ends of their vectors that the tie joins.
fn sort_poles(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    let start = seat.matrix * params.size;
    let value = load_values(start + seat.line);
    var before = 0.0;
    for (var i = seat.member; i < params.size; i += TEAM) {
        let other = float_order(load_values(start + i));
        before += f32((other < float_order(value)) | ((other == float_order(value)) & (i < seat.line)));
    }
    let rank = start + u32(team_sum(seat, before));
    if seat.member == 0u {
        let half = params.size / 2u;
        let tie = load_ties(start + half - 1u);
        let is_second = seat.line >= half;
        let end = load_vectors((start + seat.line) * half + select(half - 1u, 0u, is_second));
        let z = negate_float_if(end * sqrt(abs(tie)), is_second & has_sign_bit(tie));
        store_poles(rank, value);
        store_z(rank, with_sign_of(max(abs(z), LEAST_Z), z));
        store_sources(rank, seat.line);
    }
}

// A point of the axis, as pole `origin`, whose value is `pole`, plus `offset`.
struct Anchored {
    origin: u32,
    pole: f32,
    offset: f32,
}

fn pole_at(seat: Seat, i: u32) -> Anchored {
    return Anchored(i, load_poles(seat.matrix * params.size + i), 0.0);
}

fn root_at(seat: Seat, j: u32) -> Anchored {
    let offset = load_offsets(seat.matrix * params.size + j);
    var root = pole_at(seat, j + u32(has_sign_bit(offset)));
    root.offset = offset;
    return root;
}

// pole - point.
fn separation(pole: Anchored, point: Anchored) -> f32 {
    let apart = opaque(pole.pole - point.pole) + f32(i32(pole.origin) - i32(point.origin)) * SEPARATION;
    return opaque(apart) - point.offset;
}

// The secular function at four offsets from a pole.
fn secular(seat: Seat, origin: Anchored, offsets: vec4<f32>) -> vec4<f32> {
    var sums = vec4(0.0);
    for (var i = seat.member; i < params.size; i += TEAM) {
        let z = load_z(seat.matrix * params.size + i);
        sums += (z * z) / (opaque(separation(pole_at(seat, i), origin)) - offsets);
    }
    return 1.0 + team_sums(seat, sums);
}

// Root j lies between poles j and j + 1, where the function rises. Searching the bits of its offset needs no safeguard,
// and takes the same number of steps for every root.
fn find_roots(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    let is_last = seat.line == params.size - 1u;
    let below = pole_at(seat, seat.line);
    let above = pole_at(seat, seat.line + u32(!is_last));
    let reach = select(0.5 * separation(above, below), GREATEST_OFFSET, is_last);
    let is_upper = (secular(seat, below, vec4(reach)).x < 0.0) & !is_last;
    let origin = pole_at(seat, seat.line + u32(is_upper));
    let direction = select(1.0, -1.0, is_upper);
    var near = bitcast<u32>(LEAST_OFFSET);
    var far = bitcast<u32>(reach);
    for (var search = 0u; search < SEARCHES; search++) {
        let stride = (far - near + 4u) / 5u;
        let probes = min(near + stride * vec4(1u, 2u, 3u, 4u), vec4(far));
        let is_short = direction * secular(seat, origin, direction * bitcast<vec4<f32>>(probes)) < vec4(0.0);
        let passed = select(vec4(0u), vec4(1u), is_short);
        near = min(near + stride * (passed.x + passed.y + passed.z + passed.w), far);
        far = min(near + stride, far);
    }
    if seat.member == 0u {
        let offset = negate_float_if(bitcast<f32>(far), is_upper);
        let ceiling = select(above.pole, 2.0 * PADDING, is_last);
        store_offsets(seat.matrix * params.size + seat.line, offset);
        store_values(seat.matrix * params.size + seat.line, min(max(origin.pole + offset, below.pole), ceiling));
    }
}

// Löwner's formula: the z for which the roots that were found are exact. Each factor but the last is below 1.
fn fit_weights(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    let own = pole_at(seat, seat.line);
    var product = 1.0;
    for (var j = seat.member; j < params.size - 1u; j += TEAM) {
        let other = pole_at(seat, j + u32(j >= seat.line));
        product *= div_f32(separation(own, root_at(seat, j)), separation(own, other));
    }
    product = bitcast<f32>(team_fold(FOLD_PRODUCT, seat, vec4(bitcast<u32>(product))).x);
    if seat.member == 0u {
        let at = seat.matrix * params.size + seat.line;
        store_z(at, with_sign_of(sqrt(abs(product * separation(own, root_at(seat, params.size - 1u)))), load_z(at)));
    }
}

// The offset is the least of the separations, so multiplying by it keeps the squares in range.
fn vector_element(seat: Seat, root: Anchored, i: u32) -> f32 {
    return load_z(seat.matrix * params.size + i) * opaque(root.offset / separation(pole_at(seat, i), root));
}

// Row j is root j's vector, in the basis of the halves' vectors.
fn mix_vectors(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    let start = seat.matrix * params.size;
    let root = root_at(seat, seat.line);
    var squares = 0.0;
    for (var i = seat.member; i < params.size; i += TEAM) {
        let x = vector_element(seat, root, i);
        squares += x * x;
    }
    let factor = inverseSqrt(team_sum(seat, squares));
    for (var i = seat.member; i < params.size; i += TEAM) {
        store_mixing((start + seat.line) * params.size + load_sources(start + i), vector_element(seat, root, i) * factor);
    }
}
