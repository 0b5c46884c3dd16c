//! The matrix product.

use std::num::Wrapping;
use std::ops::{AddAssign, Mul};

use super::matrices;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{Domain, Number};
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall, try_repeat};
use crate::layout::{Shape, TensorType, broadcast_shapes, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply};

/// Of operands whose rank is 2 or more.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Matmul;

/// The batch axes of a shape, and those of its matrix or vector.
fn split_batch(shape: &[usize]) -> (&[usize], &[usize]) {
    shape.split_at(shape.len().saturating_sub(2))
}

fn product_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let ((a_batch, left), (b_batch, right)) = (split_batch(a), split_batch(b));
    let (Some((depth, rows)), Some((other_depth, columns))) = (left.split_last(), right.split_first()) else {
        return Err(error!(Shape, "needs vectors or matrices, not shapes {a:?} and {b:?}"));
    };
    ensure!(depth == other_depth, Shape, "inner sizes {depth} and {other_depth} differ (shapes {a:?} and {b:?})");
    let mut shape = broadcast_shapes(a_batch, b_batch)
        .map_err(|_| error!(Shape, "the batch axes of shapes {a:?} and {b:?} do not broadcast"))?;
    shape.extend(rows.iter().chain(columns).copied());
    Ok(shape)
}

impl Op for Matmul {
    fn name(&self) -> &str {
        "matmul"
    }

    fn precision(&self) -> Precision {
        Precision::Narrow { inputs: 2 }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let dtype = same_dtype(inputs)?;
        dtype.require(Domain::Numbers)?;
        Ok(vec![TensorType { dtype, shape: product_shape(&inputs[0].shape, &inputs[1].shape)? }])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![multiply(program, &inputs[0], &inputs[1], &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (a, b, ty) = (&call.inputs[0], &call.inputs[1], &call.outputs[0]);
        let product = if ty.dtype.is_float() {
            multiply_on_host(a, b, ty, Number::float, Number::Float)
        } else {
            multiply_on_host(a, b, ty, |x| Wrapping(x.int() as u64), |sum| Number::Int(sum.0.into()))
        };
        Ok(vec![product?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::multiply(call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (a, b, grad) = (&call.inputs[0], &call.inputs[1], call.grad()?);
        call.each(|input| {
            let (left, right) = if input == 0 { (grad, &transposed(b)?) } else { (&transposed(a)?, grad) };
            let x = &call.inputs[input];
            if !x.is_column_major() {
                return summed_product(left, right, x.shape());
            }
            // The gradient of a transposed weight lies as the weight does, so that an optimizer reads both in order.
            let mut shape = Shape::from_slice(x.shape());
            shape.swap(x.rank() - 2, x.rank() - 1);
            transposed(&summed_product(&transposed(right)?, &transposed(left)?, &shape)?)
        })
    }

    /// Each factor is read only for the gradient of the other.
    fn saves(&self, value: Saved, wanted: &[bool]) -> bool {
        matches!(value, Saved::Input(input) if wanted[1 - input])
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}

/// `a` times `b`, which have rank 2 or more. Floats may differ in their dtypes.
pub(crate) fn multiply(program: &mut Program, a: &Operand, b: &Operand, ty: &TensorType) -> Result<Operand> {
    if a.count() == 0 || b.count() == 0 {
        return Ok(Operand::zeros(ty));
    }
    matrices::multiply(program, a, b, ty)
}

/// Sums a tile of the result at a time, so that `b` is decoded once for many rows, and the scratch has a fixed size.
fn multiply_on_host<N: Copy + Default + AddAssign + Mul<Output = N>>(
    a: &HostArray,
    b: &HostArray,
    ty: &TensorType,
    decode: impl Fn(Number) -> N,
    encode: impl Fn(N) -> Number,
) -> Result<HostArray> {
    const HEIGHT: usize = 32;
    const WIDTH: usize = 1024;
    let (batch, matrix) = split_batch(&ty.shape);
    let (rows, columns, depth) = (matrix[0], matrix[1], a.shape()[a.ty.rank() - 1]);
    let mut y = HostArray::zeros(ty)?;
    if a.count() == 0 || b.count() == 0 {
        return Ok(y);
    }
    for matrix in 0..batch.iter().product() {
        let [a_start, b_start] = [a, b].map(|x| {
            let own = split_batch(x.shape()).1;
            x.broadcast_index(matrix * own[0] * own[1], &[batch, own].concat())
        });
        let corners =
            (0..rows).step_by(HEIGHT).flat_map(|top| (0..columns).step_by(WIDTH).map(move |left| (top, left)));
        for (top, left) in corners {
            let (height, width) = (HEIGHT.min(rows - top), WIDTH.min(columns - left));
            let (mut sums, mut terms) = (try_repeat(N::default(), (height * width) as u64)?, vec![N::default(); width]);
            for k in 0..depth {
                terms.iter_mut().zip(b_start + k * columns + left..).for_each(|(term, at)| *term = decode(b.get(at)));
                for (row, sums) in (top..).zip(sums.chunks_exact_mut(width)) {
                    let scale = decode(a.get(a_start + row * depth + k));
                    sums.iter_mut().zip(&terms).for_each(|(sum, &term)| *sum += scale * term);
                }
            }
            for (at, &sum) in sums.iter().enumerate() {
                y.set((matrix * rows + top + at / width) * columns + left + at % width, encode(sum))?;
            }
        }
    }
    Ok(y)
}

fn transposed(x: &Tensor) -> Result<Tensor> {
    x.permute((0..x.rank() as isize - 2).chain([-1, -2]).collect::<Vec<_>>())
}

/// `a` times `b`, summed over the batch axes along which `shape` was broadcast. Those axes join k, so the product of
/// each matrix of the batch is never held.
fn summed_product(a: &Tensor, b: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let full = product_shape(a.shape(), b.shape())?;
    if full[..] == *shape {
        return apply(Matmul, &[a, b]);
    }
    let rank = full.len() - 2;
    let padded = |shape: &[usize]| [&vec![1; full.len() - shape.len()], shape].concat();
    let wanted = padded(shape);
    let (kept, summed): (Vec<_>, Vec<_>) = (0..rank).partition(|&axis| wanted[axis] == full[axis]);
    // From `[.., k, column]` to `[kept.., summed * k, column]`.
    let merge = |x: &Tensor| {
        let sizes = padded(x.shape());
        let order = kept.iter().chain(&summed).map(|&axis| axis as isize).chain([-2, -1]);
        let depth = summed.iter().map(|&axis| sizes[axis]).product::<usize>() * sizes[rank];
        let merged = kept.iter().map(|&axis| sizes[axis]).chain([depth, sizes[rank + 1]]);
        x.reshape(&sizes)?.permute(order.collect::<Vec<_>>())?.reshape(merged.collect::<Shape>())
    };
    apply(Matmul, &[&transposed(&merge(&transposed(a)?)?)?, &merge(b)?])?.reshape(shape)
}

impl Tensor {
    /// The matrix product: `[.., m, k]` times `[.., k, n]` is `[.., m, n]`, and the leading axes broadcast. A vector
    /// counts as one row on the left or one column on the right, and that axis is dropped from the result.
    ///
    /// Views such as transposes are read with no copy. Integers wrap, and 16-bit floats are summed in `f32`.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if an operand has rank 0, the two `k` differ or the leading axes do not
    /// broadcast, and [`DType`](crate::ErrorKind::DType) if the dtypes differ or are `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let device = Device::auto()?;
    /// let a = Tensor::new([2, 2], [1f32, 2.0, 3.0, 4.0], &device)?;
    /// assert_eq!(a.matmul(&a)?.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
    /// assert_eq!(a.matmul(&Tensor::full([2], 1f32, &device)?)?.to_vec::<f32>()?, [3.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        if self.rank() >= 2 && other.rank() >= 2 {
            return apply(Matmul, &[self, other]);
        }
        named("matmul", || {
            let shape = product_shape(self.shape(), other.shape())?;
            let a = if self.rank() == 1 { self.reshape([1, self.len()])? } else { self.clone() };
            let b = if other.rank() == 1 { other.reshape([other.len(), 1])? } else { other.clone() };
            apply(Matmul, &[&a, &b])?.reshape(shape)
        })
    }
}
