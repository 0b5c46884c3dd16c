// Split-K: adds up the partial products. An invocation owns one element of up to FAN_IN parts, and
// adds them in order, so the result does not depend on timing.

fn add_parts(thread: u32) {
    let at = divide(thread, params.part_size);
    var sum = T();
    for (var part = at.x * FAN_IN; part < min((at.x + 1u) * FAN_IN, params.parts); part++) {
        sum = add_T(sum, load_parts(part * params.part_size.x + at.y));
    }
    store_out(thread, sum);
}

// The same for four elements, where each part is whole quads.
fn add_quads_of_parts(thread: u32) {
    let at = divide(4u * thread, params.part_size);
    var sums = T4();
    for (var part = at.x * FAN_IN; part < min((at.x + 1u) * FAN_IN, params.parts); part++) {
        sums += load4_parts(part * params.part_size.x + at.y);
    }
    store4_out(4u * thread, sums);
}
