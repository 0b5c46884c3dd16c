//! Derivatives that are made of pullbacks.

use super::Nested;
use super::vmap::vmap;
use crate::autodiff::{Pullback, vjp};
use crate::error::{Result, Within, ensure, named};
use crate::tensor::Tensor;
use crate::tree::{Leaves, Tree};

/// The value of `f`, and its derivative along `tangents`: the Jacobian-vector product.
///
/// The tangents are nested as the arguments are, and those of tensors that are not floats are ignored. It costs about
/// two gradients, since it transposes the pullback.
///
/// # Errors
/// As [`grad`](crate::grad), and [`Shape`](crate::ErrorKind::Shape), [`DType`](crate::ErrorKind::DType) or
/// [`Device`](crate::ErrorKind::Device) if the tangents do not match the arguments.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let (x, dx) = (tensor!([1f32, 2.0], &device)?, tensor!([1f32, 0.5], &device)?);
/// let (y, dy) = jvp(|x: Tensor| x.square(), x, dx)?;
/// assert_eq!((y.to_vec::<f32>()?, dy.to_vec::<f32>()?), (vec![1.0, 4.0], vec![2.0, 2.0]));
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn jvp<A: Tree, R: Tree>(f: impl FnOnce(A) -> Result<R>, arguments: A, tangents: A) -> Result<(R, R)> {
    check_tangents(&Leaves::of(&arguments), &Leaves::of(&tangents)).within("jvp")?;
    let (value, pullback) = vjp(f, arguments)?;
    // The pullback is linear in its seeds, so its own pullback is the same at any of them.
    let seeds = map_tensors(&value, Tensor::zeros_like).within("jvp")?;
    let (_, transposed) = vjp(|seeds: R| Ok(pullback.finish(Some(&seeds))?.0), seeds)?;
    Ok((value, transposed.finish(Some(&tangents))?.0))
}

fn check_tangents(arguments: &Leaves, tangents: &Leaves) -> Result<()> {
    let is_alike = arguments.structure == tangents.structure && arguments.tensors.len() == tangents.tensors.len();
    ensure!(is_alike, Shape, "the tangents are not nested as the arguments are");
    for (position, (x, dx)) in arguments.tensors.iter().zip(&tangents.tensors).enumerate() {
        let misfit = || format!("argument {position} is {x:?}, and its tangent {dx:?}");
        if x.dtype().is_float() {
            ensure!(x.shape() == dx.shape(), Shape, "{}", misfit());
            ensure!(x.dtype() == dx.dtype(), DType, "{}", misfit());
            ensure!(x.device() == dx.device(), Device, "{}", misfit());
        }
    }
    Ok(())
}

/// Turns `f` into the function that gives its Jacobian. For each tensor `y` of the result, that has a tree like the
/// arguments, in which the block for `x` has the shape `[..y.shape, ..x.shape]`.
///
/// `f` runs once, and its pullback once for each `y`, as a [`vmap`] over the elements of `y`.
///
/// # Errors
/// As [`grad`](crate::grad), and [`Limit`](crate::ErrorKind::Limit) if a block is too large.
///
/// ```
/// use wspore::prelude::*;
/// let device = Device::auto()?;
/// let (x, y) = (tensor!([1f32, 2.0], &device)?, tensor!(3f32, &device)?);
/// let (by_x, by_y) = jacobian(|(x, y): (Tensor, Tensor)| x * y)((x, y))?;
/// assert_eq!(by_x.to_vec::<f32>()?, [3.0, 0.0, 0.0, 3.0]);
/// assert_eq!(by_y.to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn jacobian<A: Tree, R: Nested>(f: impl Fn(A) -> Result<R>) -> impl Fn(A) -> Result<R::Of<A>> {
    move |arguments| {
        let (value, pullback) = vjp(&f, arguments)?;
        value.nest(&mut |result| blocks(&pullback, result))
    }
}

/// Turns `f` into the function that gives its second derivatives: the [`jacobian`] of its Jacobian. The block for the
/// arguments `a` and `b` has the shape `[..y.shape, ..a.shape, ..b.shape]`, where `y` is the result.
///
/// # Errors
/// As [`jacobian`].
///
/// ```
/// use wspore::prelude::*;
/// let x = tensor!([1f32, 2.0], &Device::auto()?)?;
/// let h = hessian(|x: Tensor| x.i(0)?.square()? * x.i(1)?)(x)?;
/// assert_eq!(h.to_vec::<f32>()?, [4.0, 2.0, 2.0, 0.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn hessian<A: Nested>(f: impl Fn(A) -> Result<Tensor>) -> impl Fn(A) -> Result<A::Of<A>> {
    jacobian(jacobian(f))
}

/// The derivatives of one result by every argument.
fn blocks<A: Tree, R: Tree>(pullback: &Pullback<A, R>, result: &Tensor) -> Result<A> {
    let (shape, count) = (result.shape(), result.len());
    if shape.is_empty() {
        return pullback.call_on(result, result.ones_like()?);
    }
    let basis = named("jacobian", || {
        Tensor::eye(count, count, result.dtype(), result.device())?.reshape([&[count], shape].concat())
    })?;
    let rows = vmap(|seed| pullback.call_on(result, seed))(basis)?;
    map_tensors(&rows, |block| block.reshape([shape, &block.shape()[1..]].concat())).within("jacobian")
}

fn map_tensors<T: Tree>(tree: &T, f: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<T> {
    let Leaves { tensors, structure, .. } = Leaves::of(tree);
    structure.fill(tensors.iter().map(f).collect::<Result<_>>()?)
}
