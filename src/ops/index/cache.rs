//! Appending to a key-value cache and rewinding it, with the checks of its lengths.

#[cfg(feature = "cpu")]
use std::ops::Range;

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, Cpu, CpuArray, CpuCall, Reader, computed};
use crate::error::Result;
use crate::host::{BadIndex, HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Call, Gradient, Op, Saved, Tensor, apply, apply_all};
use crate::wgsl::{Divisor, Source, source};

const SOURCE: Source = source!("index/cache.wgsl");
const NAME: &str = "KvCache";

type Bind = fn(Kernel, &'static str, &Operand) -> Kernel;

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
        let results = apply_all(Append(self), &[&held[..], &new, &[length], counts.as_slice()].concat())?;
        Ok(std::array::from_fn(|result| results[result].clone()))
    }

    /// `positions`, once checked against each sequence's length and the greatest length that it has had.
    pub fn rewind(self, length: &Tensor, peak: &Tensor, positions: &Tensor) -> Result<Tensor> {
        apply(Rewind(self), &[length, peak, positions])
    }

    fn bind(self, kernel: Kernel, length: &Operand) -> Kernel {
        kernel.param("capacity", self.capacity()).param("window", self.reach()).input("length", length)
    }
}

/// As [`CacheRows::append`], with its arguments as inputs.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Append(CacheRows);

const LENGTH: usize = 4;
const COUNTS: usize = 5;

/// The row of the cache for each new row that is not padding, and the new lengths.
#[cfg(feature = "cpu")]
struct Placement {
    rows: Vec<Option<usize>>,
    ends: Vec<i32>,
}

#[cfg(feature = "cpu")]
impl Append {
    /// `None` if the rows do not fit.
    fn placement(&self, cpu: &Cpu, inputs: &[CpuArray]) -> Result<Option<Placement>> {
        let ([batch, heads, capacity, _], tokens) = (self.0.shape, inputs[2].shape()[2]);
        let (lengths, counts) =
            (cpu.dense::<u32>(&inputs[LENGTH])?, inputs.get(COUNTS).map(|x| Reader::new(x, x.shape())));
        let real = |sequence: usize, first: usize| match &counts {
            Some(counts) if first > 0 => counts.integer(sequence * tokens + first - 1) as usize,
            _ => first,
        };
        let end = |(sequence, &length): (usize, &u32)| {
            let (length, added) = (length as usize, real(sequence, tokens));
            i32::try_from(length + added).ok().filter(|_| length.min(self.0.reach() - 1) + added <= capacity)
        };
        let row = |row: usize| {
            let (head, token, sequence) = (row / tokens, row % tokens, row / tokens / heads % lengths.len());
            let position = lengths[sequence] as usize + real(sequence, token);
            (real(sequence, token + 1) > real(sequence, token)).then_some(head * capacity + position % capacity)
        };
        let ends = lengths.iter().enumerate().map(end).collect::<Option<_>>();
        Ok(ends.map(|ends| Placement { rows: (0..batch * heads * tokens).map(row).collect(), ends }))
    }
}

impl Op for Append {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok([0, 1, LENGTH].map(|input| inputs[input].clone()).into())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ([_, heads, capacity, width], tokens) = (self.0.shape, inputs[2].shape()[2]);
        let (keys, values) = (program.copy(&inputs[0])?, program.copy(&inputs[1])?);
        let (new, new_length) =
            ([program.stored(&inputs[2])?, program.stored(&inputs[3])?], program.allocate(&outputs[2])?);
        let lies_in_quads = |Operand { layout, .. }: &Operand| {
            let is_aligned = |axis: usize| layout.shape[axis] == 1 || layout.strides[axis] % 4 == 0;
            width % 4 == 0 && layout.strides[3] == 1 && layout.offset % 4 == 0 && (0..3).all(is_aligned)
        };
        let by_quads = new.iter().all(lies_in_quads);
        let pieces = if by_quads { width / 4 } else { width };
        let kernel = |function, threads| {
            let kernel =
                self.0.bind(Kernel::threads(SOURCE, function, threads), &inputs[LENGTH]).param("token_count", tokens);
            match inputs.get(COUNTS) {
                Some(counts) => kernel.function("REAL", &["counted_real"]).input("counts", counts),
                None => kernel.function("REAL", &["all_real"]),
            }
        };
        let with_rows = |kernel: Kernel| {
            let strides = |x: &Operand| -> [u32; 4] { std::array::from_fn(|axis| x.layout.strides[axis] as u32) };
            let (view, output) = if by_quads {
                (Kernel::view_quads as Bind, Kernel::output_quads as Bind)
            } else {
                (Kernel::view as Bind, Kernel::output as Bind)
            };
            let kernel = view(view(kernel, "new_keys", &new[0].bits()), "new_values", &new[1].bits());
            output(output(kernel, "keys", &keys.bits()), "values", &values.bits())
                .function("MOVE", &[if by_quads { "append_quad" } else { "append_element" }])
                .param("key_strides", strides(&new[0]))
                .param("value_strides", strides(&new[1]))
                .param("pieces", Divisor(pieces))
                .param("tokens", Divisor(tokens))
                .param("heads", Divisor(heads))
                .param("ring", Divisor(capacity))
                .param("is_ragged", outputs[2].rank())
        };
        let with_lengths = |kernel: Kernel| kernel.output("new_length", &new_length).checks_indices();
        let (threads, sequences) = (new[0].count() / width.max(1) * pieces, new_length.count());
        if threads > 0 && program.target.bindings >= 8 && keys.ty().bytes() <= program.target.binding_bytes {
            program
                .launch(with_lengths(with_rows(kernel("append_and_advance", threads))).param("sequences", sequences))?;
        } else {
            program.launch(with_rows(kernel("append_rows", threads)))?;
            program.launch(with_lengths(kernel("advance_length", sequences)))?;
        }
        Ok(vec![keys, values, new_length])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (lengths, [batch, heads, capacity, width]) = (&call.inputs[LENGTH], self.0.shape);
        let tokens = call.inputs[2].shape()[2];
        let real = |sequence: usize, first: usize| match call.inputs.get(COUNTS) {
            Some(counts) if first > 0 => counts.get(sequence * tokens + first - 1).int() as u64,
            _ => first as u64,
        };
        let new_lengths = HostArray::from_bits(&lengths.ty, |sequence| {
            let (length, added) = (lengths.bits(sequence), real(sequence, tokens));
            let needed = length.min(self.0.reach() as u64 - 1) + added;
            if needed <= capacity as u64 && length + added <= i32::MAX as u64 {
                return length + added;
            }
            call.report(BadIndex::Full { count: needed as usize, size: capacity });
            length
        })?;
        let mut held = [call.inputs[0].clone(), call.inputs[1].clone()];
        for row in 0..(batch * heads * tokens).min(call.inputs[2].count()) {
            let (head, token) = (row / tokens, row % tokens);
            let sequence = head / heads % lengths.count();
            let position = lengths.bits(sequence) + real(sequence, token);
            if real(sequence, token + 1) > real(sequence, token) && position < new_lengths.bits(sequence) {
                let to = (head * capacity + position as usize % capacity) * width;
                for (held, new) in held.iter_mut().zip(&call.inputs[2..]) {
                    (0..width).try_for_each(|column| held.set_bits(to + column, new.bits(row * width + column)))?;
                }
            }
        }
        Ok(held.into_iter().chain([new_lengths]).collect())
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let Some(Placement { rows, ends }) = self.placement(cpu, inputs)? else { return Ok(None) };
        let ends = cpu.upload(&outputs[2], bytemuck::cast_slice(&ends))?;
        let mut append = |which: usize| {
            let (new, bytes) = (cpu.dense::<u8>(&inputs[2 + which])?, self.0.shape[3] * inputs[which].dtype.size());
            cpu.written(&mut inputs[which], |held| {
                let placed = new.chunks(bytes).zip(&rows).filter_map(|(new, &row)| Some((new, row?)));
                placed.for_each(|(new, row)| held[row * bytes..][..bytes].copy_from_slice(new));
            })
        };
        computed([append(0)?, append(1)?, ends])
    }

    #[cfg(feature = "cpu")]
    fn writes_over(&self) -> Range<usize> {
        0..2
    }

    #[cfg(feature = "cpu")]
    fn overwritten(&self, cpu: &Cpu, inputs: &[CpuArray]) -> Result<Vec<Range<usize>>> {
        let rows = self.placement(cpu, inputs)?.map(|placement| placement.rows).unwrap_or_default();
        Ok(rows.into_iter().flatten().map(|row| row * self.0.shape[3]..(row + 1) * self.0.shape[3]).collect())
    }

    /// Attention has refused any cache but a plain one, whose new rows follow its length.
    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (new, length) = (&call.inputs[2], &call.inputs[LENGTH]);
        call.each(|input| {
            let Some(grad) = &call.grads[input % 2] else { return Ok(None) };
            if input >= 2 {
                let positions = (Tensor::arange(0, new.shape()[2] as i32, 1, grad.device())? + length)?;
                return grad.gather(&positions, 2).map(Some);
            }
            let zeros = &Tensor::filled(new.ty(), 0, grad.device())?;
            Ok(Some(self.0.append([grad; 2], [zeros; 2], length, None)?[0].clone()))
        })
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(LENGTH)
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
        let kernel = self.0.bind(kernel, &inputs[0]).input("peak", &inputs[1]).input("positions", &inputs[2]);
        program.launch(kernel.output("new_length", &new_length).checks_indices())?;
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
