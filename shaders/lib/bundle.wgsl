// Several operands under one name, as `Bundle` binds them. `params.parts` has, for each, how many elements come before
// it, and the position of its first element.

struct Part {
    number: u32,
    first: u32,
    within: u32,
}

// The part that holds element `index` of all, counted end to end.
fn find_part(index: u32) -> Part {
    var found = Part(0u, 0u, 0u);
    for (var number = 0u; number < PARTS; number++) {
        if index >= params.parts[number].x {
            found = Part(number, params.parts[number].y, index - params.parts[number].x);
        }
    }
    return found;
}
