//! Sorting on the CPU device, a line to a thread.

use crate::cpu::{Computed, CpuArray, CpuCall, Reader, TASK, computed};

/// An integer that orders as `x` does, with both zeros equal and NaN the greatest.
fn ordinal(x: f32) -> i128 {
    let size = i128::from(if x.is_nan() { u32::MAX } else { x.abs().to_bits() });
    if x < 0.0 { -size } else { size }
}

/// Each key holds its position in its low bits, which makes an unstable sort stable. Quickselect finds the keys that are
/// wanted before they are sorted.
pub(super) fn argsort(axis: usize, descending: bool, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (x, length, count) = (inputs[0].with_last(&[axis]), inputs[0].shape()[axis], outputs[0].shape[axis]);
    let (reader, lines) = (Reader::new(&x, x.shape()), TASK.div_ceil(length));
    let mut y = cpu.scratch::<i32>(outputs[0].count())?;
    cpu.for_each(x.count().saturating_mul(16), y.chunks_mut(lines * count).enumerate(), |(task, y)| {
        let (mut keys, mut floats) = (cpu.scratch::<i128>(length)?, cpu.scratch::<f32>(length)?);
        for (y, line) in y.chunks_mut(count).zip(task * lines..) {
            if x.dtype.is_float() {
                keys.iter_mut().zip(reader.read(line * length, &mut floats)).for_each(|(key, &x)| *key = ordinal(x));
            } else {
                // No dtype is so wide, so they are never borrowed.
                reader.read(line * length, &mut keys);
            }
            keys.iter_mut().zip(0..).for_each(|(key, at)| *key = if descending { -*key } else { *key } << 32 | at);
            keys.select_nth_unstable(count - 1).0.sort_unstable();
            y.iter_mut().zip(&*keys).for_each(|(y, &key)| *y = key as i32);
        }
        Ok(())
    })?;
    computed([CpuArray::of_typed_lines(y, &outputs[0], &[axis])])
}
