//! Naming axes: one, several or all, counted from either end.

use std::ops::RangeFull;

use super::Shape;
use crate::error::{Result, ensure};

/// The axes that a reduction runs over: `..` for all, one axis, or a list. A negative axis counts from the end.
/// An empty list reduces nothing, as in NumPy. Wrap any of these in [`KeepAxes`] to keep the reduced axes, with
/// size 1.
///
/// ```
/// # use wspore::{Device, KeepAxes, Tensor};
/// let x = Tensor::full([2, 3, 4], 1f32, &Device::auto()?)?;
/// assert_eq!(x.sum(..)?.rank(), 0);
/// assert_eq!(x.sum(-1)?.shape(), [2, 3]);
/// assert_eq!(x.sum(KeepAxes([0, 2]))?.shape(), [1, 3, 1]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` is every axis.
    listed: Option<Vec<isize>>,
    pub(crate) keep: bool,
}

/// Keeps the reduced [`Axes`] in the result, with size 1, so that it broadcasts against the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias("keepdim", "keepdims"))]
pub struct KeepAxes<A>(pub A);

impl Axes {
    /// The axes of a tensor of `shape`, ascending.
    pub(crate) fn resolve(&self, shape: &[usize]) -> Result<Shape> {
        let Some(listed) = &self.listed else { return Ok((0..shape.len()).collect()) };
        let mut axes = resolve_axes(listed, shape.len())?;
        axes.sort_unstable();
        Ok(axes)
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { listed: None, keep: false }
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self { listed: Some(axes), keep: false }
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        vec![axis].into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes.to_vec().into()
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        axes.to_vec().into()
    }
}

impl<A: Into<Axes>> From<KeepAxes<A>> for Axes {
    fn from(axes: KeepAxes<A>) -> Self {
        Self { keep: true, ..axes.0.into() }
    }
}

pub(crate) fn resolve_axis(axis: isize, rank: usize) -> Result<usize> {
    let signed = rank as isize;
    ensure!((-signed..signed).contains(&axis), Argument, "axis {axis} is out of range for rank {rank}");
    Ok(axis.rem_euclid(signed) as usize)
}

/// Distinct axes, in the order given.
pub(crate) fn resolve_axes(axes: &[isize], rank: usize) -> Result<Shape> {
    let mut resolved = Shape::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), Argument, "axis {axis} is named twice in {axes:?}");
        resolved.push(axis);
    }
    Ok(resolved)
}
