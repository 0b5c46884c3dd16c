// Householder reflectors, each a row `v` for which I - v vᵀ is orthogonal. A team owns a row of `a`, and each member
// stores only the elements that it loaded.

fn in_row(seat: Seat, column: u32) -> u32 {
    return cell(params.a_strides, seat.matrix, seat.line, column);
}

// Kahan's summation, on (sum, lost part). The roundings of equal terms would otherwise add up, and cost orthogonality.
fn compensated(total: vec2<f32>, term: f32) -> vec2<f32> {
    let owed = opaque(term + total.y);
    let sum = opaque(total.x + owed);
    return vec2(sum, owed - opaque(sum - total.x));
}

fn row_peak(seat: Seat) -> vec4<u32> {
    var peak = no_peak();
    for (var i = seat.member; i < params.length; i += TEAM) {
        peak = with_candidate(peak, load_a(in_row(seat, i)), i);
    }
    return team_peak(seat, peak);
}

// Finds the reflector that takes the row to (norm, 0, 0, ..), and stores both.
fn make_reflector(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    let peak = bitcast<f32>(row_peak(seat).x);
    let head = scale_down(load_a(in_row(seat, 0u)), peak);
    var squares = vec2(0.0);
    for (var i = seat.member; i < params.length; i += TEAM) {
        let x = scale_down(load_a(in_row(seat, i)), peak);
        squares = compensated(squares, select(x * x, 0.0, i == 0u));
    }
    let tail = team_sum(seat, squares.x);
    let norm = sqrt_f32(head * head + tail);
    // Parlett's form of head - norm, which does not cancel. A negligible tail needs no reflection.
    let is_negative = is_below_zero(head);
    let is_identity = !is_negative & (magnitude_bits(tail) < bitcast<u32>(1e-20f));
    let first = select(-tail / (head + norm), head - norm, is_negative);
    let factor = sqrt(div_f32(2.0, first * first + tail));
    team_barrier();
    for (var i = seat.member; i < params.length; i += TEAM) {
        let x = select(scale_down(load_a(in_row(seat, i)), peak), first, i == 0u);
        store_v(cell(params.v_strides, seat.matrix, 0u, i), select(x * factor, 0.0, is_identity));
        store_a(in_row(seat, i), select(0.0, scale_back(norm, peak), i == 0u));
    }
}

// Applies `count` reflectors in turn.
fn reflect_rows(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    for (var k = 0u; k < params.count; k++) {
        var own = vec2(0.0);
        for (var i = seat.member; i < params.length; i += TEAM) {
            own = compensated(own, load_a(in_row(seat, i)) * load_v(cell(params.v_strides, seat.matrix, k, i)));
        }
        let along = team_sum(seat, own.x);
        for (var i = seat.member; i < params.length; i += TEAM) {
            let at = in_row(seat, i);
            store_a(at, load_a(at) - along * load_v(cell(params.v_strides, seat.matrix, k, i)));
        }
    }
}

// Negates the row if its element of greatest magnitude is negative, and with it the first `partners` elements of `v`'s.
fn orient_rows(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    if is_below_zero(bitcast<f32>(row_peak(seat).z)) {
        for (var i = seat.member; i < params.length; i += TEAM) {
            store_a(in_row(seat, i), -load_a(in_row(seat, i)));
        }
        for (var i = seat.member; i < params.partners; i += TEAM) {
            let at = cell(params.v_strides, seat.matrix, seat.line, i);
            store_v(at, -load_v(at));
        }
    }
}
