//! Loops that move elements bit for bit.

use bytemuck::Pod;

use super::{Contiguous, Cpu, CpuArray, Scratch, Strided, TASK, ViewWalk, by_size};
use crate::dtype::Number;
use crate::error::Result;
use crate::host::{HostArray, try_to_vec};
use crate::layout::{Layout, TensorType};

/// The side of the squares in which a transposed matrix is copied, so that each cache line is used whole.
const SQUARE: usize = 32;

impl ViewWalk {
    /// Fills `out` with the elements from `first` on.
    pub fn copy<T: Pod>(&self, from: &[T], first: usize, out: &mut [T]) {
        self.for_each_run(first, out.len(), |run, place| run.read(from, &mut out[place], |x| x));
    }

    fn is_transposed(&self) -> bool {
        self.stride.unsigned_abs() > 1 && self.length > SQUARE && self.outer.last().is_some_and(|axis| axis.1 == 1)
    }

    /// As [`Self::copy`], for whole rows.
    fn copy_by_squares<T: Pod>(&self, from: &[T], first: usize, out: &mut [T]) {
        for (band, first) in out.chunks_mut(SQUARE * self.length).zip((first..).step_by(SQUARE * self.length)) {
            for left in (0..self.length).step_by(SQUARE) {
                self.for_each_run(first, band.len(), |run, place| {
                    let piece = &mut band[place][left..self.length.min(left + SQUARE)];
                    Strided { start: run.at(left), ..run }.read(from, piece, |x| x);
                });
            }
        }
    }
}

impl Cpu {
    /// An array of `ty`, which `write(first, elements)` fills in pieces of whole `unit`s.
    pub fn fill<T: Pod + Send>(
        &self,
        ty: &TensorType,
        unit: usize,
        write: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<CpuArray> {
        Ok(CpuArray::new(self.filled(ty.count(), unit, &write)?, ty))
    }

    fn filled<T: Pod + Send>(
        &self,
        count: usize,
        unit: usize,
        write: &(dyn Fn(usize, &mut [T]) + Sync),
    ) -> Result<Scratch<T>> {
        let (mut y, step) = (self.scratch(count)?, TASK.next_multiple_of(unit));
        self.for_each(count, y.chunks_mut(step).enumerate(), |(task, y)| {
            write(task * step, y);
            Ok(())
        })?;
        Ok(y)
    }

    /// An `f32` array of results that were found in `f64`.
    pub fn narrowed(&self, wide: &[f64], shape: &[usize]) -> Result<CpuArray> {
        let narrow = |first: usize, y: &mut [f32]| y.iter_mut().zip(&wide[first..]).for_each(|(y, &x)| *y = x as f32);
        Ok(CpuArray::of_floats(self.filled(wide.len(), 1, &narrow)?, shape))
    }

    /// The elements of `x` in order, in new memory that can be written.
    pub fn elements<T: Pod + Send>(&self, x: &CpuArray) -> Result<Scratch<T>> {
        let walk = ViewWalk::new(&x.layout);
        match walk.is_transposed() {
            true => self.filled(x.count(), SQUARE * walk.length, &|at, y| walk.copy_by_squares(x.memory(), at, y)),
            false => self.filled(x.count(), 1, &|at, y| walk.copy(x.memory(), at, y)),
        }
    }

    pub fn copy(&self, x: &CpuArray) -> Result<CpuArray> {
        by_size!(x.dtype, T => Ok(CpuArray::new(self.elements::<T>(x)?, &x.ty())))
    }

    /// `x` after `write`, which changes `x` itself if it alone has all of its memory, and otherwise a copy.
    pub fn written(&self, x: &mut CpuArray, mut write: impl FnMut(&mut [u8])) -> Result<CpuArray> {
        if x.is_compact() && x.memory_mut().map(&mut write).is_some() {
            return Ok(x.clone());
        }
        let mut copy = self.copy(x)?;
        copy.memory_mut().map(write);
        Ok(copy)
    }

    /// The elements of `x` in order, which are copied only if they are not.
    pub fn dense<T>(&self, x: &CpuArray) -> Result<Contiguous<T>> {
        Ok(Contiguous::new(if x.layout.is_dense() { x.clone() } else { self.copy(x)? }))
    }

    /// A view if strides can express it.
    pub fn reshape(&self, x: &CpuArray, shape: &[usize]) -> Result<CpuArray> {
        match x.layout.reshape(shape) {
            Some(layout) => Ok(x.with_layout(layout)),
            None => Ok(self.copy(x)?.with_layout(Layout::dense(shape))),
        }
    }

    pub fn upload(&self, ty: &TensorType, bytes: &[u8]) -> Result<CpuArray> {
        let mut elements = self.scratch(bytes.len())?;
        elements.copy_from_slice(bytes);
        Ok(CpuArray::new(elements, ty))
    }

    /// One value in every place. It is `f32` if `ty` is of 16-bit floats that cannot hold it.
    pub fn constant(&self, value: Number, ty: &TensorType) -> Result<CpuArray> {
        let is_wider = ty.dtype.is_float() && value.cast(ty.dtype).float().total_cmp(&value.float()).is_ne();
        let dtype = if is_wider { ty.dtype.wide() } else { ty.dtype };
        let one = self.upload(&TensorType::new(dtype, []), &value.to_bits(dtype).to_le_bytes()[..dtype.size()])?;
        Ok(one.broadcast_to(&ty.shape))
    }

    pub fn download(&self, x: &CpuArray) -> Result<HostArray> {
        let bytes = if x.count() == 0 { Vec::new() } else { try_to_vec(&self.dense::<u8>(x)?)? };
        Ok(HostArray::new(x.ty(), bytes))
    }
}
