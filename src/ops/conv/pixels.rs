//! Launches in which each pixel of the result reads a block of the source, as `shaders/conv/pixels.wgsl` describes.

use super::band::Band;
use super::image::{Extent, VOLUME, each_axis, extent, pixels_in};
use crate::error::Result;
use crate::layout::TensorType;
use crate::ops::linalg::{add_parts, parts_of};
use crate::program::{BYTE_WORK, Kernel, LOOP_BUDGET, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

/// One invocation reads a block of up to this many pixels whole. A larger one is read an axis at a time where that
/// saves work, and in parts.
pub(super) const ONE_PASS: usize = 1024;
/// The fewest and most pixels in a part. In a block that is one pixel wide and high, each costs five iterations.
const PART_PIXELS: [usize; 2] = [256, LOOP_BUDGET / 8];
/// Parts are no longer than leaves this many invocations, which fill a GPU.
const BUSY_THREADS: usize = 1 << 16;

/// How the blocks of a result are cut into parts, each of which is an invocation.
pub(super) struct Reading {
    result: TensorType,
    /// The largest block, and a part of it.
    block: Extent,
    part: Extent,
}

impl Reading {
    /// Cuts the innermost axis last, so a part is consecutive pixels of its block, and parts are in row-major order.
    pub fn new(result: &TensorType, block: Extent) -> Self {
        let (pixels, [fewest, most]) = (pixels_in(block), PART_PIXELS);
        let busy = (pixels.saturating_mul(result.count()) / BUSY_THREADS).clamp(fewest, most);
        let (mut room, mut part) = (if pixels <= ONE_PASS { ONE_PASS } else { busy }, [1; 3]);
        for axis in (0..3).rev() {
            part[axis] = block[axis].clamp(1, room);
            room /= part[axis];
        }
        Self { result: result.clone(), block, part }
    }

    fn counts(&self) -> Extent {
        each_axis(|axis| self.block[axis].div_ceil(self.part[axis]).max(1))
    }

    pub fn parts(&self) -> usize {
        pixels_in(self.counts())
    }

    /// A launch that reads `source`, whose planes have this extent. The caller adds `out`, of `[parts, elements]`.
    pub fn kernel(&self, file: Source, function: &'static str, source: &Operand, planes: Extent) -> Kernel {
        let (elements, [depth, height, width]) = (self.result.count(), extent(&self.result.shape));
        let [_, parts_y, parts_x] = self.counts();
        let reads = (elements as u64).saturating_mul(pixels_in(self.block) as u64);
        Kernel::threads(file, function, elements.saturating_mul(self.parts()))
            .include(source!("conv/pixels.wgsl"))
            .flag("DEEP", self.result.rank() == VOLUME)
            .flag("IN_PARTS", self.parts() > 1)
            .param("depth", Divisor(depth))
            .param("height", Divisor(height))
            .param("width", Divisor(width))
            .param("elements", Divisor(elements))
            .param("parts_y", Divisor(parts_y))
            .param("parts_x", Divisor(parts_x))
            .param("part", extent_words(self.part))
            .param("source_depth", planes[0])
            .param("source_height", planes[1])
            .param("source_width", planes[2])
            .input("source", source)
            .work(reads.saturating_mul(4 * BYTE_WORK))
    }

    /// Runs a [kernel](Self::kernel) that sums its part of a block, and adds up the parts.
    pub fn sum(&self, program: &mut Program, kernel: Kernel) -> Result<Operand> {
        let sums = program.allocate(&parts_of(&self.result, self.parts()))?;
        program.launch(kernel.output("out", &sums))?;
        add_parts(program, sums, &self.result)
    }
}

/// The bands by which pixels of the extent `own` read those of `other`.
#[derive(Clone, Copy)]
pub(super) struct Bands {
    pub axes: [Band; 3],
    pub own: Extent,
    pub other: Extent,
}

impl Bands {
    pub fn reversed(self) -> Self {
        Self { axes: self.axes.map(Band::reversed), own: self.other, other: self.own }
    }

    /// The largest block that one pixel reads.
    pub fn block(&self) -> Extent {
        each_axis(|axis| self.axes[axis].longest(self.other[axis]))
    }

    /// Gives a kernel what `block_at` needs.
    pub fn describe(&self, kernel: Kernel) -> Result<Kernel> {
        let [z, y, x] = each_axis(|axis| self.axes[axis].words(self.own[axis], self.other[axis]));
        let kernel = kernel.param("band_z", &z?[..]).param("band_y", &y?[..]).param("band_x", &x?[..]);
        Ok(kernel.param("band_limits", extent_words(self.other)))
    }
}

pub(super) fn extent_words([depth, height, width]: Extent) -> [u32; 4] {
    [depth as u32, height as u32, width as u32, 0]
}
