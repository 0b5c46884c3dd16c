//! Cross-entropy on the CPU device. A label out of range and a logit of infinity are left to the reference.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::cpu::math::{exponentials, peak, scale, softmax};
use crate::cpu::{Computed, CpuArray, CpuCall, Reader, computed};
use crate::error::Result;
use crate::host::try_collect;

/// The logits' axis of classes, and each sample's class unless it is ignored.
pub(super) struct Labels {
    axis: usize,
    classes: Vec<Option<usize>>,
}

impl Labels {
    pub fn new(inputs: &[CpuArray], axis: usize, ignore_index: i64) -> Result<Option<Self>> {
        let (reader, size) = (Reader::new(&inputs[1], inputs[1].shape()), inputs[0].shape()[axis]);
        let label = |sample| Some(reader.integer(sample)).filter(|&label| label != ignore_index.into());
        let class = |sample| label(sample).map(|label| usize::try_from(label).unwrap_or(size));
        let classes = try_collect((0..inputs[1].count()).map(class))?;
        Ok(classes.iter().flatten().all(|&class| class < size).then_some(Self { axis, classes }))
    }

    /// With two outputs, the losses are summed, and divided by their number if it `is_mean`.
    pub fn forward(&self, is_mean: bool, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let (logits, size) = (cpu.rows(&inputs[0], &[self.axis])?, inputs[0].shape()[self.axis]);
        let losses = cpu.each_row::<f32>([self.classes.len(), 1], 2 * size + 64, &|sample, loss| {
            let x = &logits[sample * size..][..size];
            loss[0] = self.classes[sample].map_or(0.0, |class| {
                let peak = peak(x, 1.0);
                (exponentials(x, peak).ln() - (f64::from(x[class]) - f64::from(peak))) as f32
            });
        })?;
        let sum = crate::cpu::math::sum(&losses);
        if !sum.is_finite() {
            return Ok(None);
        } else if let [each] = outputs {
            return computed([CpuArray::of_floats(losses, &each.shape)]);
        }
        let divisor = if is_mean { self.classes.iter().flatten().count() as f64 } else { 1.0 };
        computed([cpu.constant((sum / divisor).into(), &outputs[0])?, cpu.constant(divisor.into(), &outputs[1])?])
    }

    pub fn backward(&self, is_reduced: bool, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        let (grad, divisor, is_plain) = (cpu.floats(&inputs[2])?, cpu.floats(&inputs[3])?, AtomicBool::new(true));
        let y = cpu.map_lines(&inputs[0], &[self.axis], &|sample, x, y| {
            let Some(class) = self.classes[sample] else { return y.fill(0.0) };
            if softmax(x, y).0 == f32::INFINITY {
                is_plain.store(false, Ordering::Relaxed);
            }
            y[class] -= 1.0;
            scale(y, if is_reduced { grad[0] / divisor[0] } else { grad[sample] });
        })?;
        if is_plain.into_inner() { computed([y]) } else { Ok(None) }
    }
}
