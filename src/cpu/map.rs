//! Elementwise loops, over chunks that stay in the first-level cache.

use smallvec::SmallVec;

use super::{Contiguous, Cpu, CpuArray, Lane, Reader, TASK};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;

const CHUNK: usize = 1024;

/// Computes a chunk of results from equally long chunks of the operands.
pub(crate) type Loop<'a, L> = &'a (dyn Fn(&[&[L]], &mut [L]) + Sync);

/// The loop of a function of up to four operands. Those past the last repeat the first, and cost nothing unread.
#[inline(always)]
pub(crate) fn each<L: Copy>(x: &[&[L]], y: &mut [L], function: impl Fn([L; 4]) -> L) {
    let operand = |at: usize| x.get(at).unwrap_or(&x[0]).iter();
    for (y, (((&a, &b), &c), &d)) in y.iter_mut().zip(operand(0).zip(operand(1)).zip(operand(2)).zip(operand(3))) {
        *y = function([a, b, c, d]);
    }
}

impl Cpu {
    /// An array of `ty` from `inputs`, which broadcast to it and are converted to `L`.
    pub fn map<L: Lane>(&self, inputs: &[CpuArray], ty: &TensorType, run: Loop<L>) -> Result<CpuArray> {
        let (count, size) = (ty.count(), ty.dtype.size());
        let readers: SmallVec<[_; 4]> = inputs.iter().map(|x| Reader::new(x, &ty.shape)).collect();
        let (mut y, chunk) = (self.scratch::<u8>(count.saturating_mul(size))?, CHUNK.min(count).max(1));
        self.for_each(count, y.chunks_mut(TASK * size).enumerate(), |(task, y)| {
            let mut room = self.scratch::<L>((readers.len() + 1) * chunk)?;
            let (results, rooms) = room.split_at_mut(chunk);
            for (y, first) in y.chunks_mut(chunk * size).zip((task * TASK..).step_by(chunk)) {
                let count = y.len() / size;
                let x = readers.iter().zip(rooms.chunks_mut(chunk)).map(|(x, room)| x.read(first, &mut room[..count]));
                let x: SmallVec<[_; 4]> = x.collect();
                if L::DTYPE == Some(ty.dtype) {
                    run(&x, bytemuck::cast_slice_mut(y));
                } else {
                    run(&x, &mut results[..count]);
                    L::write(&results[..count], ty.dtype, y);
                }
            }
            Ok(())
        })?;
        Ok(CpuArray::new(y, ty))
    }

    /// `x` as `dtype`. Between `f64` and the integers, that is exact only as far as `f32` is.
    pub fn cast(&self, x: &CpuArray, dtype: DType) -> Result<CpuArray> {
        let (inputs, ty) = (std::slice::from_ref(x), x.ty().with_dtype(dtype));
        if x.dtype == dtype {
            Ok(x.clone())
        } else if x.dtype.is_float() || dtype.is_float() {
            self.map::<f32>(inputs, &ty, &|x, y| y.copy_from_slice(x[0]))
        } else {
            self.map::<i128>(inputs, &ty, &|x, y| y.copy_from_slice(x[0]))
        }
    }

    /// The elements of `x` in order, widened if they are 16-bit floats.
    pub fn floats(&self, x: &CpuArray) -> Result<Contiguous<f32>> {
        self.dense(&self.cast(x, DType::F32)?)
    }
}
