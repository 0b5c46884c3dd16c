//! Convolutions on the CPU device, as products with an image's patches (implicit im2col).

use std::ops::Range;

use super::geometry::{Geometry, Role};
use super::image::{each_axis, extent, pixel_at, pixels_in};
use crate::cpu::{
    Computed, Cpu, CpuArray, CpuCall, Factor, Matrix, Reader, Scratch, Strided, Tile, ViewRows, computed, vectorized,
};
use crate::error::Result;
use crate::host::{try_collect, try_repeat};

/// Images with fewer pixels multiply together, so that the weights are packed for enough columns.
const FEW_PIXELS: usize = 256;
/// The sides of the part of the patches' gradient that a task holds.
const BLOCK: [usize; 2] = [192, 256];
/// A weight's gradient is summed in so many parts at most, which threads share (split-K).
const MOST_PARTS: usize = 16;

/// The sizes of one group's product, and where its patches lie.
struct Patching {
    geometry: Geometry,
    /// For each tap, the outputs along each axis for which it reads no padding, and where it reads for the first.
    taps: Vec<([Range<usize>; 3], usize)>,
    /// Where the output lies as the input does, a tap reads one shifted run of each plane. This then says, for each tap
    /// and output, whether that is no padding. Otherwise it is empty.
    masks: Vec<bool>,
    channels: usize,
    filters: usize,
    /// The elements of a plane of the input, and of the output.
    plane: usize,
    pixels: usize,
}

impl Patching {
    fn new(geometry: Geometry) -> Result<Self> {
        let Geometry { input, weight, output, windows, groups, .. } = geometry;
        let tap = |index| {
            let [_, at @ ..] = pixel_at(index, extent(&weight));
            let outputs = each_axis(|axis| windows[axis].outputs(at[axis], input[2 + axis], output[2 + axis]));
            if outputs.iter().any(Range::is_empty) {
                return (each_axis(|_| 0..0), 0);
            }
            let [z, y, x] = each_axis(|axis| windows[axis].input(outputs[axis].start, at[axis]));
            (outputs, (z * input[3] + y) * input[4] + x)
        };
        let taps = try_collect((0..pixels_in(extent(&weight))).map(tap))?;
        let [plane, pixels] = [input, output].map(|shape| pixels_in(extent(&shape)));
        let mut patching =
            Self { geometry, taps, masks: Vec::new(), channels: weight[1], filters: weight[0] / groups, plane, pixels };
        let is_shifted = extent(&input) == extent(&output) && windows.iter().all(|window| window.stride == 1);
        // The masks take no more memory than the images.
        if is_shifted && patching.taps.len() <= 4 * input[0] * input[1] {
            let mut masks = try_repeat(false, (patching.taps.len() * pixels) as u64)?;
            for (tap, mask) in masks.chunks_mut(pixels).enumerate() {
                patching.for_each_row(tap, 0, pixels, |_, place| mask[place].fill(true));
            }
            patching.masks = masks;
        }
        Ok(patching)
    }

    /// The elements of a patch.
    fn depth(&self) -> usize {
        self.channels * self.taps.len()
    }

    /// Visits the runs of input that element `index` of the patches reads, for the `count` outputs from `first` on, each
    /// with its place among them. Outputs go on from item to item, and inputs count from a group's first channel.
    #[inline(always)]
    fn for_each_row(&self, index: usize, first: usize, count: usize, mut visit: impl FnMut(Strided, Range<usize>)) {
        let Geometry { input: [_, channels, _, height, width], output: [_, _, slices, rows, columns], windows, .. } =
            self.geometry;
        let (channel, ([zs, ys, xs], corner)) = (index / self.taps.len(), &self.taps[index % self.taps.len()]);
        let [mut item, mut z, mut y, mut x] = pixel_at(first, [slices, rows, columns]);
        let mut done = 0;
        while done < count {
            let end = columns.min(x + count - done);
            let (left, right) = (x.max(xs.start), end.min(xs.end));
            if left < right && ys.contains(&y) && zs.contains(&z) {
                let row = (z - zs.start) * windows[0].stride * height + (y - ys.start) * windows[1].stride;
                let start = (item * channels + channel) * self.plane
                    + corner
                    + row * width
                    + (left - xs.start) * windows[2].stride;
                visit(Strided { start, stride: windows[2].stride as isize }, done + left - x..done + right - x);
            }
            (done, x, y) = (done + end - x, 0, y + 1);
            if y == rows {
                (item, z, y) = if z + 1 == slices { (item + 1, 0, 0) } else { (item, z + 1, 0) };
            }
        }
    }

    /// As [`Self::for_each_row`], with one run for each item. Its elements count only where its mask holds.
    #[inline(always)]
    fn for_each_shift(
        &self,
        index: usize,
        first: usize,
        count: usize,
        mut visit: impl FnMut(usize, Range<usize>, &[bool]),
    ) {
        let ([_, channels, _, height, width], tap) = (self.geometry.input, index % self.taps.len());
        let (([zs, ys, xs], corner), mask) = (&self.taps[tap], &self.masks[tap * self.pixels..]);
        if xs.is_empty() {
            return;
        }
        let (least, most) =
            ((zs.start * height + ys.start) * width + xs.start, ((zs.end - 1) * height + ys.end - 1) * width + xs.end);
        for item in first / self.pixels..(first + count).div_ceil(self.pixels) {
            let base = item * self.pixels;
            let (from, to) = (first.max(base + least), (first + count).min(base + most));
            if from < to {
                let start = (item * channels + index / self.taps.len()) * self.plane + corner + from - base - least;
                visit(start, from - first..to - first, &mask[from - base..]);
            }
        }
    }

    /// Fills `room` with element `index` of the patches of the outputs from `first` on.
    fn read(&self, x: &[f32], [index, first]: [usize; 2], room: &mut [f32]) {
        room.fill(0.0);
        if self.masks.is_empty() {
            return self.for_each_row(index, first, room.len(), |run, place| run.read(x, &mut room[place], |x| x));
        }
        self.for_each_shift(index, first, room.len(), |start, place, mask| {
            vectorized!(for (out, (&x, &holds)) in room[place].iter_mut().zip(x[start..].iter().zip(mask)) {
                *out = if holds { x } else { 0.0 };
            });
        });
    }

    /// The adjoint of [`Self::read`].
    fn add(&self, terms: &[f32], [index, first]: [usize; 2], sums: &mut [f32]) {
        if self.masks.is_empty() {
            return self.for_each_row(index, first, terms.len(), |run, place| add_run(&terms[place], run, sums));
        }
        self.for_each_shift(index, first, terms.len(), |start, place, mask| {
            vectorized!(for (sum, (&term, &holds)) in sums[start..].iter_mut().zip(terms[place].iter().zip(mask)) {
                *sum += if holds { term } else { 0.0 };
            });
        });
    }

    /// The patches of `group`, for the items from `item` on.
    fn patches<'a>(&'a self, x: &'a [f32], [item, group]: [usize; 2], lines_are_inner: bool) -> PatchLines<'a> {
        let x = &x[(item * self.geometry.groups + group) * self.channels * self.plane..];
        PatchLines { patching: self, x, lines_are_inner }
    }

    fn weights<'a>(&self, weight: &'a [f32], group: usize) -> Matrix<'a> {
        Matrix::rows(weight, self.depth()).skip(group * self.filters)
    }

    fn output(&self, cpu: &Cpu, weight: &[f32], x: &[f32]) -> Result<CpuArray> {
        let (Geometry { output: [items, ..], groups, .. }, shape) = (self.geometry, self.geometry.shape(Role::Output));
        let together = if self.pixels < FEW_PIXELS { items } else { 1 };
        let y =
            cpu.multiply([items / together * groups, self.filters, together * self.pixels], self.depth(), |at| {
                (self.weights(weight, at % groups), self.patches(x, [at / groups, at % groups], false))
            })?;
        let mut axes = Vec::from_iter(0..shape.len());
        axes.swap(0, usize::from(together > 1));
        Ok(CpuArray::of_lines(y, &shape, &axes))
    }

    fn weight(&self, cpu: &Cpu, grad: &CpuArray, x: &[f32]) -> Result<Scratch<f32>> {
        let Geometry { output: [items, filters, ..], groups, .. } = self.geometry;
        let size = filters * self.depth();
        // The parts' sums are never larger than what they are summed from.
        let most = MOST_PARTS.min(grad.count().max(x.len()) / size);
        let parts = (1..=most).rfind(|&parts| items.is_multiple_of(parts)).unwrap_or(1);
        let by_filter = cpu.reshape(grad, &[items, filters, self.pixels])?.permute(&[1, 0, 2]);
        let (reader, step) = (Reader::new(&by_filter, by_filter.shape()), items * self.pixels);
        let sums = cpu.multiply([parts * groups, self.filters, self.depth()], step / parts, |at| {
            let (item, group) = (at / groups * (items / parts), at % groups);
            let first = group * self.filters * step + item * self.pixels;
            (ViewRows { reader: &reader, first, step }, self.patches(x, [item, group], true))
        })?;
        if parts == 1 { Ok(sums) } else { cpu.sum_columns(&sums, [parts, size], 1.0) }
    }

    /// Each task owns some planes, and adds the gradient of their patches into them (col2im).
    fn input(&self, cpu: &Cpu, weight: &[f32], grad: &[f32]) -> Result<Scratch<f32>> {
        let (Geometry { input: [items, ..], groups, .. }, taps) = (self.geometry, self.taps.len());
        let own = self.channels.div_ceil(self.depth().div_ceil(BLOCK[0]));
        let mut of_x = cpu.scratch::<f32>(items * groups * self.channels * self.plane)?;
        let tasks = of_x.chunks_mut(self.channels * self.plane).enumerate().flat_map(|(at, planes)| {
            planes
                .chunks_mut(own * self.plane)
                .zip((0..).step_by(own * taps))
                .map(move |(planes, top)| (at, top, planes))
        });
        cpu.for_each(grad.len().saturating_mul(self.depth()) / 16, tasks, |(at, top, planes)| {
            let left = self.weights(weight, at % groups).transposed();
            let right = Matrix::rows(grad, self.pixels).skip(at * self.filters).transposed();
            let (height, mut block) = (planes.len() / self.plane * taps, cpu.scratch::<f32>(BLOCK[0] * BLOCK[1])?);
            planes.fill(0.0);
            for first in (0..self.pixels).step_by(BLOCK[1]) {
                for index in (0..height).step_by(BLOCK[0]) {
                    let count = BLOCK[1].min(self.pixels - first);
                    let mut rows = Vec::from_iter(block.chunks_mut(count).take(BLOCK[0].min(height - index)));
                    let tile = Tile {
                        left: &left,
                        right: &right,
                        corner: [top + index, first],
                        depth: self.filters,
                        adds: false,
                    };
                    tile.multiply(cpu, &mut rows)?;
                    for (row, index) in rows.iter().zip(index..) {
                        self.add(row, [index, first], planes);
                    }
                }
            }
            Ok(())
        })?;
        Ok(of_x)
    }
}

#[inline(always)]
fn add_run(terms: &[f32], run: Strided, sums: &mut [f32]) {
    match run.stride {
        1 => sums[run.start..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term),
        _ => terms.iter().enumerate().for_each(|(index, term)| sums[run.at(index)] += term),
    }
}

/// A line is one element of the patch, for every output.
struct PatchLines<'a> {
    patching: &'a Patching,
    x: &'a [f32],
    lines_are_inner: bool,
}

impl Factor for PatchLines<'_> {
    fn lines_are_inner(&self) -> bool {
        self.lines_are_inner
    }

    fn line<'a>(&'a self, index: usize, start: usize, room: &'a mut [f32]) -> &'a [f32] {
        self.patching.read(self.x, [index, start], room);
        room
    }
}

pub(super) fn convolve(geometry: Geometry, result: Role, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
    let (patching, left, right) = (Patching::new(geometry)?, cpu.floats(&inputs[0])?, cpu.floats(&inputs[1])?);
    computed([match result {
        Role::Output => patching.output(cpu, &left, &right)?,
        Role::Input => CpuArray::of_floats(patching.input(cpu, &left, &right)?, &outputs[0].shape),
        Role::Weight => CpuArray::of_floats(patching.weight(cpu, &left.0, &right)?, &outputs[0].shape),
    }])
}
