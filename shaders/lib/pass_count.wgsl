// The last dispatch of a compute pass, which shows the host that the pass ran to its end. The stamp differs with each
// submission, so that parameters which never arrived show too.
fn count_pass(group: u32, lane: u32) {
    store_count(0u, load_count(0u) + params.stamp);
}
