//! What the ops on images share, on the device and on the host.

use crate::error::{Result, ensure, error};
use crate::host::{HostArray, try_collect};
use crate::layout::TensorType;
use crate::program::{BYTE_WORK, Kernel, LOOP_BUDGET, Operand};
use crate::wgsl::{Divisor, Source, source};

/// An invocation reads a rectangle of more pixels than this as a row and then a column, in two passes.
pub(super) const ONE_PASS: usize = 1024;

pub(super) fn image_shape(shape: &[usize]) -> Result<[usize; 4]> {
    shape.try_into().map_err(|_| error!(Shape, "needs [batch, channels, height, width], not shape {shape:?}"))
}

/// The height and width.
pub(super) fn image_size(shape: &[usize]) -> [usize; 2] {
    [shape[2], shape[3]]
}

pub(super) fn resized(ty: &TensorType, [height, width]: [usize; 2]) -> TensorType {
    ty.with_shape([ty.shape[0], ty.shape[1], height, width])
}

pub(super) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Which pixels of an axis touch: `own` reads each `other` that has `own * scale - other * unit` in `low..=high`.
#[derive(Clone, Copy)]
pub(super) struct Band {
    pub scale: i64,
    pub unit: i64,
    pub low: i64,
    pub high: i64,
}

impl Band {
    /// The same pairs, seen from the other side.
    pub fn reversed(self) -> Self {
        Self { scale: self.unit, unit: self.scale, low: -self.high, high: -self.low }
    }

    /// The most pixels that one reads from an axis of `size`.
    pub fn longest(self, size: usize) -> usize {
        ((self.high - self.low) / self.unit + 1).min(size as i64) as usize
    }

    /// What `band_at` of `shaders/conv/pixels.wgsl` takes, for `own` pixels that read from `size`.
    fn words(self, own: usize, size: usize) -> Result<[[u32; 4]; 2]> {
        let Self { scale, unit, low, high } = self;
        let farthest = own.saturating_sub(1) as i128 * i128::from(scale) + i128::from(unit + low.abs().max(high.abs()));
        let limit = i32::MAX.into();
        ensure!(farthest <= limit, Limit, "positions between sizes {own} and {size} are past the limit of {limit}");
        let ends = [scale as u32, (unit - 1 - high) as u32, (unit - low) as u32, size as u32];
        Ok([ends, Divisor(unit as usize).with_stride(0)])
    }
}

/// A launch over the pixels of `out`, as `shaders/conv/pixels.wgsl` describes.
pub(super) fn over_pixels(file: Source, function: &'static str, source: &Operand, out: &Operand) -> Kernel {
    let ([height, width], [source_height, source_width]) = (image_size(out.shape()), image_size(source.shape()));
    Kernel::threads(file, function, out.count())
        .include(source!("conv/pixels.wgsl"))
        .param("height", Divisor(height))
        .param("width", Divisor(width))
        .param("source_height", source_height)
        .param("source_width", source_width)
        .input("source", source)
        .output("out", out)
}

/// Tells a launch [over pixels](over_pixels) which rectangle of `source` each one reads.
pub(super) fn with_bands(kernel: Kernel, bands: [Band; 2], source: &Operand, out: &Operand) -> Result<Kernel> {
    let (own, other) = (image_size(out.shape()), image_size(source.shape()));
    let [y, x] = [0, 1].map(|axis| bands[axis].words(own[axis], other[axis]));
    let kernel = kernel.param("band_y", &y?[..]).param("band_x", &x?[..]);
    reading(kernel, [0, 1].map(|axis| bands[axis].longest(other[axis])), out)
}

/// Notes that each pixel of `out` loops over a rectangle, and refuses one that is too large for that.
pub(super) fn reading(kernel: Kernel, [rows, columns]: [usize; 2], out: &Operand) -> Result<Kernel> {
    // A row costs two iterations beside those of its columns.
    let fits = rows.saturating_mul(columns + 2) <= LOOP_BUDGET;
    let limit = LOOP_BUDGET / 3;
    ensure!(fits, Limit, "one result reads {rows} x {columns} pixels, past the limit of {limit} along an axis");
    Ok(kernel.work(4 * BYTE_WORK * out.count() as u64 * (rows * columns) as u64))
}

pub(super) fn floats(array: &HostArray) -> Result<Vec<f64>> {
    try_collect((0..array.count()).map(|index| array.get(index).float()))
}

/// The `[plane, y, x]` of a row-major position among images of `size`.
pub(super) fn pixel_at(index: usize, [height, width]: [usize; 2]) -> [usize; 3] {
    [index / width / height, index / width % height, index % width]
}
