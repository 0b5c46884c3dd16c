// Stable sorts of the rows of `keys`, which take each key's position in its row along.
//
// Short rows are sorted in one step, by counting the keys that precede each. Long ones get an LSD radix sort, with a
// pass for each digit, lowest first: count the digits of each run of keys, scan counts[row, digit, run] along each row,
// and move each key to the next free position for its digit. An invocation owns a run in the `_runs` kernels, and a
// workgroup does in the `_tiles` kernels.

// Moves the key at position `k` of the row that starts at `row` to position `to`.
fn move_key(key: u32, row: u32, k: u32, to: u32) {
    var origin = k;
    if params.has_order == 1u {
        origin = load_order(row + k);
    }
    store_sorted_keys(row + to, key);
    store_sorted_order(row + to, origin);
}

fn rank_in_row(row: u32, own: u32) {
    let key = load_keys(row + own);
    var rank = 0u;
    for (var k = 0u; k < params.length.x; k++) {
        let other = load_keys(row + k);
        rank += u32(select(other < key, other <= key, k < own));
    }
    move_key(key, row, own, rank);
}

fn rank_keys(i: u32) {
    // With one row all lanes read the same key, which a software adapter does quickly if it can tell.
    if params.threads == params.length.x {
        rank_in_row(0u, i);
    } else {
        let own = divide(i, params.length).y;
        rank_in_row(i - own, own);
    }
}

struct KeyRun {
    // The position of the row's first key.
    row: u32,
    start: u32,
    end: u32,
    // The position of its count for digit zero.
    counts: u32,
}

fn find_key_run(i: u32) -> KeyRun {
    let run = divide(i, params.runs);
    let start = run.y * params.run;
    let counts = run.x * params.digits * params.runs.x + run.y;
    return KeyRun(run.x * params.length, start, min(start + params.run, params.length), counts);
}

fn digit_of(key: u32) -> u32 {
    return (key >> params.shift) & (params.digits - 1u);
}

fn count_position(run: KeyRun, digit: u32) -> u32 {
    return run.counts + digit * params.runs.x;
}

// Adds one to the count for the digit of `key`, and returns what it was.
fn count_key(run: KeyRun, key: u32) -> u32 {
    let at = count_position(run, digit_of(key));
    let count = load_counts(at);
    store_counts(at, count + 1u);
    return count;
}

fn count_runs(group: u32, lane: u32) {
    let i = group * LANES + lane;
    if i < params.all_runs {
        let run = find_key_run(i);
        for (var digit = 0u; digit < params.digits; digit++) {
            store_counts(count_position(run, digit), 0u);
        }
        for (var k = run.start; k < run.end; k++) {
            count_key(run, load_keys(run.row + k));
        }
    }
}

fn move_runs(group: u32, lane: u32) {
    let i = group * LANES + lane;
    if i < params.all_runs {
        let run = find_key_run(i);
        for (var k = run.start; k < run.end; k++) {
            let key = load_keys(run.row + k);
            move_key(key, run.row, k, count_key(run, key));
        }
    }
}

// There are no more digits than lanes, so lane `d` also looks after digit `d`.
var<workgroup> digit_counts: array<atomic<u32>, LANES>;

fn count_tiles(group: u32, lane: u32) {
    let run = find_key_run(group);
    atomicStore(&digit_counts[lane], 0u);
    workgroupBarrier();
    for (var k = run.start + lane; k < run.end; k += LANES) {
        atomicAdd(&digit_counts[digit_of(load_keys(run.row + k))], 1u);
    }
    workgroupBarrier();
    if lane < params.digits {
        store_counts(count_position(run, lane), atomicLoad(&digit_counts[lane]));
    }
}

const MASK_WORDS = LANES / 32u;

// [word, digit]: a bit for each lane whose key has that digit.
var<workgroup> digit_masks: array<atomic<u32>, MASK_WORDS * LANES>;
var<workgroup> next_free: array<u32, LANES>;

// How many lanes below `lane` hold a key with `digit`.
fn lanes_below(lane: u32, digit: u32) -> u32 {
    var count = countOneBits(atomicLoad(&digit_masks[(lane / 32u) * LANES + digit]) & ((1u << (lane % 32u)) - 1u));
    for (var word = 0u; word < lane / 32u; word++) {
        count += countOneBits(atomicLoad(&digit_masks[word * LANES + digit]));
    }
    return count;
}

// Empties the mask of `digit`, and returns how many lanes were in it.
fn take_mask(digit: u32) -> u32 {
    var count = 0u;
    for (var word = 0u; word < MASK_WORDS; word++) {
        count += countOneBits(atomicExchange(&digit_masks[word * LANES + digit], 0u));
    }
    return count;
}

fn move_tiles(group: u32, lane: u32) {
    let run = find_key_run(group);
    let has_digit = lane < params.digits;
    if has_digit {
        take_mask(lane);
        next_free[lane] = load_counts(count_position(run, lane));
    }
    for (var tile = run.start; tile < run.end; tile += LANES) {
        let k = tile + lane;
        let key = load_keys(run.row + min(k, run.end - 1u));
        let digit = digit_of(key);
        workgroupBarrier();
        if k < run.end {
            atomicOr(&digit_masks[(lane / 32u) * LANES + digit], 1u << (lane % 32u));
        }
        workgroupBarrier();
        if k < run.end {
            move_key(key, run.row, k, next_free[digit] + lanes_below(lane, digit));
        }
        workgroupBarrier();
        if has_digit {
            next_free[lane] += take_mask(lane);
        }
    }
}
