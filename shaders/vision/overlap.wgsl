// How much boxes overlap. A box is (left, top, right, bottom).

fn box_area(corners: vec4<f32>) -> f32 {
    return max(corners.z - corners.x, 0.0) * max(corners.w - corners.y, 0.0);
}

// The intersection over the union, or over the area of `a`. The quotient is exact, as it meets a threshold.
fn box_overlap(a: vec4<f32>, b: vec4<f32>, is_over_union: bool) -> f32 {
    let intersection = opaque(box_area(vec4(max(a.xy, b.xy), min(a.zw, b.zw))));
    var overlap = 0.0;
    if intersection > 0.0 {
        let area = box_area(a);
        overlap = div_f32(intersection, select(area, opaque(area + box_area(b)) - intersection, is_over_union));
    }
    let is_ordered = are_ordered(a.x, a.y) & are_ordered(a.z, a.w) & are_ordered(b.x, b.y) & are_ordered(b.z, b.w);
    return nan_if(overlap, !is_ordered);
}

// Each invocation owns one pair of y[list, row, column].
fn overlap_pairs(thread: u32) {
    let column = divide(thread, params.columns);
    let other = divide(column.x, params.rows).x * params.columns.x + column.y;
    store_y(thread, box_overlap(load4_a(4u * column.x), load4_b(4u * other), params.is_over_union == 1u));
}
