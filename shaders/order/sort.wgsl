// Keys that compare as unsigned integers in the order that elements sort in, from the elements' bits. The bits of
// `flip` are inverted: all of them to descend, and the sign of a signed integer.

fn integer_key(bits: u32, flip: u32) -> u32 {
    return bits ^ flip;
}

// Both zeros get one key, and every NaN the greatest.
fn float_key(bits: u32, flip: u32, sign_bit: u32, infinity: u32) -> u32 {
    let magnitude = bits & (sign_bit - 1u);
    let number = select(sign_bit + magnitude, sign_bit - magnitude, bits >= sign_bit);
    return select(number, sign_bit | (sign_bit - 1u), magnitude > infinity) ^ flip;
}

// A 64-bit integer is sorted by its low word, and then by its high word.
fn low_word_key(bits: vec2<u32>, flip: u32) -> u32 {
    return bits.x ^ flip;
}

// Each invocation owns one key, in the order that the low words gave.
fn high_word_keys(i: u32) {
    let row = i - divide(i, params.length).y;
    store_keys(i, load_x(row + load_order(i)).y ^ params.flip);
}
