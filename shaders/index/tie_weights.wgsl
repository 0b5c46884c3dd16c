// The weight of y's gradient that x and each update get from a scatter of maxima or minima. It is that of applying
// the updates one by one, where each tie halves what came before. Each invocation owns one element of the updates.

// The weight of an element that is halved this often is zero.
const MOST_HALVINGS = 127u;

fn is_tied(a: f32, b: f32) -> bool {
    return (eq_f32(a, b) | (is_nan_f32(a) & is_nan_f32(b))) == 1u;
}

// The element of y that each update is equal to, if it is.
fn find_ties(i: u32) {
    let column = divide(i, params.inner);
    let row = picked_row(column.x);
    let at = row * params.inner.x + column.y;
    store_ties(i, select(NO_INDEX, at, row != NO_INDEX && is_tied(load_updates(i), load_y(at))));
}

// `keys` is the ties, sorted. `x_weights` starts as ones, and belongs to the first tie with each element.
fn share_ties(i: u32) {
    let key = load_keys(i);
    if key == NO_INDEX {
        store_update_weights(load_order(i), 0.0);
        return;
    }
    var halvings = 0u;
    while halvings < MOST_HALVINGS && i + halvings + 1u < params.threads && load_keys(i + halvings + 1u) == key {
        halvings++;
    }
    let is_first = i == 0u || load_keys(i - 1u) != key;
    let is_x_tied = is_tied(load_x(key), load_y(key));
    halvings = min(halvings + u32(is_x_tied || !is_first), MOST_HALVINGS);
    let weight = bitcast<f32>((127u - halvings) << 23u);
    store_update_weights(load_order(i), weight);
    if is_first {
        store_x_weights(key, select(0.0, weight, is_x_tied));
    }
}
