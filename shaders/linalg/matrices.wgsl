// Where the elements of a product of strided matrices lie, for the kernels of tile.wgsl.

alias Address = u32;

struct Batch {
    left: u32,
    right: u32,
    out: u32,
}

// `batch_axes` holds two entries for each axis, innermost first: its size, and its stride in the three operands.
fn batch_at(index: u32) -> Batch {
    var rest = index;
    var start = vec3(0u);
    for (var axis = 0u; axis < params.batch_rank; axis++) {
        let at = divide(rest, params.batch_axes[2u * axis]);
        start += at.y * params.batch_axes[2u * axis + 1u].xyz;
        rest = at.x;
    }
    return Batch(start.x, start.y, start.z);
}

fn step_at(batch: Batch, k: u32) -> Term {
    return Term(k * params.step_strides.x, k * params.step_strides.y, true);
}

fn right_column(batch: Batch, column: u32) -> Address {
    return batch.right + column * params.column_strides.y;
}

fn right_at(address: Address) -> T {
    return load_right(address);
}

fn out_column(batch: Batch, column: u32) -> Address {
    return batch.out + column * params.column_strides.z;
}

fn store_at(address: Address, distance: u32, value: T) {
    store_out(address + distance, value);
}

fn position_of(address: Address) -> u32 {
    return address;
}
