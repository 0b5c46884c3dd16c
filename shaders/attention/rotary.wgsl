// Rotary positions. A pair (a, b) becomes (a cos - b sin, b cos + a sin), and each call gives one of the two. They lie
// `distance` apart in the result, and `sine_sign` is 1 to rotate back.

fn rotary_f32(at: u32, own: f32, partner: f32, position: f32, frequency: f32, distance: u32, sine_sign: u32) -> f32 {
    let rotation = sine_and_cosine(position * frequency);
    return own * rotation.y + negate_float_if(partner * rotation.x, ((at / distance) & 1u) == sine_sign);
}

fn rotary_i32(at: u32, own: f32, partner: f32, position: i32, frequency: f32, distance: u32, sine_sign: u32) -> f32 {
    return rotary_f32(at, own, partner, f32(position), frequency, distance, sine_sign);
}
