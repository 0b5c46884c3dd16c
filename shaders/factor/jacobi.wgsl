// Jacobi's method in registers, for square matrices of side 4 or less, which are padded with zeros. A thread owns one.
// Vectors are stored as rows.

alias Columns = array<vec4<f32>, 4>;

// Convergence is quadratic, and takes about five.
const MOST_SWEEPS = 10u;
// Beside an element of 1, as the matrix is scaled to have, this is nothing, and its square is still a normal number.
const NEGLIGIBLE = 1e-18;

var<private> work: Columns;
var<private> turns: Columns;
var<private> keys: array<f32, 4>;
var<private> has_turned: bool;

fn unit_columns() -> Columns {
    return Columns(vec4(1.0, 0.0, 0.0, 0.0), vec4(0.0, 1.0, 0.0, 0.0), vec4(0.0, 0.0, 1.0, 0.0), vec4(0.0, 0.0, 0.0, 1.0));
}

fn transposed(x: Columns) -> Columns {
    let flipped = transpose(mat4x4(x[0], x[1], x[2], x[3]));
    return Columns(flipped[0], flipped[1], flipped[2], flipped[3]);
}

fn load_padded(matrix: u32, row: u32, column: u32) -> f32 {
    if max(row, column) >= params.side {
        return 0.0;
    }
    return load_a((matrix * params.side + row) * params.side + column);
}

fn load_square(matrix: u32) {
    for (var j = 0u; j < FOUR; j++) {
        work[j] = vec4(
            load_padded(matrix, 0u, j), load_padded(matrix, 1u, j), load_padded(matrix, 2u, j), load_padded(matrix, 3u, j),
        );
    }
    turns = unit_columns();
}

// A Givens rotation of two columns, by (cosine, sine).
fn turned(x: Columns, p: u32, q: u32, turn: vec2<f32>) -> Columns {
    var y = x;
    y[p] = turn.x * x[p] - turn.y * x[q];
    y[q] = turn.y * x[p] + turn.x * x[q];
    return y;
}

// The smaller rotation that makes [[first, cross], [cross, second]] diagonal.
fn jacobi_turn(first: f32, second: f32, cross_term: f32) -> vec2<f32> {
    let is_needed = abs(cross_term) > max(1e-7 * sqrt(abs(first * second)), NEGLIGIBLE);
    let half_gap = 0.5 * (second - first);
    let tangent = cross_term / (half_gap + with_sign_of(length(vec2(half_gap, cross_term)), half_gap));
    has_turned |= is_needed;
    return select(vec2(1.0, 0.0), vec2(1.0, tangent) * inverseSqrt(1.0 + tangent * tangent), is_needed);
}

// Two-sided: zeroes an element of a symmetric matrix and its mirror image.
fn annihilate(p: u32, q: u32) {
    let turn = jacobi_turn(work[p][p], work[q][q], 0.5 * (work[p][q] + work[q][p]));
    work = turned(transposed(turned(work, p, q, turn)), p, q, turn);
    turns = turned(turns, p, q, turn);
}

// One-sided (Hestenes): makes two columns orthogonal.
fn orthogonalize(p: u32, q: u32) {
    let turn = jacobi_turn(dot(work[p], work[p]), dot(work[q], work[q]), dot(work[p], work[q]));
    work = turned(work, p, q, turn);
    turns = turned(turns, p, q, turn);
}

fn converge() {
    for (var sweep = 0u; sweep < MOST_SWEEPS; sweep++) {
        has_turned = false;
        PAIR(0u, 1u); PAIR(2u, 3u); PAIR(0u, 2u); PAIR(1u, 3u); PAIR(0u, 3u); PAIR(1u, 2u);
        if !has_turned {
            break;
        }
    }
}

fn exchanged(x: Columns, p: u32, q: u32, is_swapped: bool) -> Columns {
    var y = x;
    y[p] = select(x[p], x[q], is_swapped);
    y[q] = select(x[q], x[p], is_swapped);
    return y;
}

// Negating the keys to sort downwards would make FXC emit a swap that is not valid.
fn order_pair(p: u32, q: u32, descends: bool) {
    let pair = vec2(keys[p], keys[q]);
    let is_swapped = select((pair.x > pair.y), (pair.x < pair.y), descends) & (q < params.side);
    work = exchanged(work, p, q, is_swapped);
    turns = exchanged(turns, p, q, is_swapped);
    keys[p] = select(pair.x, pair.y, is_swapped);
    keys[q] = select(pair.y, pair.x, is_swapped);
}

// A sorting network, which leaves the padding last.
fn sort_columns(descends: bool) {
    order_pair(0u, 1u, descends); order_pair(2u, 3u, descends);
    order_pair(0u, 2u, descends); order_pair(1u, 3u, descends);
    order_pair(1u, 2u, descends);
}

fn store_spectrum(matrix: u32) {
    for (var j = 0u; j < FOUR; j++) {
        if j < params.side {
            store_values(matrix * params.side + j, keys[j]);
        }
        for (var i = 0u; i < FOUR; i++) {
            if max(i, j) < params.side {
                store_v((matrix * params.side + j) * params.side + i, turns[j][i]);
            }
        }
    }
}

fn small_eigh(matrix: u32) {
    load_square(matrix);
    converge();
    for (var j = 0u; j < FOUR; j++) {
        keys[j] = work[j][j];
    }
    sort_columns(false);
    store_spectrum(matrix);
}

// One step of a QR factorisation whose rows are the columns of `work`: zeroes element p of row q.
fn eliminate(p: u32, q: u32) {
    let pair = vec2(work[p][p], -work[q][p]);
    let turn = select(vec2(1.0, 0.0), pair * inverseSqrt(dot(pair, pair)), abs(pair.y) > NEGLIGIBLE);
    work = turned(work, p, q, turn);
    turns = turned(turns, p, q, turn);
}

// The orthogonal columns are U S. Taking U from their QR factorisation keeps it orthonormal where S is zero.
fn small_svd(matrix: u32) {
    load_square(matrix);
    converge();
    for (var j = 0u; j < FOUR; j++) {
        keys[j] = sqrt_f32(dot(work[j], work[j]));
    }
    sort_columns(true);
    store_spectrum(matrix);
    work = transposed(work);
    turns = unit_columns();
    eliminate(0u, 1u); eliminate(0u, 2u); eliminate(0u, 3u); eliminate(1u, 2u); eliminate(1u, 3u); eliminate(2u, 3u);
    for (var j = 0u; j < FOUR; j++) {
        for (var i = 0u; i < FOUR; i++) {
            if max(i, j) < params.side {
                store_u((matrix * params.side + j) * params.side + i, negate_float_if(turns[j][i], work[j][j] < 0.0));
            }
        }
    }
}
