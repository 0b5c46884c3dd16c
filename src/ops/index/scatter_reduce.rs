//! Combining updates into rows that many of them may name. Atomics would add floats in an order that differs from run
//! to run, so the updates are sorted by row instead.

use super::Combine;
use super::table::{Picks, Table, batched_base, entries_by_row};
use crate::dtype::{Domain, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::ops::order::{Sorted, sort_keys};
use crate::program::{Backing, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, source};

/// A block combines 64 of the level below.
const BLOCK_BITS: usize = 6;
/// The most blocks at the top level, all of which one invocation may have to combine. Four levels reach 2^34 entries.
const TOP_BLOCKS: usize = 1024;

/// Takes row ids, a base that is a table or a scalar, and updates.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ScatterReduce {
    table: Table,
    shape: Shape,
    /// Never `Replace`.
    combine: Combine,
}

impl ScatterReduce {
    fn combined(&self, a: Number, b: Number) -> Number {
        match (self.combine, b) {
            (Combine::Add, Number::Float(b)) => Number::Float(a.float() + b),
            (Combine::Add, Number::Int(b)) => Number::Int(a.int() + b),
            (Combine::Max, _) if b > a => b,
            (Combine::Min, _) if b < a => b,
            _ if b.float().is_nan() => b,
            _ => a,
        }
    }
}

impl Op for ScatterReduce {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[2].dtype.require(if self.combine == Combine::Add { Domain::Numbers } else { Domain::Ordered })?;
        Ok(vec![inputs[2].with_shape(&self.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (base, updates, entries) = (&inputs[1], &inputs[2], self.table.entries(inputs[0].count()));
        let (Table { outer, rows, inner, .. }, pieces) = (self.table, self.table.pieces(program.target.tiles));
        let lists = program.reshape(&inputs[0].bits(), &[self.table.lists, entries])?;
        let Sorted { keys, order } = sort_keys(program, &lists, None, Table::row_id_bits(rows))?;
        let y = program.copy(&base.broadcast_to(&self.shape))?;

        let blocks = |level: usize| entries >> (BLOCK_BITS * level);
        let (mut levels, mut level_starts, mut all_blocks) = (0, [0; 4], 0);
        while blocks(levels) > TOP_BLOCKS {
            level_starts[levels] = all_blocks as u32;
            levels += 1;
            all_blocks += blocks(levels);
        }
        let partials = program.allocate(&TensorType::new(y.dtype.wide(), [outer, all_blocks, inner]))?;
        let combine = match self.combine {
            Combine::Max => "maximum",
            Combine::Min => "minimum",
            _ => "add",
        };
        let kernel = |function, blocks: usize, level: usize, inputs: &[_], output| {
            let (source, threads) = (source!("index/scatter_reduce.wgsl"), outer * blocks * pieces.per_row);
            self.table
                .describe(pieces.kernel((source, function), threads, inputs, output), keys.count())
                .function("COMBINE", &[combine])
                .constant("BLOCK_BITS", BLOCK_BITS)
                .param("pieces", Divisor(pieces.per_row))
                .param("blocks", Divisor(blocks))
                .param("level_starts", level_starts)
                .param("level", level)
                .param("all_blocks", all_blocks)
                .param("inner", inner)
                .input("keys", &keys)
                .input("order", &order)
        };
        let read = [("updates", updates), ("partials", &partials)];
        for level in 1..=levels {
            program.launch(kernel("fold_blocks", blocks(level), level, &read[..1], read[1]))?;
        }
        let reads_base = self.combine != Combine::Add || base.backing != Backing::Constant(0);
        program.launch(
            kernel("fold_rows", entries, levels, &read, ("y", &y)).param("reads_base", u32::from(reads_base)),
        )?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, base, updates) = (&call.inputs[0], &call.inputs[1], &call.inputs[2]);
        let (inner, row) = (self.table.inner, |pick: usize| self.table.picked_row(row_ids, pick));
        let start = |at: usize| base.get(base.broadcast_index(at, &self.shape));
        let mut y = HostArray::from_fn(&call.outputs[0], start)?;
        let by_row = entries_by_row(updates.count() / inner.max(1), row)?;
        for picks in by_row.chunk_by(|&a, &b| row(a as usize) == row(b as usize)) {
            let first = row(picks[0] as usize).unwrap_or_default() * inner;
            for column in 0..inner {
                let update = |&pick: &u32| updates.get(pick as usize * inner + column);
                y.set(
                    first + column,
                    picks.iter().map(update).fold(start(first + column), |a, b| self.combined(a, b)),
                )?;
            }
        }
        Ok(vec![y])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (picks, base, updates) = (self.table.at(&call.inputs[0]), &call.inputs[1], &call.inputs[2]);
        let grad = call.grad()?;
        let reaching = |input| if input == 1 { Ok(grad.clone()) } else { picks.gather(grad, updates.shape()) };
        if self.combine == Combine::Add {
            return call.each(reaching);
        }
        let weights = picks.tie_weights(base, updates, &call.outputs[0])?;
        call.each(|input| reaching(input)? * &weights[input - 1])
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        self.combine != Combine::Add || (value == Saved::Input(0) && wanted[2])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (base, shape) = (batched_base(call)?, call.batched(&self.shape));
        Ok(vec![self.table.batched(call)?.scatter_reduce(&base, &call.whole(2)?, &shape, self.combine)?])
    }
}

impl Picks {
    /// `base`, in `shape`, with `updates` combined into the picked rows.
    pub fn scatter_reduce(&self, base: &Tensor, updates: &Tensor, shape: &[usize], combine: Combine) -> Result<Tensor> {
        apply(ScatterReduce { table: self.table, shape: shape.into(), combine }, &[&self.row_ids, base, updates])
    }
}
