// Prefix sums along the middle axis of x[outer, length, inner], by reduce-then-scan. A line is cut into runs. One
// kernel totals each run, those totals are scanned likewise, and a second kernel scans each run from the total of the
// runs before it.
//
// An invocation owns a run in the `_runs` kernels. In the `_tiles` kernels a workgroup does, so that its lanes read
// adjacent elements.

struct Run {
    // The position of the line's first element.
    line: u32,
    start: u32,
    end: u32,
}

fn find_run(i: u32) -> Run {
    let column = divide(i, params.inner);
    let run = divide(column.x, params.runs);
    let start = run.y * params.run;
    return Run(run.x * params.length * params.inner.x + column.y, start, min(start + params.run, params.length));
}

fn line_position(run: Run, k: u32) -> u32 {
    return run.line + select(k, params.length - 1u - k, params.is_reversed == 1u) * params.inner.x;
}

fn carried_into(run: Run, i: u32) -> T {
    if run.start == 0u {
        return T();
    }
    return load_totals(i);
}

fn sum_every(step: u32, run: Run, first: u32) -> T {
    var sum = T();
    for (var k = first; k < run.end; k += step) {
        sum = add_T(sum, load_x(line_position(run, k)));
    }
    return sum;
}

// Stores the running sums of elements `first..end`, which follow others that add up to `before`.
fn scan_from(before: T, run: Run, first: u32, end: u32) {
    var sum = before;
    for (var k = first; k < end; k++) {
        let at = line_position(run, k);
        let next = add_T(sum, load_x(at));
        store_y(at, select(next, sum, params.is_exclusive == 1u));
        sum = next;
    }
}

fn total_runs(i: u32) {
    let run = find_run(i);
    store_totals(i, sum_every(1u, run, run.start));
}

fn scan_runs(i: u32) {
    let run = find_run(i);
    scan_from(carried_into(run, i), run, run.start, run.end);
}

// The lanes form this many rows of as many lanes.
const SIDE = 16u;
const PER_LANE = 8u;

var<workgroup> lane_sums: array<T, LANES>;
var<workgroup> row_sums: array<T, SIDE>;

struct LaneSums {
    before: T,
    total: T,
}

fn scan_lanes(lane: u32, value: T) -> LaneSums {
    lane_sums[lane] = value;
    workgroupBarrier();
    if lane < SIDE {
        var sum = T();
        for (var k = lane * SIDE; k < (lane + 1u) * SIDE; k++) {
            let next = add_T(sum, lane_sums[k]);
            lane_sums[k] = sum;
            sum = next;
        }
        row_sums[lane] = sum;
    }
    workgroupBarrier();
    var sums = LaneSums();
    for (var row = 0u; row < SIDE; row++) {
        sums.before = select(sums.before, sums.total, row == lane / SIDE);
        sums.total = add_T(sums.total, row_sums[row]);
    }
    sums.before = add_T(sums.before, lane_sums[lane]);
    return sums;
}

fn total_tiles(group: u32, lane: u32) {
    let run = find_run(group);
    let sums = scan_lanes(lane, sum_every(LANES, run, run.start + lane));
    if lane == 0u {
        store_totals(group, sums.total);
    }
}

fn scan_tiles(group: u32, lane: u32) {
    let run = find_run(group);
    var carried = carried_into(run, group);
    for (var tile = run.start; tile < run.end; tile += LANES * PER_LANE) {
        let first = tile + lane * PER_LANE;
        let own = Run(run.line, first, min(first + PER_LANE, run.end));
        let sums = scan_lanes(lane, sum_every(1u, own, first));
        scan_from(add_T(carried, sums.before), run, first, own.end);
        carried = add_T(carried, sums.total);
    }
}
