//! The shapes of signals, images and volumes. The ops see all three as volumes, whose missing axes have a size of 1.

use crate::error::{Result, ensure};
use crate::host::{HostArray, try_collect};
use crate::layout::{Shape, TensorType};

/// The ranks.
pub(super) const SIGNAL: usize = 3;
pub(super) const IMAGE: usize = 4;
pub(super) const VOLUME: usize = 5;

/// A depth, a height and a width.
pub(super) type Extent = [usize; 3];

/// The names of a public op and of its gradients.
pub(super) type Names = [&'static str; 2];

macro_rules! names {
    ($name:literal) => {
        [$name, concat!($name, "_backward")]
    };
}

pub(super) use names;

pub(super) fn check_rank(shape: &[usize], rank: usize) -> Result<()> {
    let axes = ["length", "height, width", "depth, height, width"][rank - SIGNAL];
    ensure!(shape.len() == rank, Shape, "needs [batch, channels, {axes}], not shape {shape:?}");
    Ok(())
}

/// The extent of a `shape` that must have this `rank`, and some pixels.
pub(super) fn checked_extent(shape: &[usize], rank: usize) -> Result<Extent> {
    check_rank(shape, rank)?;
    ensure!(!shape[2..].contains(&0), Shape, "the images of shape {shape:?} are empty");
    Ok(extent(shape))
}

/// The extent of a result, from the `size` that a caller asks for.
pub(super) fn wanted_extent(size: &[usize]) -> Result<Extent> {
    ensure!(!size.contains(&0), Argument, "the size {size:?} is empty");
    Ok(extent(&[&[1, 1], size].concat()))
}

pub(super) fn extent(shape: &[usize]) -> Extent {
    let mut sizes = [1; 3];
    sizes[VOLUME - shape.len()..].copy_from_slice(&shape[2..]);
    sizes
}

/// The shape of this `rank` that has `outer` as its first two axes.
pub(super) fn shape_of(outer: &[usize], extent: Extent, rank: usize) -> Shape {
    outer[..2].iter().chain(&extent[VOLUME - rank..]).copied().collect()
}

pub(super) fn resized(ty: &TensorType, extent: Extent) -> TensorType {
    ty.with_shape(shape_of(&ty.shape, extent, ty.rank()))
}

pub(super) fn pixels_in(extent: Extent) -> usize {
    extent.into_iter().fold(1, usize::saturating_mul)
}

/// `value` of the depth, the height and the width.
pub(super) fn each_axis<V>(value: impl FnMut(usize) -> V) -> [V; 3] {
    std::array::from_fn(value)
}

pub(super) fn floats(array: &HostArray) -> Result<Vec<f64>> {
    try_collect((0..array.count()).map(|index| array.get(index).float()))
}

/// The `[plane, z, y, x]` of a row-major position among volumes. A plane is one channel of one item.
pub(super) fn pixel_at(index: usize, [depth, height, width]: Extent) -> [usize; 4] {
    let row = index / width;
    [row / height / depth, row / height % depth, row % height, index % width]
}
