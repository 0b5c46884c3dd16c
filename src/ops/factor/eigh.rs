//! The eigenvalues and eigenvectors of symmetric matrices.

use super::householder::{Reflectors, orient};
use super::reference::{Dense, each_matrix};
use super::stacked::{Sides, on_stack, several};
use super::tridiagonal::{SMALL, Spectrum};
use super::views::Sheets;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply_all};

/// Takes whole symmetric matrices, and the greatest magnitude in each.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Eigh;

impl Op for Eigh {
    fn name(&self) -> &str {
        "eigh"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(&inputs[0].shape[..2]), inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if inputs[0].count() == 0 {
            return Ok(outputs.iter().map(Operand::zeros).collect());
        }
        let a = Sheets(inputs[0].clone()).scaled(program, "scale_down", &inputs[1])?;
        let side = a.shape()[1];
        let Spectrum { values, vectors } = if side <= SMALL {
            Spectrum::of_small(program, &a, None)?
        } else {
            let reflectors = Reflectors::band(program, &a, true)?;
            let Spectrum { values, vectors } = Spectrum::of_tridiagonal(program, &a.diagonal(0), &a.diagonal(1))?;
            let vectors = vectors.copy(program)?;
            reflectors.undo(program, &vectors.columns(1..side))?;
            Spectrum { values, vectors }
        };
        orient(program, &vectors, None)?;
        let values = values.scaled(program, "scale_back", &inputs[1])?;
        Ok(vec![program.reshape(&values.0, &outputs[0].shape)?, vectors.transposed().0])
    }

    /// Less twice its norm, the matrix is negative definite, so its singular values are its eigenvalues in order.
    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_matrix(call, |mut inputs| {
            let (shift, a) = (2.0 * inputs[0].norm(), &mut inputs[0]);
            (0..a.rows).for_each(|i| a[[i, i]] -= shift);
            let [lengths, mut vectors] = a.orthogonalize()?;
            vectors.orient(None);
            Ok(vec![Dense::from_fn(1, a.rows, |_, j| shift - lengths[[0, j]])?, vectors.transposed()?])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let [values, vectors] = several(call.outputs.to_vec());
        let mut left = (&vectors * call.grads_or_zeros()?[0].unsqueeze(1)?)?;
        // Only the vectors' gradient divides by the gaps, so the values' is finite where they repeat.
        if let Some(of_vectors) = &call.grads[1] {
            let inner = vectors.mt()?.matmul(of_vectors)?;
            left = (left + vectors.matmul(&values.over_gaps(&((&inner - inner.mt()?)? * 0.5)?)?)?)?;
        }
        Ok(vec![Some(left.matmul(&vectors.mt()?)?), None])
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Output(_))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The eigenvalues of symmetric `[.., n, n]` in ascending order, and their orthonormal vectors as columns. In each vector
    /// the element of greatest magnitude is positive. Only the lower triangle is read, and only it gets gradient.
    ///
    /// The values are accurate relative to the greatest. The vectors' gradient is finite only where no value repeats.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the matrices are square, and [`DType`](crate::ErrorKind::DType) unless
    /// they are floats. NaN or an infinity is an [`Argument`](crate::ErrorKind::Argument) error when a result is read.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let a = tensor!([[5f32, 2.0], [2.0, 2.0]], &Device::auto()?)?;
    /// let (values, vectors) = a.eigh()?;
    /// assert_eq!(values.round()?.to_vec::<f32>()?, [1.0, 6.0]);
    /// assert!(a.matmul(&vectors)?.all_close(&(vectors * values)?, 1e-5, 1e-5)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn eigh(&self) -> Result<(Tensor, Tensor)> {
        let spectrum = on_stack("eigh", self, Sides::Equal, |a| {
            apply_all(Eigh, &a.mirrored()?.with_peaks("eigh")?.each_ref()).map(several)
        });
        spectrum.map(Into::into)
    }
}
