//! The least keys of each row, without sorting it. `shaders/order/select.wgsl` has the method.

use super::radix::{FEW_COMPARISONS, sort_keys};
use crate::error::Result;
use crate::layout::{Shape, Span};
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("order/select.wgsl");

/// Shorter blocks would drop too few keys to pay for their launches, and one thread walks each.
const BLOCK_LENGTHS: std::ops::RangeInclusive<usize> = 4..=64;
/// Each chosen block is compared with all the others.
const MOST_WANTED: usize = 4096;

/// How many keys make a block, if selecting `wanted` of each row beats sorting it.
fn block_length(rows: usize, length: usize, wanted: usize) -> Option<usize> {
    // So many keys of each row are sorted in one dispatch.
    let few = (FEW_COMPARISONS as usize / rows.max(1)).isqrt().max(48);
    let short = few / 2 / wanted.max(1);
    // Otherwise the two sorts, of the minima and of the candidates, are made equally long.
    let block = if short >= *BLOCK_LENGTHS.start() { short } else { (length / wanted.max(1)).isqrt() };
    let block = block.min(*BLOCK_LENGTHS.end());
    let pays = length > few && (1..=MOST_WANTED).contains(&wanted) && BLOCK_LENGTHS.contains(&block);
    pays.then_some(block)
}

/// The positions of the least `u32` keys along the last axis, in stable order: the `wanted` least, and perhaps more
/// positions after them, which mean nothing. The keys' low `bits` must decide their order.
pub(super) fn least_keys(program: &mut Program, keys: &Operand, wanted: usize, bits: u32) -> Result<Operand> {
    let last = keys.shape().len() - 1;
    let (rows, length) = (keys.shape()[..last].iter().product(), keys.shape()[last]);
    let Some(block) = block_length(rows, length, wanted) else {
        return Ok(sort_keys(program, keys, None, bits)?.order);
    };
    let blocks = length.div_ceil(block);
    let rows_of =
        |length| keys.ty().with_shape(keys.shape()[..last].iter().copied().chain([length]).collect::<Shape>());
    let kernel = |function, per_row| {
        Kernel::threads(SOURCE, function, rows * per_row)
            .param("per_row", Divisor(per_row))
            .param("length", length)
            .param("block", block)
            .input("keys", keys)
    };
    let minima = program.allocate(&rows_of(blocks))?;
    program.launch(kernel("block_minima", blocks).output("minima", &minima))?;

    let order = least_keys(program, &minima, wanted, bits)?;
    let (candidates, positions) =
        (program.allocate(&rows_of(wanted * block))?, program.allocate(&rows_of(wanted * block))?);
    let gather = kernel("gather_blocks", wanted).work(rows as u64 * (wanted * wanted) as u64);
    let gather =
        gather.view("chosen", &order.slice(last, Span::run(0, wanted))).param("chosen_stride", order.shape()[last]);
    program.launch(gather.output("candidates", &candidates).output("positions", &positions))?;
    Ok(sort_keys(program, &candidates, Some(&positions), bits)?.order)
}
