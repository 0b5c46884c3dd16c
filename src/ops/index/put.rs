//! Writing rows, where the last write wins.

#[cfg(feature = "cpu")]
use std::ops::Range;

use super::table::{Picks, Repeats, Table, batched_base, filled, row_id, write_row_ids};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, Cpu, CpuArray, CpuCall};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::program::{Bundle, Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/put.wgsl");

/// How many pieces of an unowned row one invocation zeroes.
const CLEARED: usize = 32;

/// Gives its row ids without those that a later one repeats, and for each row one more than the entry that owns it,
/// or zero. Each of its tables has a list of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Claim {
    table: Table,
}

impl Op for Claim {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone(), TensorType::new(DType::U32, [self.table.lists.saturating_mul(self.table.rows)])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (kept, owners) = (program.allocate(&outputs[0])?, filled(program, 0, &outputs[1])?);
        let kernel = |function| {
            let kernel = self.table.describe(Kernel::threads(SOURCE, function, kept.count()), kept.count());
            kernel.input("row_ids", &inputs[0].bits())
        };
        program.launch(kernel("claim_rows").atomics("owners", &owners))?;
        program.launch(kernel("keep_owners").input("owners", &owners).output("kept", &kept.bits()))?;
        Ok(vec![kept, owners])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, mut owners) = (&call.inputs[0], HostArray::zeros(&call.outputs[1])?);
        for entry in 0..row_ids.count() {
            if let Some(row) = self.table.picked_row(row_ids, entry) {
                owners.set_bits(row, entry as u64 + 1)?;
            }
        }
        let is_owner =
            |entry| self.table.picked_row(row_ids, entry).is_some_and(|row| owners.bits(row) == entry as u64 + 1);
        let kept = |entry| row_id(row_ids, entry).filter(|_| is_owner(entry));
        Ok(vec![write_row_ids(row_ids.count(), kept)?, owners])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let Picks { table, row_ids } = self.table.batched(call)?;
        apply_all(Self { table }, &[&row_ids])
    }
}

/// Takes distinct row ids, a ground, and parts whose rows are the entries. Only one table can have several parts.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Put {
    table: Table,
    shape: Shape,
    ground: Ground,
}

/// What the rows that no row id names are made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ground {
    /// A table, or a scalar zero.
    Base,
    /// The owners that [`Claim`] found. The other rows are zero, and no row is written twice.
    Owners,
}

impl Put {
    fn entries(&self, elements: usize) -> usize {
        elements / self.table.inner.max(1)
    }
}

impl Op for Put {
    fn name(&self) -> &str {
        self.table.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[2].with_shape(&self.shape)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (row_ids, ground, pieces) = (inputs[0].bits(), &inputs[1], self.table.pieces(program.target.tiles));
        let y = match self.ground {
            Ground::Base => program.copy(&ground.broadcast_to(&self.shape))?,
            Ground::Owners => program.allocate(&outputs[0])?,
        };
        let written = ("y", &y.bits());
        if self.ground == Ground::Owners {
            let sharers = pieces.per_row.div_ceil(CLEARED);
            let kernel =
                pieces.kernel((SOURCE, "clear_gaps"), self.table.outer * self.table.rows * sharers, &[], written);
            let kernel = kernel.param("sharers", Divisor(sharers)).param("pieces", pieces.per_row);
            program.launch(kernel.input("owners", ground))?;
        }
        let (mut first, by_quads) = (0, pieces.width > 1);
        let dense = |part: &Operand| if by_quads { program.aligned(&part.bits()) } else { program.dense(&part.bits()) };
        let parts = inputs[2..].iter().filter(|part| part.count() > 0).map(dense).collect::<Result<Vec<_>>>()?;
        let can_join = parts.iter().chain([&y, &row_ids]).all(|part| Bundle::can_hold(program, part));
        for run in parts.chunks(if can_join { Bundle::most(program.target, 2) } else { 1 }) {
            let entries = self.entries(run.iter().map(Operand::count).sum());
            let kernel =
                |read: &[(_, &Operand)]| pieces.kernel((SOURCE, "put_rows"), entries * pieces.per_row, read, written);
            let kernel = match run {
                [part] => kernel(&[("updates", part)]).function("UPDATE", &["same_position"]),
                _ => kernel(&[])
                    .parts("updates", Bundle::new(run.to_vec(), program.target, 2), by_quads)
                    .function("UPDATE", &["position_in_parts"]),
            };
            let kernel = self
                .table
                .describe(kernel, row_ids.count())
                .param("pieces", Divisor(pieces.per_row))
                .param("first", first);
            program.launch(kernel.input("row_ids", &row_ids))?;
            first += entries;
        }
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (row_ids, ground, inner) = (&call.inputs[0], &call.inputs[1], self.table.inner);
        let mut y = match self.ground {
            Ground::Base => {
                HostArray::from_bits(&call.outputs[0], |at| ground.bits(ground.broadcast_index(at, &self.shape)))?
            }
            Ground::Owners => HostArray::zeros(&call.outputs[0])?,
        };
        let updates = call.inputs[2..].iter().flat_map(|part| (0..part.count()).map(|at| part.bits(at)));
        for (index, bits) in updates.enumerate() {
            if let Some(row) = self.table.picked_row(row_ids, index / inner) {
                y.set_bits(row * inner + index % inner, bits)?;
            }
        }
        Ok(vec![y])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::put(self.table, self.ground == Ground::Base, call)
    }

    #[cfg(feature = "cpu")]
    fn writes_over(&self) -> Range<usize> {
        if self.ground == Ground::Base { 1..2 } else { 0..0 }
    }

    #[cfg(feature = "cpu")]
    fn overwritten(&self, cpu: &Cpu, inputs: &[CpuArray]) -> Result<Vec<Range<usize>>> {
        let is_whole = inputs[1].shape() == &self.shape[..];
        if is_whole { super::cpu::named_elements(self.table, &cpu.dense(&inputs[0])?) } else { Ok(Vec::new()) }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (row_ids, grad) = (&call.inputs[0], call.grad()?);
        let mut starts = vec![0];
        for part in &call.inputs[2..] {
            starts.push(starts[starts.len() - 1] + self.entries(part.len()));
        }
        call.each(|input| {
            if input == 1 {
                let zeros = Tensor::filled(
                    &grad.ty().with_shape([starts[starts.len() - 1], self.table.inner]),
                    0,
                    grad.device(),
                )?;
                return self.table.at(row_ids).put(grad, &zeros, &self.shape);
            }
            let own = if starts.len() == 2 {
                row_ids.clone()
            } else {
                row_ids.narrow(starts[input - 2]..starts[input - 1], 0)?
            };
            self.table.at(&own).gather(grad, call.inputs[input].shape())
        })
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let Picks { table, row_ids } = self.table.batched(call)?;
        let part = |input| call.whole(input)?.reshape([call.size, call.shape(input).iter().product()]);
        let updates = match call.inputs.len() {
            3 => call.whole(2)?,
            count => Tensor::concat(&(2..count).map(part).collect::<Result<Vec<_>>>()?, 1)?,
        };
        apply_all(
            Self { table, shape: call.batched(&self.shape), ..*self },
            &[&row_ids, &batched_base(call)?, &updates],
        )
    }
}

impl Picks {
    /// `base`, in `shape`, with `updates` for the picked rows, which must be distinct.
    pub fn put(&self, base: &Tensor, updates: &Tensor, shape: &[usize]) -> Result<Tensor> {
        apply(Put { table: self.table, shape: shape.into(), ground: Ground::Base }, &[&self.row_ids, base, updates])
    }

    /// `base` with the last update for each picked row.
    pub fn replace(&self, base: &Tensor, updates: &Tensor) -> Result<Tensor> {
        self.claim()?.0.put(base, updates, base.shape())
    }

    /// Zeros of `shape` with the last row of `parts` for each picked row.
    pub fn stitch(&self, parts: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
        let (Self { table, row_ids }, owners) = self.claim()?;
        apply(Put { table, shape: shape.into(), ground: Ground::Owners }, &[&[&row_ids, &owners], parts].concat())
    }

    fn claim(&self) -> Result<(Self, Tensor)> {
        let claimed = apply_all(Claim { table: self.table }, &[&self.row_ids])?;
        Ok((Table { repeats: Repeats::Never, ..self.table }.at(&claimed[0]), claimed[1].clone()))
    }
}
