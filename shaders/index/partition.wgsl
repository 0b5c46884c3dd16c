// Finds each part among entries that are sorted by their part.

// How many keys are below `key`, by binary search.
fn keys_below(key: u32) -> u32 {
    var low = 0u;
    var high = params.entries;
    while low < high {
        let middle = (low + high) >> 1u;
        if load_keys(middle) < key {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn measure_parts(part: u32) {
    let start = keys_below(part);
    store_starts(part, start);
    store_counts(part, keys_below(part + 1u) - start);
}

// Each invocation owns one entry of the part `params.part`, which is padded to `params.size`.
fn pad_part(i: u32) {
    let count = load_counts(params.part);
    if i == 0u && count > params.size {
        report_overflow(count, params.size);
    }
    if i < params.size {
        var row_id = NO_INDEX;
        if i < count {
            row_id = load_order(load_starts(params.part) + i);
        }
        store_row_ids(params.first + i, row_id);
    }
}
