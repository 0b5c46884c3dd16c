// Binary search in sorted rows. Each invocation owns one value, and counts the elements of its row that go before it.

// NaN sorts last.
fn float_precedes(a: f32, b: f32) -> bool {
    return !is_not_a_number(a) & (ge_f32(a, b) == 0u);
}

fn integer_precedes(a: T, b: T) -> bool {
    return lt_T(a, b) == 1u;
}

fn search_sorted(thread: u32) {
    let row = divide(thread, params.sought).x * params.length;
    let value = load_values(thread);
    var low = 0u;
    var high = params.length;
    while low < high {
        let middle = (low + high) >> 1u;
        let element = load_sorted(row + middle);
        let is_passed = select(ORDER_precedes(element, value), !ORDER_precedes(value, element), params.is_right == 1u);
        low = select(low, middle + 1u, is_passed);
        high = select(middle, high, is_passed);
    }
    store_y(thread, i32(low));
}
