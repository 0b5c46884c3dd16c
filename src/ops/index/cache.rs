//! The rows of a key-value cache that new tokens go to, and the checks of its lengths.

use super::table::{Repeats, Table, row_ids_type, write_row_ids};
use crate::error::Result;
use crate::host::{BadIndex, HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Op, Tensor, apply, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/cache.wgsl");
const NAME: &str = "KvCache";

/// The geometry of a cache. Its lengths are `i32`: one for all sequences, of rank 0, or one for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CacheRows {
    /// `[batch, heads, capacity, width]`.
    pub shape: [usize; 4],
    /// How many tokens a query sees, if older ones may be overwritten.
    pub window: Option<usize>,
}

impl CacheRows {
    fn capacity(self) -> usize {
        self.shape[2]
    }

    fn reach(self) -> usize {
        self.window.unwrap_or(usize::MAX).min(u32::MAX as usize)
    }

    /// Each of `held` with the rows of `new` after its first `length`, and the new length. `counts` is the running
    /// count of real tokens in each sequence, where some are padding.
    pub fn append(
        self,
        held: [&Tensor; 2],
        new: [&Tensor; 2],
        length: &Tensor,
        counts: Option<&Tensor>,
    ) -> Result<[Tensor; 3]> {
        let [batch, heads, capacity, width] = self.shape;
        let inputs: Vec<_> = [length].into_iter().chain(counts).collect();
        let reserved = apply_all(Reserve { rows: self, tokens: new[0].shape()[2] }, &inputs)?;
        let picks = Table::new(NAME, batch * heads * capacity, width, Repeats::Never).at(&reserved[0]);
        let put = |part: usize| picks.put(held[part], new[part], &self.shape);
        Ok([put(0)?, put(1)?, reserved[1].clone()])
    }

    /// `positions`, once checked against each sequence's length and the greatest length that it has had.
    pub fn rewind(self, length: &Tensor, peak: &Tensor, positions: &Tensor) -> Result<Tensor> {
        apply(Rewind(self), &[length, peak, positions])
    }

    fn bind(self, kernel: Kernel, length: &Operand, new_length: &Operand) -> Kernel {
        let kernel = kernel.param("capacity", self.capacity()).param("window", self.reach());
        kernel.input("length", length).output("new_length", new_length).checks_indices()
    }
}

/// From the lengths, and any counts, to a row id for each of `[batch, heads, tokens]` and the new lengths.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Reserve {
    rows: CacheRows,
    tokens: usize,
}

impl Op for Reserve {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![row_ids_type(self.rows.shape[0] * self.rows.shape[1] * self.tokens), inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let row_ids = program.allocate(&outputs[0])?;
        if row_ids.count() == 0 {
            return Ok(vec![row_ids, inputs[0].clone()]);
        }
        let new_length = program.allocate(&outputs[1])?;
        let kernel = Kernel::threads(SOURCE, "reserve_rows", row_ids.count())
            .param("tokens", Divisor(self.tokens))
            .param("heads", Divisor(self.rows.shape[1]))
            .param("ring", Divisor(self.rows.capacity()))
            .param("is_ragged", outputs[1].rank());
        let kernel = match inputs.get(1) {
            Some(counts) => kernel.function("REAL", &["counted_real"]).input("counts", counts),
            None => kernel.function("REAL", &["all_real"]),
        };
        program.launch(self.rows.bind(kernel, &inputs[0], &new_length).output("row_ids", &row_ids.bits()))?;
        Ok(vec![row_ids, new_length])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (lengths, [_, heads, capacity, _], tokens) = (&call.inputs[0], self.rows.shape, self.tokens);
        let entries = call.outputs[0].count();
        let real = |sequence: usize, first: usize| match call.inputs.get(1) {
            Some(counts) if first > 0 => counts.get(sequence * tokens + first - 1).int() as u64,
            _ => first as u64,
        };
        let new_lengths = HostArray::from_bits(&lengths.ty, |sequence| {
            let (length, added) = (lengths.bits(sequence), if entries == 0 { 0 } else { real(sequence, tokens) });
            let needed = length.min(self.rows.reach() as u64 - 1) + added;
            if needed <= capacity as u64 && length + added <= i32::MAX as u64 {
                return length + added;
            }
            call.report(BadIndex::Full { count: needed as usize, size: capacity });
            length
        })?;
        let row_id = |entry: usize| {
            let (head, token) = (entry / tokens, entry % tokens);
            let sequence = head / heads % lengths.count();
            let position = lengths.bits(sequence) + real(sequence, token);
            let is_stored = real(sequence, token + 1) > real(sequence, token) && position < new_lengths.bits(sequence);
            is_stored.then(|| head * capacity + position as usize % capacity)
        };
        Ok(vec![write_row_ids(entries, row_id)?, new_lengths])
    }
}

/// As [`CacheRows::rewind`].
#[derive(Debug, PartialEq, Eq, Hash)]
struct Rewind(CacheRows);

impl Op for Rewind {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let new_length = program.allocate(&outputs[0])?;
        let kernel = Kernel::threads(SOURCE, "rewind", new_length.count());
        program.launch(self.0.bind(
            kernel.input("peak", &inputs[1]).input("positions", &inputs[2]),
            &inputs[0],
            &new_length,
        ))?;
        Ok(vec![new_length])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let rewound = |sequence| {
            let [length, peak, index] = [0, 1, 2].map(|input| call.inputs[input].get(sequence).int());
            let oldest = (peak - self.0.capacity() as i128).max(0);
            let start = (index + 1 - self.0.reach() as i128).max(0);
            if !(0..=length).contains(&index) {
                call.report(BadIndex::Unreached { index, size: length as usize });
            } else if start < oldest.min(index) {
                call.report(BadIndex::Overwritten { index, size: oldest as usize });
            } else {
                return index;
            }
            length
        };
        Ok(vec![HostArray::from_fn(&call.outputs[0], rewound)?])
    }
}
