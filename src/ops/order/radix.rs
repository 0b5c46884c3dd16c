//! The stable sort of unsigned keys behind `sort` and the scatters.

use super::scan::Scan;
use crate::error::Result;
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Tiles};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("order/radix.wgsl");

/// Up to this many comparisons in all, one dispatch that compares every pair beats the passes of a radix sort.
pub(super) const FEW_COMPARISONS: u64 = 1 << 20;

/// Keys in ascending order, and the position in its row that each came from. Both are `u32`.
pub(crate) struct Sorted {
    pub keys: Operand,
    pub order: Operand,
}

/// How a kind of adapter shares out a radix sort.
struct RadixTiling {
    count: &'static str,
    scatter: &'static str,
    lanes: usize,
    runs_per_group: usize,
    /// Keys in a run.
    run: usize,
    digit_bits: u32,
    /// Rows up to this length compare every pair, however many rows there are.
    short_row: usize,
}

impl RadixTiling {
    fn new(tiles: Tiles, length: usize) -> Self {
        match tiles {
            Tiles::Hardware => Self {
                count: "count_tiles",
                scatter: "move_tiles",
                lanes: 256,
                runs_per_group: 1,
                run: 2048,
                digit_bits: 8,
                short_row: 128,
            },
            // Narrow groups spread a few long runs over the cores. A run has fewer counters than keys.
            Tiles::Software => Self {
                count: "count_runs",
                scatter: "move_runs",
                lanes: 8,
                runs_per_group: 8,
                run: 2048,
                digit_bits: length.clamp(32, 1024).ilog2() - 1,
                short_row: 48,
            },
        }
    }
}

/// Sorts `u32` keys along their last axis, keeping equal ones in order. Their low `bits` must decide their order.
/// The positions are taken from `order`, if an earlier sort left one.
pub(crate) fn sort_keys(program: &mut Program, keys: &Operand, order: Option<&Operand>, bits: u32) -> Result<Sorted> {
    let length = keys.shape().last().copied().unwrap_or(1);
    let tiling = RadixTiling::new(program.target.tiles, length);
    let comparisons = keys.count() as u64 * length as u64;
    if length <= tiling.short_row || comparisons <= FEW_COMPARISONS {
        let kernel = Kernel::threads(SOURCE, "rank_keys", keys.count()).param("length", Divisor(length));
        return move_keys(program, kernel.work(comparisons).input("keys", keys), keys, order);
    }

    let passes = bits.div_ceil(tiling.digit_bits).max(1);
    let digit_bits = bits.div_ceil(passes);
    let (rows, runs, digits) = (keys.count() / length, length.div_ceil(tiling.run), 1usize << digit_bits);
    let pass = |program: &mut Program, keys: &Operand, order: Option<&Operand>, number: u32| {
        let kernel = |function| {
            Kernel::groups(SOURCE, function, (rows * runs).div_ceil(tiling.runs_per_group), tiling.lanes)
                .param("runs", Divisor(runs))
                .param("all_runs", rows * runs)
                .param("length", length)
                .param("run", tiling.run)
                .param("digits", digits)
                .param("shift", number * digit_bits)
                .input("keys", keys)
        };
        let counts = program.allocate(&TensorType::new(keys.dtype, [rows, digits * runs]))?;
        program.launch(kernel(tiling.count).output("counts", &counts))?;
        let starts = Scan::sums_before(program, &counts)?;
        move_keys(program, kernel(tiling.scatter).output("counts", &starts), keys, order)
    };
    let first = pass(program, keys, order, 0)?;
    (1..passes).try_fold(first, |sorted, number| pass(program, &sorted.keys, Some(&sorted.order), number))
}

/// Launches a kernel that calls `move_key`.
fn move_keys(program: &mut Program, kernel: Kernel, keys: &Operand, order: Option<&Operand>) -> Result<Sorted> {
    let sorted = Sorted { keys: program.allocate(&keys.ty())?, order: program.allocate(&keys.ty())? };
    // With no order to read, the keys fill its binding, so that one pipeline serves every pass.
    let kernel = kernel.param("has_order", u32::from(order.is_some())).input("order", order.unwrap_or(keys));
    program.launch(kernel.output("sorted_keys", &sorted.keys).output("sorted_order", &sorted.order))?;
    Ok(sorted)
}
