// Implicit GEMM: where the elements of a convolution lie, seen as a product for the kernels of linalg/tile.wgsl. No
// matrix of patches is ever built. Each operand is a stack of images, and a batch, a step and a column each count
// (outer, z, y, x), so the same text serves the convolution and both its gradients.
//
// SPACE is `image` or `volume`. The parameters always have a z, but an image spends no register or test on it.

// The position, and then the coordinates. Those wrap, so one comparison finds what is outside on either side.
alias Address = Address_SPACE;
alias Address_image = vec3<u32>;
alias Address_volume = vec4<u32>;

struct Batch {
    left: u32,
    // The first step in `left`, for its coordinates.
    phase: Address,
    right: Address,
    out: Address,
}

fn axes_of_image(words: vec4<u32>) -> Address {
    return words.xzw;
}

fn axes_of_volume(words: vec4<u32>) -> Address {
    return words;
}

// (outer, y, x) from a row-major index.
fn unravel_image(index: u32, sizes: array<vec4<u32>, 3>) -> Address {
    let x = divide(index, sizes[2]);
    return Address(divide(x.x, sizes[1]), x.y);
}

fn unravel_volume(index: u32, sizes: array<vec4<u32>, 3>) -> Address {
    let x = divide(index, sizes[2]);
    let y = divide(x.x, sizes[1]);
    return Address(divide(y.x, sizes[0]), y.y, x.y);
}

// `walk` is (the outer stride, the steps in z, y and x), and `size` is (0, depth, height, width).
fn address_in_image(at: Address, walk: vec4<u32>, size: vec4<u32>) -> Address {
    let moved = at * walk.xzw;
    return Address(moved.x + moved.y * size.w + moved.z, moved.yz);
}

fn address_in_volume(at: Address, walk: vec4<u32>, size: vec4<u32>) -> Address {
    let moved = at * walk;
    return Address(moved.x + (moved.y * size.z + moved.z) * size.w + moved.w, moved.yzw);
}

fn is_inside_image(at: Address, size: vec4<u32>) -> bool {
    return all(at.yz < size.zw);
}

fn is_inside_volume(at: Address, size: vec4<u32>) -> bool {
    return all(at.yzw < size.yzw);
}

fn batch_at(index: u32) -> Batch {
    let at = unravel_SPACE(index, params.batch_sizes);
    let left = address_in_SPACE(at, params.left_batch, params.left_image);
    let right = axes_of_SPACE(params.right_origin) + address_in_SPACE(at, params.right_batch, params.right_image);
    let out = axes_of_SPACE(params.out_origin) + address_in_SPACE(at, params.out_batch, params.out_image);
    return Batch(left.x, left, right, out);
}

fn step_at(batch: Batch, k: u32) -> Term {
    let at = unravel_SPACE(k, params.step_sizes);
    let left = address_in_SPACE(at, params.left_step, params.left_image);
    let live = is_inside_SPACE(batch.phase + left, params.left_image);
    return Term(select(0u, left.x, live), address_in_SPACE(at, params.right_step, params.right_image), live);
}

fn right_column(batch: Batch, column: u32) -> Address {
    let at = unravel_SPACE(column, params.column_sizes);
    return batch.right + address_in_SPACE(at, params.right_column, params.right_image);
}

fn right_at(address: Address) -> T {
    let inside = is_inside_SPACE(address, params.right_image);
    return select(T(), load_right(select(0u, address.x, inside)), inside);
}

fn out_column(batch: Batch, column: u32) -> Address {
    let at = unravel_SPACE(column, params.column_sizes);
    return batch.out + address_in_SPACE(at, params.out_column, params.out_image);
}

fn store_at(address: Address, distance: u32, value: T) {
    if is_inside_SPACE(address, params.out_image) {
        store_out(address.x + distance, value);
    }
}

fn position_of(address: Address) -> u32 {
    return address.x;
}
