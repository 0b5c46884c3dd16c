// Indices that come from a tensor. A bad one is written to the dispatch's fault record, which the host reads later,
// and the kernel goes on: it reads zeros and writes nothing for NO_INDEX.

const NO_INDEX = 0xffffffffu;

// In place of an axis, these name the other kinds of `BadIndex`.
const FAULT_OVERFLOW = ~0u;
const FAULT_FULL = ~1u;
const FAULT_UNREACHED = ~2u;
const FAULT_OVERWRITTEN = ~3u;
const FAULT_FLAWED = ~4u;

// An index of any integer dtype, as (low word, high word, 1 if negative).
alias Index = vec3<u32>;

fn index_from_u32(value: u32) -> Index {
    return Index(value, 0u, 0u);
}

fn index_from_i32(value: i32) -> Index {
    return Index(bitcast<u32>(value), bitcast<u32>(value >> 31u), u32(value < 0));
}

fn index_from_u64(value: vec2<u32>) -> Index {
    return Index(value, 0u);
}

fn index_from_i64(value: vec2<u32>) -> Index {
    return Index(value, value.y >> 31u);
}

// The first invocation to arrive fills the record, so that its fields belong together.
fn report_index(index: Index, axis: u32, size: u32) {
    if atomicExchange(&faults[params.fault], 1u) == 0u {
        atomicStore(&faults[params.fault + 1u], index.x);
        atomicStore(&faults[params.fault + 2u], index.y);
        atomicStore(&faults[params.fault + 3u], index.z);
        atomicStore(&faults[params.fault + 4u], axis);
        atomicStore(&faults[params.fault + 5u], size);
    }
}

// There are `count` results, and the caller stated a smaller size.
fn report_overflow(count: u32, size: u32) {
    report_index(index_from_u32(count), FAULT_OVERFLOW, size);
}

// The index as a position below `size`, or NO_INDEX and a report.
fn check_index(index: Index, axis: u32, size: u32) -> u32 {
    if index.y == 0u && index.x < size {
        return index.x;
    }
    report_index(index, axis, size);
    return NO_INDEX;
}

// As check_index, but a negative index counts from the end.
fn wrap_index(index: Index, axis: u32, size: u32) -> u32 {
    if index.z == 1u && index.y == 0xffffffffu && index.x + size < size {
        return index.x + size;
    }
    return check_index(index, axis, size);
}
