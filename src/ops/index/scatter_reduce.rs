//! Combining updates into rows that many of them may name. Atomics would add floats in an order that differs from run
//! to run, so the updates are sorted by row instead.

use super::Combine;
#[cfg(feature = "cpu")]
use super::cpu::scatter_reduce;
use super::fold::RowFold;
use super::table::{Picks, Table, batched_base, entries_by_row};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::ops::order::sort_keys;
use crate::program::{Backing, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// Takes row ids, a base that is a table or a scalar, and updates.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ScatterReduce {
    table: Table,
    shape: Shape,
    /// Never `Replace`.
    combine: Combine,
    /// Whether the base only fills the rows that no update names. Ties then share their gradient evenly.
    is_segmented: bool,
}

impl ScatterReduce {
    fn combined(&self, a: Number, b: Number) -> Number {
        match (self.combine, b) {
            (Combine::Add, Number::Float(b)) => Number::Float(a.float() + b),
            (Combine::Add, Number::Int(b)) => Number::Int(a.int() + b),
            (Combine::Mul, Number::Float(b)) => Number::Float(a.float() * b),
            (Combine::Mul, Number::Int(b)) => Number::Int(a.int().wrapping_mul(b)),
            (Combine::Max, _) if b > a => b,
            (Combine::Min, _) if b < a => b,
            _ if b.float().is_nan() => b,
            _ => a,
        }
    }

    /// The gradient of the base of a product, or of its updates.
    fn product_gradient(&self, picks: &Picks, call: &Call, input: usize) -> Result<Tensor> {
        let wide = |x: &Tensor| x.cast(DType::F32);
        let (grad, updates) = (wide(call.grad()?)?, wide(&call.inputs[2])?);
        let gradient = if input == 1 {
            let one = Tensor::constant(1, DType::F32, grad.device())?;
            grad.weigh(&picks.scatter_reduce(&one, &updates, &self.shape, Combine::Mul)?)?
        } else {
            let reaching = picks.gather(&grad.weigh(&wide(&call.inputs[1])?)?, updates.shape())?;
            reaching.weigh_either(&picks.products_of_others(&updates)?)?
        };
        gradient.cast(call.inputs[input].dtype())
    }
}

impl Op for ScatterReduce {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let is_arithmetic = matches!(self.combine, Combine::Add | Combine::Mul);
        inputs[2].dtype.require(if is_arithmetic { Domain::Numbers } else { Domain::Ordered })?;
        Ok(vec![inputs[2].with_shape(&self.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let (base, updates, entries) = (&inputs[1], &inputs[2], self.table.entries(inputs[0].count()));
        let lists = program.reshape(&inputs[0].bits(), &[self.table.lists, entries])?;
        let sorted = sort_keys(program, &lists, None, Table::row_id_bits(self.table.rows))?;
        let y = program.copy(&base.broadcast_to(&self.shape))?;
        let combine = match self.combine {
            Combine::Max => "maximum",
            Combine::Min => "minimum",
            Combine::Mul => "mul",
            _ => "add",
        };
        let reads_base = !self.is_segmented && (self.combine != Combine::Add || base.backing != Backing::Constant(0));
        RowFold { table: self.table, combine, sorted, updates, sources: None, reads_base }.launch(program, &y)?;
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
                let all =
                    (!self.is_segmented).then(|| start(first + column)).into_iter().chain(picks.iter().map(update));
                all.reduce(|a, b| self.combined(a, b)).map_or(Ok(()), |total| y.set(first + column, total))?;
            }
        }
        Ok(vec![y])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        let Self { table, is_segmented, .. } = *self;
        match self.combine {
            _ if !call.outputs[0].dtype.is_float() => Ok(None),
            Combine::Add => scatter_reduce(table, is_segmented, call, |a, b| a + b),
            _ => scatter_reduce(table, is_segmented, call, |a, b| self.combined(a.into(), b.into()).float()),
        }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (picks, base, updates) = (self.table.at(&call.inputs[0]), &call.inputs[1], &call.inputs[2]);
        let grad = call.grad()?;
        let reaching = |input| if input == 1 { Ok(grad.clone()) } else { picks.gather(grad, updates.shape()) };
        if self.combine == Combine::Add {
            return call.each(reaching);
        }
        if self.combine == Combine::Mul {
            return call.each(|input| self.product_gradient(&picks, call, input));
        }
        if self.is_segmented {
            return call.each(|_| picks.share_among_ties(updates, &call.outputs[0], grad));
        }
        let weights = picks.tie_weights(base, updates, &call.outputs[0])?;
        call.each(|input| reaching(input)? * &weights[input - 1])
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        match self.combine {
            Combine::Add => value == Saved::Input(0) && wanted[2],
            Combine::Mul => value != Saved::Output(0),
            _ => true,
        }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let Picks { table, row_ids } = self.table.batched(call)?;
        let all = Self { table, shape: call.batched(&self.shape), ..*self };
        Ok(vec![apply(all, &[&row_ids, &batched_base(call)?, &call.whole(2)?])?])
    }
}

impl Picks {
    /// `base`, in `shape`, with `updates` combined into the picked rows.
    pub fn scatter_reduce(&self, base: &Tensor, updates: &Tensor, shape: &[usize], combine: Combine) -> Result<Tensor> {
        let scatter = ScatterReduce { table: self.table, shape: shape.into(), combine, is_segmented: false };
        apply(scatter, &[&self.row_ids, base, updates])
    }

    /// The maximum or minimum of each row's `updates`, in `shape`. Rows with none are `empty`.
    pub fn extremes(&self, empty: Number, updates: &Tensor, shape: &[usize], combine: Combine) -> Result<Tensor> {
        let scatter = ScatterReduce { table: self.table, shape: shape.into(), combine, is_segmented: true };
        apply(scatter, &[&self.row_ids, &Tensor::constant(empty, updates.dtype(), updates.device())?, updates])
    }
}
