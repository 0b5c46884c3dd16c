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

// Where element `index` of several parts, counted end to end, lies in (x, y). Each part has two axes, and two entries
// of `walks`: its inner size with its start in `y`, and the strides of both axes in (x, y).
fn locate_in_parts(index: u32) -> vec2<u32> {
    let part = find_part(index);
    let inner = params.walks[2u * part.number];
    let strides = params.walks[2u * part.number + 1u];
    let at = divide(part.within, inner);
    return vec2(part.first, inner.w) + at.y * strides.xy + at.x * strides.zw;
}

fn join_element_of_parts(thread: u32) {
    let at = locate_in_parts(thread);
    store_y(at.y, load_x(at.x));
}

fn join_quad_of_parts(thread: u32) {
    let at = locate_in_parts(4u * thread);
    store4_y(at.y, load4_x(at.x));
}
