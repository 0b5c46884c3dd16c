// Reports a position at which a mask is true.

fn check_flaws(at: u32) {
    if load_is_flawed(at) != 0u {
        report_index(index_from_u32(at), FAULT_FLAWED, params.flaw);
    }
}
