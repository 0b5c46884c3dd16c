// The leaves of recursive elimination, each a narrow panel, and the update between them. All work in place on `a`.
// Panels count down the columns that are left: with `j` as the counter, FXC takes their barriers to be in varying flow.

fn in_a(seat: Seat, row: u32, column: u32) -> u32 {
    return cell(params.a_strides, seat.matrix, row, column);
}

// Right-looking LU with partial pivoting, of the columns from `first` to `end`. A team owns a matrix, and swaps whole rows.
fn lu_panel(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    for (var left = params.end - params.first; left > 0u; left--) {
        let j = params.end - left;
        var peak = no_peak();
        for (var i = j + seat.member; i < params.height; i += TEAM) {
            peak = with_candidate(peak, load_a(in_a(seat, i, j)), i);
        }
        peak = team_peak(seat, peak);
        team_barrier();
        if peak.y != j {
            swap_rows(seat, j, peak.y);
        }
        team_barrier();
        // Below a pivot of zero, all is zero already.
        let height = select(params.height, 0u, peak.x == 0u);
        for (var i = j + 1u + seat.member; i < height; i += TEAM) {
            let multiplier = div_f32(load_a(in_a(seat, i, j)), bitcast<f32>(peak.z));
            store_a(in_a(seat, i, j), multiplier);
            for (var k = j + 1u; k < params.end; k++) {
                store_a(in_a(seat, i, k), load_a(in_a(seat, i, k)) - multiplier * load_a(in_a(seat, j, k)));
            }
        }
        team_barrier();
    }
}

fn swap_rows(seat: Seat, one: u32, other: u32) {
    for (var k = seat.member; k < params.width; k += TEAM) {
        let kept = load_a(in_a(seat, one, k));
        store_a(in_a(seat, one, k), load_a(in_a(seat, other, k)));
        store_a(in_a(seat, other, k), kept);
    }
    if seat.member == 0u {
        let start = seat.matrix * params.height;
        let kept = load_rows(start + one);
        store_rows(start + one, load_rows(start + other));
        store_rows(start + other, kept);
        store_parity(seat.matrix, -load_parity(seat.matrix));
    }
}

// Left-looking Cholesky of the same panel, with zeros above it. A pivot that is not positive leaves NaN on the diagonal.
fn cholesky_panel(group: u32, lane: u32) {
    let seat = take_seat(group, lane);
    for (var left = params.end - params.first; left > 0u; left--) {
        let j = params.end - left;
        let pivot = less_earlier_columns(seat, j, j);
        let root = nan_if(sqrt_f32(pivot), !is_above_zero(pivot));
        for (var i = j + 1u + seat.member; i < params.height; i += TEAM) {
            store_a(in_a(seat, i, j), div_f32(less_earlier_columns(seat, i, j), root));
        }
        team_barrier();
        for (var i = seat.member; i <= j; i += TEAM) {
            store_a(in_a(seat, i, j), select(0.0, root, i == j));
        }
    }
}

fn less_earlier_columns(seat: Seat, i: u32, j: u32) -> f32 {
    var rest = load_a(in_a(seat, i, j));
    for (var k = params.first; k < j; k++) {
        rest -= load_a(in_a(seat, i, k)) * load_a(in_a(seat, j, k));
    }
    return rest;
}

// Forward substitution with the lower triangle of `t`. A thread owns a column of `a`.
fn substitute(thread: u32) {
    let own = divide(thread, params.width);
    for (var i = 0u; i < params.height; i++) {
        var rest = load_a(cell(params.a_strides, own.x, i, own.y));
        for (var k = 0u; k < i; k++) {
            rest -= load_t(cell(params.t_strides, own.x, i, k)) * load_a(cell(params.a_strides, own.x, k, own.y));
        }
        if params.is_unit == 0u {
            rest = div_f32(rest, load_t(cell(params.t_strides, own.x, i, i)));
        }
        store_a(cell(params.a_strides, own.x, i, own.y), rest);
    }
}

// The matrix, row and column of a thread that owns one element.
fn own_element(thread: u32) -> vec3<u32> {
    let columns = divide(thread, params.width);
    return vec3(divide(columns.x, params.height), columns.y);
}

fn subtract_block(thread: u32) {
    let own = own_element(thread);
    let at = cell(params.a_strides, own.x, own.y, own.z);
    store_a(at, load_a(at) - load_x(thread));
}

// a = x[rows], or a[rows] = x.
fn permute_rows(thread: u32) {
    let own = own_element(thread);
    let both = vec2(bitcast<u32>(load_rows(own.x * params.height.x + own.y)), own.y);
    let rows = select(both, both.yx, params.is_inverse != 0u);
    store_a(cell(params.a_strides, own.x, rows.y, own.z), load_x(cell(params.x_strides, own.x, rows.x, own.z)));
}
