// Implicit GEMM: where the elements of a convolution lie, seen as a product for the kernels of linalg/tile.wgsl. No
// matrix of patches is ever built. Each operand is a stack of images, and a batch, a step and a column each count
// (outer, y, x), so the same text serves the convolution and both its gradients.

// (position, y, x). Coordinates wrap, so one comparison finds those that are outside the image on either side.
alias Address = vec3<u32>;

struct Batch {
    left: u32,
    // (y, x) of the first step in `left`.
    phase: vec2<u32>,
    right: Address,
    out: Address,
}

// (outer, y, x) from a row-major index.
fn unravel(index: u32, sizes: array<vec4<u32>, 2>) -> vec3<u32> {
    let x = divide(index, sizes[1]);
    return vec3(divide(x.x, sizes[0]), x.y);
}

// `walk` is (the outer stride, the steps in y and x, the width of the image).
fn address_of(at: vec3<u32>, walk: vec4<u32>) -> Address {
    let moved = at * walk.xyz;
    return Address(moved.x + moved.y * walk.w + moved.z, moved.yz);
}

fn is_inside(at: vec2<u32>, image: vec4<u32>) -> bool {
    return all(at < image.xy);
}

fn batch_at(index: u32) -> Batch {
    let at = unravel(index, params.batch_sizes);
    let left = address_of(at, params.left_batch);
    let right = params.right_origin.xyz + address_of(at, params.right_batch);
    return Batch(left.x, left.yz, right, params.out_origin.xyz + address_of(at, params.out_batch));
}

fn step_at(batch: Batch, k: u32) -> Term {
    let at = unravel(k, params.step_sizes);
    let left = address_of(at, params.left_step);
    let live = is_inside(batch.phase + left.yz, params.left_image);
    return Term(select(0u, left.x, live), address_of(at, params.right_step), live);
}

fn right_column(batch: Batch, column: u32) -> Address {
    return batch.right + address_of(unravel(column, params.column_sizes), params.right_column);
}

fn right_at(address: Address) -> T {
    let inside = is_inside(address.yz, params.right_image);
    return select(T(), load_right(select(0u, address.x, inside)), inside);
}

fn out_column(batch: Batch, column: u32) -> Address {
    return batch.out + address_of(unravel(column, params.column_sizes), params.out_column);
}

fn store_at(address: Address, distance: u32, value: T) {
    if is_inside(address.yz, params.out_image) {
        store_out(address.x + distance, value);
    }
}

fn position_of(address: Address) -> u32 {
    return address.x;
}
