//! Warping by a grid of places.

use super::operands::{float_pair, numbered};
use super::options::GridSampleOptions;
use super::points::SamplePoints;
use super::sampling::{Coordinates, Sampling};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, error, named};
use crate::layout::Shape;
use crate::ops::Align;
use crate::tensor::{Tensor, apply};

fn normalized(align: Align) -> Result<Coordinates> {
    match align {
        Align::Edges => Ok(Coordinates::Edges),
        Align::Corners => Ok(Coordinates::Corners),
        Align::Origins => Err(error!(Argument, "a grid aligns edges or corners, not origins")),
    }
}

impl Tensor {
    /// Images `[batch, channels, height, width]`, read at the places in `grid`, which is `[batch, rows, columns, 2]`.
    /// The result is `[batch, channels, rows, columns]`. Volumes and their grids have a depth before the height, and
    /// three coordinates.
    ///
    /// A place is `x, y` or `x, y, z`, each from -1 to 1 across the image. One with a NaN gives NaN. The nearest pixel
    /// to a half is the even one. Both tensors get gradient, with the same bits on every run.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes are not those or an image has no pixel,
    /// [`DType`](crate::ErrorKind::DType) unless both tensors have the same float dtype, and
    /// [`Argument`](crate::ErrorKind::Argument) for [`Align::Origins`].
    ///
    /// ```
    /// # use wspore::{Device, GridSampleOptions, Tensor};
    /// let device = Device::auto()?;
    /// let x = Tensor::new([1, 1, 1, 2], [2f32, 6.0], &device)?;
    /// let grid = Tensor::new([1, 1, 3, 2], [-0.5f32, 0.0, 0.0, 0.0, 1.0, 0.0], &device)?;
    /// assert_eq!(x.grid_sample(&grid, GridSampleOptions::default())?.to_vec::<f32>()?, [2.0, 4.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn grid_sample(&self, grid: &Tensor, options: GridSampleOptions) -> Result<Tensor> {
        let name = "grid_sample";
        named(name, || {
            let [x, grid] = float_pair(self, grid)?;
            let (shape, given) = (x.shape(), grid.shape());
            let has_pixels = matches!(shape.len(), 4 | 5) && !shape[2..].contains(&0);
            ensure!(has_pixels, Shape, "needs [batch, channels] of images or volumes with a pixel, not {shape:?}");
            let (batch, axes) = (shape[0], shape.len() - 2);
            ensure!(
                given.len() == shape.len() && given[0] == batch && given[axes + 1] == axes,
                Shape,
                "shape {shape:?} needs a grid of [{batch}, {axes} sizes, {axes}], not {given:?}"
            );
            let (GridSampleOptions { mode, padding, align }, size) = (options, &given[1..=axes]);
            let sizes = shape[2..].iter().rev().copied().collect();
            let sampling = Sampling { name, mode, padding, coordinates: normalized(align)?, sizes, orders: [0; 3] };
            let places = grid.cast(DType::F32)?.reshape([batch, size.iter().product(), axes])?;
            apply(SamplePoints(sampling), &[&x, &places, &numbered(batch, &x)?])?.reshape([&shape[..2], size].concat())
        })
    }

    /// The grid with which [`Tensor::grid_sample`] applies affine maps, each from a result's place to the image's.
    /// Matrices `[batch, 2, 3]` and a `size` of `[height, width]` give `[batch, height, width, 2]`, and `[batch, 3, 4]`
    /// and `[depth, height, width]` give `[batch, depth, height, width, 3]`. Give both ops the same `align`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for [`Align::Origins`] or unless `size` has two or three positive
    /// sizes, [`Shape`](crate::ErrorKind::Shape) if the matrices do not fit it, and [`DType`](crate::ErrorKind::DType)
    /// unless they are floats.
    ///
    /// ```
    /// # use wspore::{Align, Device, Tensor};
    /// let mirror = Tensor::new([1, 2, 3], [-1f32, 0.0, 0.0, 0.0, 1.0, 0.0], &Device::auto()?)?;
    /// assert_eq!(mirror.affine_grid([1, 2], Align::Edges)?.to_vec::<f32>()?, [0.5, 0.0, -0.5, 0.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn affine_grid(&self, size: impl AsRef<[usize]>, align: Align) -> Result<Tensor> {
        named("affine_grid", || affine_places(self, size.as_ref(), normalized(align)?))
    }
}

/// Only the last of its sums has the grid's size. A product of matrices would need the plain grid too, and `autocast`
/// would narrow it.
fn affine_places(matrices: &Tensor, size: &[usize], coordinates: Coordinates) -> Result<Tensor> {
    let (shape, axes) = (matrices.shape(), size.len());
    matrices.dtype().require(Domain::Floats)?;
    ensure!(matches!(axes, 2 | 3) && !size.contains(&0), Argument, "needs 2 or 3 positive sizes, not {size:?}");
    let fits = shape.len() == 3 && shape[1..] == [axes, axes + 1];
    ensure!(fits, Shape, "a size of {size:?} needs matrices of [batch, {axes}, {}], not {shape:?}", axes + 1);
    matrices.ty().with_shape([&shape[..1], size, &[axes]].concat()).check_limits()?;
    let columns = matrices.cast(DType::F32)?.reshape([&shape[..1], &vec![1; axes], &shape[1..]].concat())?;
    let grid = size.iter().enumerate().try_fold(columns.at(-1, -1)?, |sum, (axis, &count)| {
        let span = if coordinates == Coordinates::Edges { count } else { (count - 1).max(1) };
        let end = (count - 1) as f32 / span as f32;
        let along: Shape = (axis..=axes).map(|other| if other == axis { count } else { 1 }).collect();
        let places = Tensor::linspace(-end, end, count, DType::F32, matrices.device())?.reshape(along)?;
        sum + columns.at((axes - 1 - axis) as isize, -1)? * places
    })?;
    grid.cast(matrices.dtype())
}
