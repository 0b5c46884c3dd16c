//! What ops lower to: steps over numbered slots of memory. An eager op is a program of its own, and a graph lowers
//! all its ops into one, so both get the same fusion, chunks and memory plan.

mod attach;
mod bundle;
mod fuse;
mod group;
mod kernel;
mod launch;
mod liveness;
mod memory;
mod operand;
mod order;
mod pack;
mod target;
mod tuning;
mod user;
mod write;

pub(crate) use bundle::Bundle;
pub(crate) use fuse::Fusion;
pub(crate) use kernel::Kernel;
pub(crate) use launch::{BufferRange, Grid, Launch, MAX_GRID};
use memory::size_class;
pub(crate) use memory::{Command, Fit, Lowered};
pub(crate) use operand::{Backing, Operand};
use smallvec::SmallVec;
pub(crate) use target::{BYTE_WORK, LOOP_BUDGET, Target};
pub use tuning::Tiles;
pub(crate) use tuning::{CHOICES, Choices, ProductSize};

use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{Layout, TensorType};
use crate::wgsl::Snippet;

/// How many dense copies are remembered. Each step looks through them.
const MAX_COPIES: usize = 256;

/// Steps in the order that they must appear to run.
pub(crate) struct Program<'a> {
    pub target: &'a Target,
    /// The caller's number for the op being lowered, which the launches made from it carry.
    op_index: usize,
    slots: Vec<Slot>,
    steps: Vec<Step>,
    /// Views that have been made dense, so that several readers share one copy.
    copies: Vec<(Operand, Operand)>,
}

pub(crate) struct Slot {
    pub ty: TensorType,
    /// The op that it is made for.
    pub op_index: usize,
    pub fit: Fit,
    ownership: Ownership,
    is_result: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ownership {
    Made,
    /// An input that is only read.
    Lent,
    /// An input that the caller may give up, so that the program overwrites or frees it after its last read.
    Donor,
}

impl Slot {
    fn bytes(&self) -> u64 {
        self.ty.bytes()
    }

    fn size(&self) -> u64 {
        self.fit.size(self.bytes())
    }

    /// Whether its memory is free after its last use.
    fn is_mortal(&self) -> bool {
        self.ownership != Ownership::Lent && !self.is_result
    }
}

enum Step {
    Map(Map),
    Launch(Launch),
}

/// An elementwise call that fills a slot of its own.
struct Map {
    snippet: Snippet,
    /// Each has the shape of the output.
    inputs: SmallVec<[Operand; 2]>,
    output: usize,
    dtype: DType,
    count: usize,
    op_index: usize,
}

impl<'a> Program<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, op_index: 0, slots: Vec::new(), steps: Vec::new(), copies: Vec::new() }
    }

    /// A buffer that the caller supplies at each run, in the order of these calls, which come before all others.
    pub fn input(&mut self, bytes: u64) -> Backing {
        self.slot(TensorType::new(DType::U8, [bytes as usize]), Ownership::Lent)
    }

    /// As [`Self::input`], for a buffer that the caller may donate.
    pub fn donor(&mut self, ty: &TensorType) -> Backing {
        self.slot(ty.clone(), if self.target.in_place { Ownership::Donor } else { Ownership::Lent })
    }

    fn slot(&mut self, ty: TensorType, ownership: Ownership) -> Backing {
        self.slots.push(Slot { ty, op_index: self.op_index, fit: Fit::Class, ownership, is_result: false });
        Backing::Slot(self.slots.len() - 1)
    }

    /// What follows belongs to the op of this number. Unless `shares`, it uses no copy that an earlier op made.
    pub fn begin_op(&mut self, op_index: usize, shares: bool) {
        self.op_index = op_index;
        self.copies.retain(|_| shares);
    }

    /// Gives the slots that this op made for `results` their types, for reports on memory.
    pub fn end_op(&mut self, results: &[Operand]) {
        for (result, slot) in results.iter().filter_map(|result| Some((result.ty(), result.slot()?))) {
            let Slot { ty, op_index, ownership, .. } = &mut self.slots[slot];
            if (*ownership, *op_index, ty.count(), ty.bytes())
                == (Ownership::Made, self.op_index, result.count(), result.bytes())
            {
                *ty = result;
            }
        }
    }

    /// Whether `x` is dense from the start of a buffer that is no larger than it needs.
    pub fn is_compact(&self, x: &Operand) -> bool {
        x.slot().is_none_or(|slot| is_compact(&x.layout, x.dtype, self.slots[slot].bytes()))
    }

    /// Dense memory with arbitrary contents, for a result or for scratch.
    pub fn allocate(&mut self, ty: &TensorType) -> Result<Operand> {
        ty.check_limits()?;
        self.target.check_buffer(ty)?;
        Ok(Operand {
            backing: self.slot(ty.clone(), Ownership::Made),
            dtype: ty.dtype,
            layout: Layout::dense(&ty.shape),
        })
    }

    /// A dense copy of `source`, in a buffer that [fits exactly](Fit::Exact).
    pub fn exact_copy(&mut self, source: &Operand) -> Result<Operand> {
        let copy = self.copy(source)?;
        copy.slot().into_iter().for_each(|slot| self.slots[slot].fit = Fit::Exact);
        Ok(copy)
    }

    /// Calls `snippet` on each element of `inputs`, which broadcast to the shape of `ty`.
    pub fn map(&mut self, snippet: Snippet, inputs: &[Operand], ty: &TensorType) -> Result<Operand> {
        let result = self.allocate(ty)?;
        if let (Backing::Slot(output), count @ 1..) = (result.backing, ty.count()) {
            let mut inputs: SmallVec<_> = inputs.iter().map(|input| input.broadcast_to(&ty.shape)).collect();
            if inputs.iter().filter_map(Operand::slot).count() >= self.target.bindings {
                self.pack(inputs.iter_mut())?;
            }
            self.steps.push(Step::Map(Map {
                snippet,
                inputs,
                output,
                dtype: ty.dtype,
                count,
                op_index: self.op_index,
            }));
        }
        Ok(result)
    }

    /// A dense copy of `source`, which the caller may write to.
    pub fn copy(&mut self, source: &Operand) -> Result<Operand> {
        if self.is_better_written(source) {
            let copy = self.allocate(&source.ty())?;
            return self.write(&copy, source).map(|()| copy);
        }
        // A 16-bit float would lose a NaN's payload on its way through `f32`.
        let moved = if source.slot().is_some() && matches!(source.dtype, DType::F16 | DType::BF16) {
            source.bits()
        } else {
            source.clone()
        };
        let copy = self.map(Snippet::of("copy", moved.dtype), std::slice::from_ref(&moved), &moved.ty())?;
        Ok(Operand { dtype: source.dtype, ..copy })
    }

    /// Sums that were kept in `f32`, rounded to `dtype` if that is narrower.
    pub fn narrowed(&mut self, sums: Operand, dtype: DType) -> Result<Operand> {
        let ty = sums.ty().with_dtype(dtype);
        if sums.dtype == dtype { Ok(sums) } else { self.map(Snippet::of("copy", DType::F32), &[sums], &ty) }
    }

    /// `source` itself if it is stored dense, and otherwise a copy. Either is only to be read.
    pub fn dense(&mut self, source: &Operand) -> Result<Operand> {
        self.copy_unless(source.layout.is_dense(), source)
    }

    /// As [`Self::dense`], starting on a whole quad.
    pub fn aligned(&mut self, source: &Operand) -> Result<Operand> {
        self.copy_unless(source.layout.is_dense() && source.layout.offset.is_multiple_of(4), source)
    }

    /// `source` with any strides, but in a slot.
    pub fn stored(&mut self, source: &Operand) -> Result<Operand> {
        self.copy_unless(true, source)
    }

    fn copy_unless(&mut self, is_usable: bool, source: &Operand) -> Result<Operand> {
        if is_usable && source.slot().is_some() {
            return Ok(source.clone());
        }
        if let Some((_, copy)) = self.copies.iter().find(|(view, _)| view == source) {
            return Ok(copy.clone());
        }
        let copy = self.copy(source)?;
        if self.copies.len() == MAX_COPIES {
            self.copies.remove(0);
        }
        self.copies.push((source.clone(), copy.clone()));
        Ok(copy)
    }

    /// `source` under another shape: a view if its strides allow, and otherwise a copy.
    pub fn reshape(&mut self, source: &Operand, shape: &[usize]) -> Result<Operand> {
        match source.layout.reshape(shape) {
            Some(layout) => Ok(source.with_layout(layout)),
            None => Ok(self.dense(source)?.with_layout(Layout::dense(shape))),
        }
    }

    pub fn launch(&mut self, kernel: Kernel) -> Result<()> {
        kernel.bind(self)?.map_or(Ok(()), |launch| self.push(launch))
    }

    fn push(&mut self, launch: Launch) -> Result<()> {
        ensure!(launch.bindings() <= self.target.bindings, Limit, "{}", launch.too_many_bindings(self.target));
        self.copies.retain(|(view, _)| !launch.written().any(|slot| view.slot() == Some(slot)));
        self.steps.push(Step::Launch(launch));
        Ok(())
    }

    /// Fuses and orders the work that `results` need, which must be [stored](Self::stored), and plans its memory.
    pub fn finish(mut self, results: &[Operand], fusion: Fusion) -> Result<Lowered> {
        let results: Vec<_> = results.iter().filter_map(Operand::slot).collect();
        results.iter().for_each(|&slot| self.slots[slot].is_result = true);
        let tasks = fuse::fuse(self.steps, &self.slots, self.target, fusion);
        let tasks = order::order(attach::attach(tasks, &self.slots, self.target, fusion), &self.slots);
        Lowered::new(tasks, self.slots, results, self.target)
    }
}

/// As [`Program::is_compact`], for a view of a buffer of `bytes`.
pub(crate) fn is_compact(layout: &Layout, dtype: DType, bytes: u64) -> bool {
    layout.is_dense() && layout.offset == 0 && bytes <= size_class(layout.count() as u64 * dtype.size() as u64)
}
