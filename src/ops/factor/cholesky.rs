//! The Cholesky factorisation.

use std::cmp::Ordering;

use super::eliminate::Elimination;
use super::reference::{Dense, each_matrix};
use super::stacked::{Sides, on_stack};
use super::substitution::{Triangle, substitute};
use super::views::Sheets;
use crate::error::Result;
use crate::host::{Flaw, HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};

/// A pivot that is not positive leaves NaN on the diagonal.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Cholesky;

impl Op for Cholesky {
    fn name(&self) -> &str {
        "cholesky"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs.to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let a = Sheets(program.copy(&inputs[0])?);
        if a.0.count() > 0 {
            Elimination::run(program, &a, None)?;
        }
        Ok(vec![a.0])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_matrix(call, |mut inputs| {
            let (side, l) = (inputs[0].rows, &mut inputs[0]);
            for (i, j) in (0..side).flat_map(|i| (0..side).map(move |j| (i, j))) {
                let rest = |l: &Dense| l[[i, j]] - (0..j).map(|k| l[[i, k]] * l[[j, k]]).sum::<f64>();
                l[[i, j]] = match j.cmp(&i) {
                    Ordering::Less => rest(l) / l[[j, j]],
                    Ordering::Equal => Some(rest(l)).filter(|&pivot| pivot > 0.0).map_or(f64::NAN, f64::sqrt),
                    Ordering::Greater => 0.0,
                };
            }
            Ok(inputs)
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let upper = call.outputs[0].mt()?;
        let inner = upper.matmul(&call.grad()?.tril(0)?)?.mirrored()?;
        let both = substitute(&upper, &substitute(&upper, &inner, Triangle::Upper)?.mt()?, Triangle::Upper)?;
        // An element below the diagonal stands for two of the symmetric matrix.
        Ok(vec![Some(((both.tril(0)? + both.tril(-1)?)? * 0.5)?)])
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Output(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

impl Tensor {
    /// The lower triangular `l` of `self = l lᵀ`, for symmetric positive definite `[.., n, n]`. Only the lower triangle is
    /// read, and only it gets gradient.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the matrices are square, and [`DType`](crate::ErrorKind::DType) unless
    /// they are floats. One that is not finite and positive definite is an [`Argument`](crate::ErrorKind::Argument) error
    /// when the result is read.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let a = tensor!([[4f32, 2.0], [2.0, 10.0]], &Device::auto()?)?;
    /// assert_eq!(a.cholesky()?.to_vec::<f32>()?, [2.0, 0.0, 1.0, 3.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cholesky(&self) -> Result<Tensor> {
        let [factor] = on_stack("cholesky", self, Sides::Equal, |a| {
            let l = apply(Cholesky, &[a])?;
            let is_flawed = l.diagonal(0, [1, 2])?.lt(f32::INFINITY)?.all(1)?.logical_not()?;
            Ok([l.unless(&is_flawed, Flaw::Indefinite, "cholesky")?])
        })?;
        Ok(factor)
    }
}
