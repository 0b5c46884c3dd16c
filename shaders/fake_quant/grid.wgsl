// Rounding to an even grid of `steps` steps, which is moved so that zero lies on it. Divisions are exact, because a
// last bit can choose another level.

struct NudgedGrid {
    scale: f32,
    // The ends, in steps from zero.
    least: f32,
    most: f32,
}

fn round_half_up(x: f32) -> f32 {
    let whole = floor(x);
    return whole + f32(x - whole >= 0.5);
}

// In a symmetric range zero may lie just between two levels, and the rounding of the scale must not choose.
fn nudged_grid(low: f32, high: f32, steps: f32, is_symmetric: u32) -> NudgedGrid {
    let reach = maximum_f32(abs_f32(low), abs_f32(high));
    let ends = select(vec2(low, high), vec2(-reach, reach), is_symmetric != 0u);
    let width = opaque(ends.y - ends.x);
    let scale = nan_if(div_f32(width, steps), !is_finite_number(width) | !is_finite_number(reach));
    let to_zero = select_f32(eq_f32(-ends.x, ends.y), 0.5 * steps, div_f32(-ends.x, scale));
    let zero = round_half_up(clamp(to_zero, 0.0, steps));
    let is_point = magnitude_bits(scale) < 0x800000u;
    return NudgedGrid(select(scale, 0.0, is_point), select(-zero, 0.0, is_point), select(steps - zero, 0.0, is_point));
}

fn fake_quant(x: f32, low: f32, high: f32, steps: f32, is_symmetric: u32) -> f32 {
    let grid = nudged_grid(low, high, steps, is_symmetric);
    let exact = select(div_f32(x, grid.scale), 0.0, magnitude_bits(grid.scale) == 0u);
    let level = opaque(round_half_up(clamp(exact, grid.least, grid.most)));
    return nan_if(level * grid.scale, !are_ordered(x, grid.scale));
}

// The straight-through estimator.
fn fake_quant_backward(grad: f32, x: f32, low: f32, high: f32, steps: f32, is_symmetric: u32) -> f32 {
    let grid = nudged_grid(low, high, steps, is_symmetric);
    return clamp_backward_f32(grad, x, grid.least * grid.scale, grid.most * grid.scale);
}
