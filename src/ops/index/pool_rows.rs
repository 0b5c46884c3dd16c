//! Pooling rows of one matrix into rows of another, without storing the rows that are picked. A weighted sum is the
//! product with a sparse matrix, so its adjoint is one too.

use super::fold::RowFold;
use super::links::{NAME, Winners, link_kernel, linked_rows, merged_ids, merged_side};
use super::table::{Repeats, Table, filled};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for, try_repeat};
use crate::layout::TensorType;
use crate::ops::order::{Sorted, sort_keys};
use crate::program::{LOOP_BUDGET, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::Snippet;

/// The columns of a dot product that one pass adds.
const PASS_COLUMNS: usize = LOOP_BUDGET / 4;

/// Takes row ids in the result and in `b`, then `b`, and perhaps a weight for each entry. Rows that no entry names are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PoolRows {
    pub rows: usize,
    pub dtype: DType,
    /// Whether it takes maxima, which have no weights, and not sums.
    pub is_max: bool,
    /// Whether the entries of each row of the result are adjacent, and so need no sort.
    pub is_grouped: bool,
}

/// The weighted sums of the rows of `b`, in the type of `like`.
fn summed_into(like: &Tensor, ids: [&Tensor; 2], b: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
    let sums = PoolRows { rows: like.shape()[0], dtype: like.dtype(), is_max: false, is_grouped: false };
    apply(sums, &Vec::from_iter([ids[0], ids[1], b].into_iter().chain(weights)))
}

impl Op for PoolRows {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, [self.rows, inputs[2].shape[1]])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (keys, y) = (inputs[0].bits(), filled(program, 0, &outputs[0])?);
        let sorted = if self.is_grouped {
            Sorted { order: program.map(Snippet::of("copy", DType::U32), &[Operand::position()], &keys.ty())?, keys }
        } else {
            sort_keys(program, &keys, None, Table::row_id_bits(self.rows))?
        };
        let ones = Operand::constant(1, DType::F32).broadcast_to(inputs[0].shape());
        let fold = RowFold {
            table: Table::new(NAME, self.rows, y.shape()[1], Repeats::Allowed),
            combine: if self.is_max { "maximum" } else { "add" },
            sorted,
            updates: &inputs[2],
            sources: Some([&inputs[1].bits(), inputs.get(3).unwrap_or(&ones)]),
            reads_base: false,
        };
        fold.launch(program, &y)?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (b, width) = (&call.inputs[2], call.outputs[0].shape[1]);
        let (mut pooled, mut is_named) = (sums_for(&call.outputs[0])?, try_repeat(false, self.rows as u64)?);
        for entry in 0..call.inputs[0].count() {
            let Some((to, from)) = linked_rows(call.inputs, entry) else { continue };
            let weight = call.inputs.get(3).map_or(1.0, |weights| weights.get(entry).float());
            for (column, so_far) in pooled[to * width..][..width].iter_mut().enumerate() {
                let x = weight * b.get(from * width + column).float();
                if !self.is_max {
                    *so_far += x;
                } else if !is_named[to] || x > *so_far || x.is_nan() {
                    *so_far = x;
                }
            }
            is_named[to] = true;
        }
        Ok(vec![HostArray::from_fn(&call.outputs[0], |at| pooled[at])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::pool_rows(self.is_max, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, grad) = (call.inputs, call.grad()?);
        call.each(|input| match input {
            3 => apply(RowDots, &[&x[0], &x[1], grad, &x[2]])?.cast(x[3].dtype()),
            _ if self.is_max => {
                let winners = apply(Winners, &[&x[0], &x[1], &call.outputs[0], &x[2]])?;
                Table::new(NAME, x[2].len(), 1, Repeats::Allowed).at(&winners).spread(grad, x[2].shape())
            }
            _ => summed_into(&x[2], [&x[1], &x[0]], grad, x.get(3)),
        })
    }

    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        match value {
            Saved::Input(2) => self.is_max || wanted.get(3) == Some(&true),
            Saved::Input(_) => true,
            Saved::Output(_) => self.is_max,
        }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (ids, [b_ids, b]) = (merged_ids(call, 0, self.rows)?, merged_side(call, 1, 2)?);
        let weights = (call.inputs.len() > 3).then(|| call.merged(3)).transpose()?;
        let all = Self { rows: self.rows.saturating_mul(call.size), ..*self };
        Ok(vec![apply(all, &Vec::from_iter([&ids, &b_ids, &b].into_iter().chain(&weights)))?])
    }
}

/// Takes row ids, `a` and `b`. Gives the `f32` dot product of the rows that each entry links.
#[derive(Debug, PartialEq, Eq, Hash)]
struct RowDots;

impl Op for RowDots {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_dtype(DType::F32)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (width, y) = (inputs[2].shape()[1], program.allocate(&outputs[0])?);
        for first in (0..width.max(1)).step_by(PASS_COLUMNS) {
            let end = width.min(first + PASS_COLUMNS);
            let kernel = link_kernel("dot_rows", y.count(), inputs, end - first);
            program.launch(kernel.param("first_column", first).param("end_column", end).output("y", &y))?;
        }
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (a, b, width) = (&call.inputs[2], &call.inputs[3], call.inputs[2].shape()[1]);
        let dot = |(i, j): (usize, usize)| {
            (0..width)
                .fold(0.0, |sum, column| sum + a.get(i * width + column).float() * b.get(j * width + column).float())
        };
        Ok(vec![HostArray::from_fn(&call.outputs[0], |entry| linked_rows(call.inputs, entry).map_or(0.0, dot))?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::row_dots(call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let x = call.inputs;
        call.each(|own| summed_into(&x[own], [&x[own - 2], &x[3 - own]], &x[5 - own], Some(call.grad()?)))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let ([a_ids, a], [b_ids, b]) = (merged_side(call, 0, 2)?, merged_side(call, 1, 3)?);
        Ok(vec![apply(Self, &[&a_ids, &b_ids, &a, &b])?])
    }
}
