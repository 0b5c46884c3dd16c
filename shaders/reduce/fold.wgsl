// One pass of a reduction over rows. Each invocation owns one run of a row, so no loop is longer than RUN.

fn sum_run(i: u32) {
    let start = (i % params.runs) * RUN;
    let row = (i / params.runs) * params.length;
    var sum = T();
    for (var k = start; k < min(start + RUN, params.length); k++) {
        sum = add_T(sum, load_x(row + k));
    }
    store_y(i, sum);
}
