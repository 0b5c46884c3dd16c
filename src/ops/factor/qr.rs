//! The QR factorisation.

use super::householder::Reflectors;
use super::reference::{Dense, each_matrix};
use super::stacked::{Sides, on_stack, several};
use super::substitution::{Triangle, substitute};
use super::views::{Sheets, floats};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply_all};

/// Of matrices that are not wide.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Qr;

impl Op for Qr {
    fn name(&self) -> &str {
        "qr"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let shape = &inputs[0].shape;
        Ok(vec![inputs[0].clone(), floats(&[shape[0], shape[2], shape[2]])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if inputs[0].count() == 0 {
            return Ok(outputs.iter().map(Operand::zeros).collect());
        }
        let columns = Sheets(inputs[0].clone()).transposed().copy(program)?;
        let q = Reflectors::triangularize(program, &columns)?.basis(program)?.transposed();
        let r = columns.columns(0..columns.shape()[1]).transposed().copy(program)?;
        Ok(vec![q.0, r.0])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_matrix(call, |inputs| {
            let mut columns = inputs[0].transposed()?;
            let q = columns.triangularize()?.transposed()?;
            Ok(vec![q, Dense::from_fn(columns.rows, columns.rows, |i, j| columns[[j, i]])?])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let ([of_q, of_r], [q, r]) = (several(call.grads_or_zeros()?), several(call.outputs.to_vec()));
        let inner = (r.matmul(&of_r.triu(0)?.mt()?)? - of_q.mt()?.matmul(&q)?)?.mirrored()?;
        Ok(vec![Some(substitute(&r, &(of_q + q.matmul(&inner)?)?.mt()?, Triangle::Upper)?.mt()?)])
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value != Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The reduced QR factorisation, by Householder reflections: `(q, r)`. For `[.., m, n]` and the lesser side `k`, `q` is
    /// `[.., m, k]` with orthonormal columns whatever the rank, and `r` is `[.., k, n]`, upper triangular, with no negative
    /// number on its diagonal. The gradient is finite only if the first `k` columns are independent.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) below rank 2, and [`DType`](crate::ErrorKind::DType) unless these are floats.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let a = tensor!([[3f32, 1.0], [4.0, 2.0], [0.0, 5.0]], &Device::auto()?)?;
    /// let (q, r) = a.qr()?;
    /// assert_eq!(r.to_vec::<f32>()?[0], 5.0);
    /// assert!(q.matmul(&r)?.all_close(&a, 1e-5, 1e-5)?);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn qr(&self) -> Result<(Tensor, Tensor)> {
        let factors = on_stack("qr", self, Sides::Any, |a| {
            let rows = a.shape()[1];
            if a.shape()[2] <= rows {
                return apply_all(Qr, &[a]).map(several);
            }
            let [q, r] = several(apply_all(Qr, &[&a.narrow(..rows, 2)?])?);
            let beside = q.mt()?.matmul(&a.narrow(rows.., 2)?)?;
            Ok([q, Tensor::concat(&[r, beside], 2)?])
        });
        factors.map(Into::into)
    }
}
