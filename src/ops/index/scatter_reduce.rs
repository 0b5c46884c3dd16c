//! Combining updates into rows that many of them may name. Atomics would add floats in an order that differs from run
//! to run, so the updates are sorted by row instead.

use rustc_hash::FxHashMap;

use super::Combine;
use super::table::{Picks, Table, read_row_ids};
use crate::dtype::{Domain, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::ops::order::{Sorted, sort_keys};
use crate::program::{Backing, Operand, Program};
use crate::tensor::{Call, Gradient, Op, Saved, Tensor, apply};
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
        let (base, updates, entries) = (&inputs[1], &inputs[2], inputs[0].count());
        let (Table { outer, rows, inner, .. }, pieces) = (self.table, self.table.pieces(program.target.tiles));
        let Sorted { keys, order } = sort_keys(program, &inputs[0].bits(), None, Table::row_id_bits(rows))?;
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
            pieces
                .kernel(
                    (source!("index/scatter_reduce.wgsl"), function),
                    outer * blocks * pieces.per_row,
                    inputs,
                    output,
                )
                .function("COMBINE", &[combine])
                .constant("BLOCK_BITS", BLOCK_BITS)
                .param("pieces", Divisor(pieces.per_row))
                .param("blocks", Divisor(blocks))
                .param("level_starts", level_starts)
                .param("level", level)
                .param("all_blocks", all_blocks)
                .param("entries", entries)
                .param("outer", outer)
                .param("rows", rows)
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
        let (row_ids, base, updates) = (read_row_ids(&call.inputs[0]), &call.inputs[1], &call.inputs[2]);
        let Table { rows, inner, .. } = self.table;
        let mut entries_of = FxHashMap::<_, Vec<_>>::default();
        row_ids.iter().enumerate().for_each(|(entry, &row_id)| entries_of.entry(row_id).or_default().push(entry));
        let element = |index: usize| {
            let (outer, row) = (index / inner / rows, index / inner % rows);
            let update = |entry: &usize| updates.get((outer * row_ids.len() + entry) * inner + index % inner);
            let start = base.get(base.broadcast_index(index, &self.shape));
            entries_of.get(&Some(row)).into_iter().flatten().map(update).fold(start, |a, b| self.combined(a, b))
        };
        Ok(vec![HostArray::from_fn(&call.outputs[0], element)?])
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
}

impl Picks {
    /// `base`, in `shape`, with `updates` combined into the picked rows.
    pub fn scatter_reduce(&self, base: &Tensor, updates: &Tensor, shape: &[usize], combine: Combine) -> Result<Tensor> {
        apply(ScatterReduce { table: self.table, shape: shape.into(), combine }, &[&self.row_ids, base, updates])
    }
}
