//! The linear map from images to the bins of boxes, and its adjoint.

use super::operands::{batched_images, batched_reading, box_at};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for, try_collect, try_repeat};
use crate::layout::TensorType;
use crate::program::{BYTE_WORK, Kernel, LOOP_BUDGET, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Divisor, Source, source};

pub(super) const NAME: &str = "roi_align";
const SOURCE: Source = source!("vision/roi_align.wgsl");

/// Takes images or, as the adjoint, bins; then scaled `f32` boxes, and each one's image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PoolRegions {
    pub image_count: usize,
    /// The images' height and width.
    pub size: [usize; 2],
    pub bins: [usize; 2],
    pub samples: usize,
    pub is_aligned: bool,
    pub is_adjoint: bool,
}

/// How much of three nested loops, the innermost first, one pass takes. Entering a loop costs about two iterations.
fn pass_lengths(loops: [usize; 3]) -> [usize; 3] {
    let mut cost = 1;
    loops.map(|length| {
        let taken = length.min((LOOP_BUDGET / cost).saturating_sub(2)).max(1);
        cost = cost * taken + 2;
        taken
    })
}

impl PoolRegions {
    fn kernel(self, function: &'static str, threads: usize, inputs: &[Operand]) -> Kernel {
        let pair = |[y, x]: [usize; 2]| [x as u32, y as u32, 0, 0];
        Kernel::threads(SOURCE, function, threads)
            .param("sizes", pair(self.size))
            .param("bins", pair(self.bins))
            .param("words", Divisor(inputs[2].count().div_ceil(32)))
            .param("regions", inputs[2].count())
            .param("image_count", self.image_count)
            .param("samples", self.samples)
            .param("is_aligned", u32::from(self.is_aligned))
            .input("boxes", &inputs[1])
    }

    /// The most pixels that one bin weighs along an axis. Rounding may add a third to the two of each sample.
    fn reach(self, axis: usize) -> usize {
        if self.samples == 0 { self.size[axis] } else { self.size[axis].min(3 * self.samples + 1) }
    }

    /// The loops of an invocation, and how much of each a pass takes. A bin skips the pixels between its samples, so it
    /// may cross a whole image in one pass.
    fn passes(self, regions: usize) -> [[usize; 3]; 2] {
        if self.is_adjoint {
            let loops = [self.bins[1], self.bins[0], regions];
            return [loops, pass_lengths(loops)];
        }
        let (loops, visited) = ([self.size[1], self.size[0], 1], [self.reach(1), self.reach(0), 1]);
        [loops, if pass_lengths(visited) == visited { loops } else { pass_lengths(loops) }]
    }

    /// About how long a pass over so many boxes takes. The bins of a box share few pixels, so even one as large as the
    /// image costs about a load for each pixel.
    fn work(self, boxes: usize, result: &TensorType) -> u64 {
        let [rows, columns] = [0, 1]
            .map(|axis| (self.size[axis] + 3 * self.bins[axis]).min(self.bins[axis].saturating_mul(self.reach(axis))));
        let loads = [boxes, result.shape[1], rows, columns]
            .into_iter()
            .fold(1, |all: u64, count| all.saturating_mul(count as u64));
        4 * BYTE_WORK * loads.min(result.count() as u64 * LOOP_BUDGET as u64)
    }

    /// The pixels that a bin weighs along an axis, with their weights, found sample by sample.
    fn weights(self, corners: [f64; 4], axis: usize, bin: usize) -> Result<Vec<(usize, f64)>> {
        let (start, size) = (corners[1 - axis] - if self.is_aligned { 0.5 } else { 0.0 }, self.size[axis]);
        let span = corners[3 - axis] - corners[1 - axis];
        let span = if self.is_aligned { span } else { span.max(1.0) };
        // A count must not depend on how a quotient is rounded, so this is the device's.
        let adaptive = f64::from((span as f32 / self.bins[axis] as f32).ceil());
        let count = if self.samples == 0 { adaptive } else { self.samples as f64 };
        let spacing = span / (self.bins[axis] as f64 * count);
        let place = |sample: f64| start + (bin as f64 * count + sample + 0.5) * spacing;
        // Adaptive samples are over half a pixel apart, so few of even a huge box's are near the image.
        let skipped = if self.samples == 0 { ((-2.0 - place(0.0)) / spacing).floor().max(0.0) } else { 0.0 };
        let near = (0..self.samples.max(2 * size + 8)).map(|sample| skipped + sample as f64);
        let mut weights = try_repeat(0.0, size as u64 + 1)?;
        for place in near.take_while(|&sample| sample < count).map(place) {
            if (-1.0..=size as f64).contains(&place) {
                let place = place.clamp(0.0, (size - 1) as f64);
                weights[place as usize] += (1.0 - place.fract()) / count;
                weights[place as usize + 1] += place.fract() / count;
            }
        }
        try_collect(weights.into_iter().enumerate().filter(|&(_, weight)| weight > 0.0))
    }
}

impl Op for PoolRegions {
    fn name(&self) -> &str {
        NAME
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (count, [rows, columns]) =
            if self.is_adjoint { (self.image_count, self.size) } else { (inputs[2].count(), self.bins) };
        Ok(vec![inputs[0].with_shape([count, inputs[0].shape[1], rows, columns])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, images, ty) = (&inputs[0], inputs[2].bits(), &outputs[0]);
        let ([count, channels, rows, columns], regions) = ([0, 1, 2, 3].map(|axis| ty.shape[axis]), images.count());
        let sums = program.copy(&Operand::zeros(&ty.with_dtype(DType::F32)))?;
        let (function, (name, selection)) = if self.is_adjoint {
            let lines = self.size[0] + self.size[1] + self.image_count;
            let marks = program.allocate(&TensorType::new(DType::U32, [lines, regions.div_ceil(32)]))?;
            let kernel = self.kernel("mark_regions", marks.count(), inputs).work(1024 * marks.count() as u64);
            program.launch(kernel.input("images", &images).output("marks", &marks))?;
            ("spread_regions", ("marks", marks))
        } else {
            ("pool_regions", ("images", images))
        };
        let [loops, lengths] = self.passes(regions);
        let starts = |axis: usize| (0..if ty.count() == 0 { 0 } else { loops[axis] }).step_by(lengths[axis]);
        for begin in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
            let end = [0, 1, 2].map(|axis| loops[axis].min(begin[axis] + lengths[axis]));
            let word = |[x, y, z]: [usize; 3]| [x as u32, y as u32, z as u32, 0];
            let kernel = self
                .kernel(function, count * channels.div_ceil(4) * rows * columns, inputs)
                .param("begin", word(begin))
                .param("end", word(end))
                .param("columns", Divisor(columns))
                .param("rows", Divisor(rows))
                .param("quads", Divisor(channels.div_ceil(4)))
                .param("channels", channels)
                .work(self.work(if self.is_adjoint { lengths[2] } else { regions }, ty));
            program.launch(kernel.input("x", x).input(name, &selection).output("sums", &sums))?;
        }
        Ok(vec![program.narrowed(sums, ty.dtype)?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ([x, boxes, images], ty) = ([0, 1, 2].map(|input| &call.inputs[input]), &call.outputs[0]);
        let (channels, [height, width], [rows, columns]) = (ty.shape[1], self.size, self.bins);
        let mut sums = sums_for(ty)?;
        for region in (0..images.count()).filter(|_| channels > 0) {
            let (corners, image) = (box_at(boxes, region), images.get(region).int() as usize);
            let first_bin = |channel: usize| (region * channels + channel) * rows * columns;
            if image >= self.image_count || [0, 1].iter().any(|&k| !((corners[k + 2] - corners[k]) as f32).is_finite())
            {
                if !self.is_adjoint {
                    sums[first_bin(0)..first_bin(channels)].fill(f64::NAN);
                }
                continue;
            }
            for bin in 0..rows * columns {
                let (down, across) =
                    (self.weights(corners, 0, bin / columns)?, self.weights(corners, 1, bin % columns)?);
                for (&(row, a), &(column, b)) in down.iter().flat_map(|row| across.iter().map(move |tap| (row, tap))) {
                    for channel in 0..channels {
                        let pixel = ((image * channels + channel) * height + row) * width + column;
                        let bin = first_bin(channel) + bin;
                        let (to, from) = if self.is_adjoint { (pixel, bin) } else { (bin, pixel) };
                        sums[to] += a * b * x.get(from).float();
                    }
                }
            }
        }
        Ok(vec![HostArray::from_fn(ty, |at| sums[at])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let adjoint = Self { is_adjoint: !self.is_adjoint, ..*self };
        call.each(|_| apply(adjoint, &[call.grad()?, &call.inputs[1], &call.inputs[2]]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(1 | 2))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let copies = if self.is_adjoint || call.is_batched[0] { call.size } else { 1 };
        call.with(Self { image_count: self.image_count.saturating_mul(copies), ..*self }, |input| match input {
            _ if !self.is_adjoint => batched_reading(call, input),
            2 => batched_images(call, 2, self.image_count),
            _ => call.merged(input),
        })
    }
}
