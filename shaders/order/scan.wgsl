// Prefix scans along the middle axis of x[outer, length, inner], by reduce-then-scan. A line is cut into runs. One
// kernel totals each run, those totals are scanned likewise, and a second kernel scans each run from the total of the
// runs before it.
//
// An invocation owns a run in the `_runs` kernels. In the `_tiles` kernels a workgroup does, so that its lanes read
// adjacent elements.
//
// scan_singles.wgsl or scan_pairs.wgsl gives the `State`, the FOLD's `_start` and `_merge`, `read_total` and
// `write_total`, and the forms in which elements become states (LOAD) and states become results (STORE).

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

fn carried_into(run: Run, i: u32) -> State {
    if run.start == 0u {
        return FOLD_start();
    }
    return read_total(i);
}

fn total_every(step: u32, run: Run, first: u32) -> State {
    var total = FOLD_start();
    for (var k = first; k < run.end; k += step) {
        total = FOLD_merge(total, read_LOAD(line_position(run, k), k));
    }
    return total;
}

// Stores the running totals of elements `first..end`, which follow others whose total is `before`.
fn scan_from(before: State, run: Run, first: u32, end: u32) {
    var total = before;
    for (var k = first; k < end; k++) {
        let at = line_position(run, k);
        let next = FOLD_merge(total, read_LOAD(at, k));
        write_STORE(at, either_state(next, total, params.is_exclusive == 1u));
        total = next;
    }
}

fn total_runs(i: u32) {
    let run = find_run(i);
    write_total(i, total_every(1u, run, run.start));
}

fn scan_runs(i: u32) {
    let run = find_run(i);
    scan_from(carried_into(run, i), run, run.start, run.end);
}

// The lanes form this many rows of as many lanes.
const SIDE = 16u;
const PER_LANE = 8u;

var<workgroup> lane_totals: array<State, LANES>;
var<workgroup> row_totals: array<State, SIDE>;

struct LaneTotals {
    before: State,
    total: State,
}

fn scan_lanes(lane: u32, own: State) -> LaneTotals {
    lane_totals[lane] = own;
    workgroupBarrier();
    if lane < SIDE {
        var total = FOLD_start();
        for (var k = lane * SIDE; k < (lane + 1u) * SIDE; k++) {
            let next = FOLD_merge(total, lane_totals[k]);
            lane_totals[k] = total;
            total = next;
        }
        row_totals[lane] = total;
    }
    workgroupBarrier();
    var totals = LaneTotals(FOLD_start(), FOLD_start());
    for (var row = 0u; row < SIDE; row++) {
        totals.before = either_state(totals.before, totals.total, row == lane / SIDE);
        totals.total = FOLD_merge(totals.total, row_totals[row]);
    }
    totals.before = FOLD_merge(totals.before, lane_totals[lane]);
    return totals;
}

// The lanes interleave their elements only if the fold COMMUTES.
fn total_tiles(group: u32, lane: u32) {
    var run = find_run(group);
    let share = params.run / LANES;
    let first = run.start + lane * select(share, 1u, COMMUTES);
    run.end = select(min(first + share, run.end), run.end, COMMUTES);
    let totals = scan_lanes(lane, total_every(select(1u, LANES, COMMUTES), run, first));
    if lane == 0u {
        write_total(group, totals.total);
    }
}

fn scan_tiles(group: u32, lane: u32) {
    let run = find_run(group);
    var carried = carried_into(run, group);
    for (var tile = run.start; tile < run.end; tile += LANES * PER_LANE) {
        let first = tile + lane * PER_LANE;
        let own = Run(run.line, first, min(first + PER_LANE, run.end));
        let totals = scan_lanes(lane, total_every(1u, own, first));
        scan_from(FOLD_merge(carried, totals.before), run, first, own.end);
        carried = FOLD_merge(carried, totals.total);
    }
}
