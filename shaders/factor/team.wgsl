// Teams of lanes that each own a line: a vector, or a whole matrix. A group holds LINES teams, whose lanes interleave so
// that neighbouring lines are read together. A team of one needs no barrier.

const TEAM = LANES / LINES;
// Past the end of any line, so a team that has none skips its loops, and still meets each barrier.
const IDLE = 0x40000000u;

const FOLD_SUM = 0u;
const FOLD_PRODUCT = 1u;
const FOLD_GREATEST = 2u;

struct Seat {
    matrix: u32,
    line: u32,
    member: u32,
    lane: u32,
}

var<workgroup> team_values: array<vec4<u32>, LANES>;

fn take_seat(group: u32, lane: u32) -> Seat {
    let line = group * LINES + lane % LINES;
    let parts = divide(min(line, params.all_lines - 1u), params.lines);
    return Seat(parts.x, parts.y, select(IDLE, lane / LINES, line < params.all_lines), lane);
}

// Where an element lies in a view of matrices.
fn cell(strides: vec4<u32>, matrix: u32, row: u32, column: u32) -> u32 {
    return matrix * strides.x + row * strides.y + column * strides.z;
}

// Shows each member what the others have stored.
fn team_barrier() {
    if TEAM > 1u {
        storageBarrier();
    }
}

fn fold_pair(how: u32, a: vec4<u32>, b: vec4<u32>) -> vec4<u32> {
    if how == FOLD_GREATEST {
        return select(a, b, (b.x > a.x) | ((b.x == a.x) & (b.y < a.y)));
    }
    let x = bitcast<vec4<f32>>(a);
    let y = bitcast<vec4<f32>>(b);
    return bitcast<vec4<u32>>(select(x + y, x * y, how == FOLD_PRODUCT));
}

// A tree reduction, whose result every member gets.
fn team_fold(how: u32, seat: Seat, own: vec4<u32>) -> vec4<u32> {
    if TEAM == 1u {
        return own;
    }
    workgroupBarrier();
    team_values[seat.lane] = own;
    for (var reach = LANES / 2u; reach >= LINES; reach /= 2u) {
        workgroupBarrier();
        if seat.lane < reach {
            team_values[seat.lane] = fold_pair(how, team_values[seat.lane], team_values[seat.lane + reach]);
        }
    }
    workgroupBarrier();
    return team_values[seat.lane % LINES];
}

fn team_sums(seat: Seat, own: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(team_fold(FOLD_SUM, seat, bitcast<vec4<u32>>(own)));
}

fn team_sum(seat: Seat, own: f32) -> f32 {
    return team_sums(seat, vec4(own)).x;
}

// The first element of greatest magnitude, which NaN has, as (magnitude, position, bits, 0).
fn no_peak() -> vec4<u32> {
    return vec4(0u, IDLE, 0u, 0u);
}

fn with_candidate(peak: vec4<u32>, x: f32, position: u32) -> vec4<u32> {
    return fold_pair(FOLD_GREATEST, peak, vec4(magnitude_bits(x), position, bitcast<u32>(x), 0u));
}

fn team_peak(seat: Seat, own: vec4<u32>) -> vec4<u32> {
    return team_fold(FOLD_GREATEST, seat, own);
}
