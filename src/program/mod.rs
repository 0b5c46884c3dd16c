//! What ops lower to: steps over numbered slots of memory. An eager op is a program of its own, and a graph lowers
//! all its ops into one, so both get the same fusion, chunks and memory plan.

mod fuse;
mod group;
mod kernel;
mod launch;
mod memory;
mod operand;
mod pack;
mod target;
mod tuning;
mod user;
mod write;

pub(crate) use kernel::Kernel;
pub(crate) use launch::{BufferRange, Grid, Launch, MAX_GRID};
pub(crate) use memory::Lowered;
pub(crate) use operand::{Backing, Operand};
use smallvec::SmallVec;
pub(crate) use target::{BYTE_WORK, LOOP_BUDGET, Target};
pub use tuning::Tiles;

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
    pub op_index: usize,
    slots: Vec<Slot>,
    steps: Vec<Step>,
    /// Views that have been made dense, so that several readers share one copy.
    copies: Vec<(Operand, Operand)>,
}

#[derive(Clone, Copy)]
struct Slot {
    bytes: u64,
    is_input: bool,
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

    /// A buffer that the caller supplies at each run, in the order of these calls.
    pub fn input(&mut self, bytes: u64) -> Backing {
        self.slots.push(Slot { bytes, is_input: true });
        Backing::Slot(self.slots.len() - 1)
    }

    /// Dense memory with arbitrary contents, for a result or for scratch.
    pub fn allocate(&mut self, ty: &TensorType) -> Result<Operand> {
        ty.check_limits()?;
        self.target.check_buffer(ty)?;
        self.slots.push(Slot { bytes: ty.bytes(), is_input: false });
        Ok(Operand { backing: Backing::Slot(self.slots.len() - 1), dtype: ty.dtype, layout: Layout::dense(&ty.shape) })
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

    /// Orders the work that `results` need, which must be [stored](Self::stored), and plans its memory.
    pub fn finish(self, results: &[Operand], fuse: bool) -> Result<Lowered> {
        let mut is_result = vec![false; self.slots.len()];
        results.iter().filter_map(Operand::slot).for_each(|slot| is_result[slot] = true);
        let launches = fuse::fuse(self.steps, &self.slots, &is_result, self.target, fuse)?;
        Ok(Lowered::new(launches, &self.slots, &is_result, results))
    }
}
