// Copies the view `x` into the view `y`, of the same shape, and leaves the rest of `y`'s memory as it is.

// Where a row-major index over `params.axes` lies in (x, y).
fn locate_both(index: u32) -> vec2<u32> {
    var left = index;
    var at = vec2(0u);
    for (var axis = 0u; axis < INNER_AXES; axis++) {
        let parts = divide(left, params.axes[axis]);
        at += parts.y * params.strides[axis].xy;
        left = parts.x;
    }
    return at + left * params.strides[INNER_AXES].xy;
}

// Each invocation owns one element.
fn write_element(thread: u32) {
    let at = locate_both(thread);
    store_y(at.y, load_x(at.x));
}

// Each invocation owns four elements that are one vector in both views.
fn write_quad(thread: u32) {
    let at = locate_both(thread);
    store4_y(at.y, load4_x(at.x));
}
