//! The matrix product on the CPU device.

use crate::cpu::{Computed, CpuArray, CpuCall, MatrixStack, computed, vectorized};
use crate::dtype::DType;
use crate::layout::Shape;

pub(super) fn multiply(call: CpuCall) -> Computed {
    if !call.outputs[0].dtype.is_float() {
        return multiply_integers(call);
    }
    let (cpu, a, b, shape) = (call.cpu, &call.inputs[0], &call.inputs[1], &call.outputs[0].shape);
    let (batch, width, depth) = (&shape[..shape.len() - 2], shape[shape.len() - 1], a.shape()[a.shape().len() - 1]);
    // Matrices that share their right factor are the rows of one, so that it is packed once.
    let is_shared = b.count() == depth * width;
    let a = if is_shared { cpu.reshape(a, &[a.count() / depth, depth])? } else { a.clone() };
    let batch = if is_shared { Shape::from_elem(1, batch.len()) } else { batch.into() };
    let (left, right, height) =
        (MatrixStack::new(&a, &batch), MatrixStack::new(b, &batch), a.shape()[a.shape().len() - 2]);
    let y =
        cpu.multiply([batch.iter().product(), height, width], depth, |at| (left.get(at), right.get(at).transposed()))?;
    computed([CpuArray::of_floats(y, shape)])
}

/// Row by row, in `u32`, which wraps as every narrower dtype does.
fn multiply_integers(CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (ty, rank) = (&outputs[0], outputs[0].rank());
    let (height, width, depth) =
        (ty.shape[rank - 2], ty.shape[rank - 1], inputs[0].shape()[inputs[0].shape().len() - 1]);
    if ty.dtype.size() > 4 {
        return Ok(None);
    }
    let words =
        |x: &CpuArray| if x.dtype.size() == 4 { cpu.dense::<u32>(x) } else { cpu.dense(&cpu.cast(x, DType::U32)?) };
    let (a, b) = (words(&inputs[0])?, words(&inputs[1])?);
    let (left, right) = (MatrixStack::new(&a.0, &ty.shape[..rank - 2]), MatrixStack::new(&b.0, &ty.shape[..rank - 2]));
    let y = cpu.each_row::<u32>([ty.count() / width, width], depth * width.div_ceil(8), &|row, y| {
        let a = &a.0.memory::<u32>()[left.start(row / height) + row % height * depth..][..depth];
        y.fill(0);
        vectorized!(for (a, b) in a.iter().zip(b.0.memory::<u32>()[right.start(row / height)..].chunks(width)) {
            y.iter_mut().zip(b).for_each(|(sum, &b)| *sum = sum.wrapping_add(a.wrapping_mul(b)));
        });
    })?;
    computed([CpuArray::new(y, &if ty.dtype.size() == 4 { ty.clone() } else { ty.with_dtype(DType::U32) })])
}
