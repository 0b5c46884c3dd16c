//! The singular value decomposition.

use super::householder::{Reflectors, orient};
use super::reference::{Dense, each_matrix};
use super::stacked::{Sides, on_stack, several};
use super::tridiagonal::{SMALL, Spectrum};
use super::views::{Sheets, floats};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Span, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply_all};

/// Takes matrices and the greatest magnitude in each, and gives U, S and Vᵀ.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Svd;

/// The singular values of scaled matrices that are not wide with their right vectors, and their left vectors as rows.
fn decompose(program: &mut Program, a: &Sheets) -> Result<(Spectrum, Sheets)> {
    let [batch, height, side] = a.shape();
    if height > side {
        let columns = a.transposed().copy(program)?;
        let reflectors = Reflectors::triangularize(program, &columns)?;
        let (right, of_triangle) = decompose(program, &columns.columns(0..side).transposed())?;
        let left = Sheets::zeros(program, [batch, side, height])?;
        program.write(&left.columns(0..side).0, &of_triangle.0)?;
        reflectors.undo(program, &left)?;
        return Ok((right, left));
    }
    if side <= SMALL {
        let left = Sheets::allocate(program, a.shape())?;
        return Ok((Spectrum::of_small(program, a, Some(&left))?, left));
    }
    // Golub and Kahan's form: a zero diagonal, and the two of the bidiagonal interleaved beside it. Its upper eigenvalues
    // are the singular values, and the even elements of their vectors are the right singular vectors.
    let band = a.copy(program)?;
    let reflectors = Reflectors::band(program, &band, false)?;
    let alternate = |x: &Sheets, start, count| x.along(2, Span { start, count, step: 2 });
    let couplings = Sheets::allocate(program, [batch, 1, 2 * side - 1])?;
    for offset in 0..2 {
        program.write(&alternate(&couplings, offset, side - offset).0, &band.diagonal(offset).0)?;
    }
    let zeros = Sheets::zeros(program, [batch, 1, 2 * side])?;
    let both = Spectrum::of_tridiagonal(program, &zeros, &couplings)?;
    // Near zero, the vectors of σ and -σ mix, and their halves are not orthogonal. QR mends that, greatest value first, and
    // moves a vector by no more than a rounding over its value.
    let rough = alternate(&both.vectors.rows(side..2 * side).reversed(1), 0, side).copy(program)?;
    let vectors = Reflectors::triangularize(program, &rough)?.basis(program)?;
    reflectors.undo(program, &vectors.columns(1..side))?;
    let images = vectors.times(program, &a.transposed())?;
    let left = Reflectors::triangularize(program, &images)?.basis(program)?;
    Ok((Spectrum { values: both.values.columns(side..2 * side).reversed(2), vectors }, left))
}

impl Op for Svd {
    fn name(&self) -> &str {
        "svd"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [batch, rows, columns] = [0, 1, 2].map(|axis| inputs[0].shape[axis]);
        let side = rows.min(columns);
        Ok(vec![floats(&[batch, rows, side]), floats(&[batch, side]), floats(&[batch, side, columns])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if inputs[0].count() == 0 {
            return Ok(outputs.iter().map(Operand::zeros).collect());
        }
        let a = Sheets(inputs[0].clone()).scaled(program, "scale_down", &inputs[1])?;
        let is_wide = a.shape()[1] < a.shape()[2];
        let (Spectrum { values, vectors }, left) = decompose(program, &if is_wide { a.transposed() } else { a })?;
        let (u, v) = if is_wide { (vectors, left) } else { (left, vectors) };
        orient(program, &u, Some(&v))?;
        let values = values.scaled(program, "scale_back_singular", &inputs[1])?;
        Ok(vec![u.transposed().0, program.reshape(&values.0, &outputs[1].shape)?, v.0])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_matrix(call, |mut inputs| {
            let is_tall = inputs[0].rows > inputs[0].columns;
            let mut rows: Dense = if is_tall { inputs[0].transposed()? } else { inputs.remove(0) };
            let [values, turns] = rows.orthogonalize()?;
            let directions = rows.triangularize()?;
            let (mut u, mut v) = if is_tall { (directions, turns) } else { (turns, directions) };
            u.orient(Some(&mut v));
            Ok(vec![u.transposed()?, values, v])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let [u, values, vt] = several(call.outputs.to_vec());
        let (along, across) = (values.unsqueeze(1)?, values.unsqueeze(2)?);
        // For the gradient of one side's vectors, `x`, the factor that multiplies the other side's. It divides by the gaps and
        // the values, so it is left out where there is none.
        let turning = |x: &Tensor, grad: &Tensor| {
            let inner = x.mt()?.matmul(grad)?;
            let side = inner.shape()[1];
            let sums = ((&along + &across)? + Tensor::eye(side, side, inner.dtype(), inner.device())?)?;
            let within = x.matmul(&(values.over_gaps(&(&inner - inner.mt()?)?)? * (&along / sums)?)?)?;
            if x.shape()[1] == side { Ok(within) } else { within + ((grad - x.matmul(&inner)?)? / &along)? }
        };
        let mut left = (&u * call.grads_or_zeros()?[1].unsqueeze(1)?)?;
        if let Some(of_u) = &call.grads[0] {
            left = (left + turning(&u, of_u)?)?;
        }
        let mut of_a = left.matmul(&vt)?;
        if let Some(of_vt) = &call.grads[2] {
            of_a = (of_a + u.matmul(&turning(&vt.mt()?, &of_vt.mt()?)?.mt()?)?)?;
        }
        Ok(vec![Some(of_a), None])
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Output(_))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The reduced singular value decomposition: `(u, s, vt)`, where `self = u diag(s) vt`. For `[.., m, n]` and the lesser
    /// side `k`, their shapes are `[.., m, k]`, `[.., k]` and `[.., k, n]`. The values descend, the vectors are orthonormal
    /// whatever the rank, and in each column of `u` the element of greatest magnitude is positive.
    ///
    /// The values are accurate relative to the greatest. The vectors' gradient is finite only where no value repeats, and for
    /// a matrix that is not square, where none is zero.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) below rank 2, and [`DType`](crate::ErrorKind::DType) unless these are floats. NaN
    /// or an infinity is an [`Argument`](crate::ErrorKind::Argument) error when a result is read.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let a = tensor!([[3f32, 0.0, 4.0], [0.0, -7.0, 0.0]], &Device::auto()?)?;
    /// let (u, s, vt) = a.svd()?;
    /// assert_eq!(s.round()?.to_vec::<f32>()?, [7.0, 5.0]);
    /// assert!((u * s)?.matmul(&vt)?.all_close(&a, 1e-5, 1e-5)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn svd(&self) -> Result<(Tensor, Tensor, Tensor)> {
        on_stack("svd", self, Sides::Any, |a| apply_all(Svd, &a.with_peaks("svd")?.each_ref()).map(several))
            .map(Into::into)
    }
}
