// `params.outer` tables of `params.rows` rows, and lists of row ids in them. Each list serves a run of tables, and picks
// `params.entries` rows from each.

fn list_start(outer: u32) -> u32 {
    return divide(outer, params.tables_per_list).x * params.entries.x;
}

// Among the rows of all tables, the one that is picked at this place among all picks, or NO_INDEX.
fn picked_row(at: u32) -> u32 {
    var outer = 0u;
    var entry = at;
    if params.outer > 1u {
        let place = divide(at, params.entries);
        outer = place.x;
        entry = list_start(outer) + place.y;
    }
    let row_id = load_row_ids(entry);
    return select(NO_INDEX, outer * params.rows + row_id, row_id < params.rows);
}
