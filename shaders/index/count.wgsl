// Counts how often each row is named. A workgroup owns a run of one list of row ids. Integer atomics give the same
// sums in any order.

// Privatisation: a group counts the first rows in its own memory, so that few rows do not make all groups contend.
var<workgroup> own_counts: array<atomic<u32>, OWN_ROWS>;

fn count_rows(group: u32, lane: u32) {
    let run = divide(group, params.runs);
    let own_rows = min(params.rows, OWN_ROWS);
    for (var row = lane; row < own_rows; row += LANES) {
        atomicStore(&own_counts[row], 0u);
    }
    workgroupBarrier();
    let end = min((run.y + 1u) * RUN, params.entries);
    for (var entry = run.y * RUN + lane; entry < end; entry += LANES) {
        let row = load_row_ids(run.x * params.entries + entry);
        if row < own_rows {
            atomicAdd(&own_counts[row], 1u);
        } else if row < params.rows {
            atomic_add_counts(run.x * params.rows + row, 1u);
        }
    }
    workgroupBarrier();
    for (var row = lane; row < own_rows; row += LANES) {
        let count = atomicLoad(&own_counts[row]);
        if count > 0u {
            atomic_add_counts(run.x * params.rows + row, count);
        }
    }
}

// x as a 64-bit fixed-point number. A value with the exponent `top` fills all but `spare` bits.
fn fixed_point(x: f32, top: i32, spare: u32) -> vec2<u32> {
    let dropped = bitcast<u32>(top - float_exponent(x)) + spare;
    return negate_wide_if(shift_right_u64(vec2(0u, float_significand(x) << 8u), vec2(dropped, 0u)), has_sign_bit(x));
}

// floor((x - low) * bins / (high - low)), or NO_INDEX outside the range. In f32, a value near an edge would cross it.
fn histogram_bin(x: f32, low: f32, high: f32, bins: u32) -> u32 {
    let top = max(float_exponent(low), float_exponent(high));
    let spare = 34u - countLeadingZeros(bins);
    let start = fixed_point(low, top, spare);
    let distance = sub_u64(fixed_point(x, top, spare), start);
    let bin = quotient_wide(mul_u64(distance, vec2(bins, 0u)), sub_u64(fixed_point(high, top, spare), start)).x;
    return select(NO_INDEX, min(bin, bins - 1u), (le_f32(low, x) & le_f32(x, high)) == 1u);
}
