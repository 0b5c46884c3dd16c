//! LU with partial pivoting, and the determinants that come from it.

use super::eliminate::Elimination;
use super::reference::{Dense, each_matrix, peak};
use super::stacked::{Sides, on_stack, several};
use super::substitution::{Triangle, substitute};
use super::views::{Sheets, floats};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::ops::Order;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply_all};
use crate::wgsl::Snippet;

/// Gives L and U packed in one matrix, the order of the rows, and the sign of that permutation.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Lu;

impl Op for Lu {
    fn name(&self) -> &str {
        "lu"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let shape = &inputs[0].shape;
        Ok(vec![inputs[0].clone(), TensorType::new(DType::I32, &shape[..2]), floats(&shape[..1])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let a = Sheets(program.copy(&inputs[0])?);
        let counted = TensorType::new(DType::U32, [a.shape()[1]]);
        let counted = program.map(Snippet::of("copy", DType::U32), &[Operand::position()], &counted)?;
        let rows = program.copy(&Operand { dtype: DType::I32, ..counted }.broadcast_to(&outputs[1].shape))?;
        let parity = program.copy(&Operand::constant(1, DType::F32).broadcast_to(&outputs[2].shape))?;
        if a.0.count() > 0 {
            Elimination::run(program, &a, Some([&rows, &parity]))?;
        }
        Ok(vec![a.0, rows, parity])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_matrix(call, |mut inputs| {
            let mut a = inputs.remove(0);
            let (mut rows, mut parity) = (Dense::from_fn(a.rows, 1, |i, _| i as f64)?, Dense::identity(1, 1)?);
            for j in 0..a.rows.min(a.columns) {
                let best = j + peak((j..a.rows).map(|i| a[[i, j]]));
                if best != j {
                    for [one, other] in [a.two_rows(j, best), rows.two_rows(j, best)] {
                        one.swap_with_slice(other);
                    }
                    parity[[0, 0]] *= -1.0;
                }
                let pivot = a[[j, j]];
                for i in (j + 1..a.rows).filter(|_| pivot != 0.0) {
                    a[[i, j]] /= pivot;
                    a.subtract_row(i, a[[i, j]], j, j + 1);
                }
            }
            Ok(vec![a, rows, parity])
        })
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let Some(grad) = &call.grads[0] else { return Ok(vec![None]) };
        let (packed, shape) = (&call.outputs[0], call.outputs[0].shape());
        let side = shape[1].min(shape[2]);
        let square = |x: &Tensor| x.narrow(..side, 1)?.narrow(..side, 2);
        let lower = (square(packed)?.tril(-1)? + Tensor::eye(side, side, DType::F32, packed.device())?)?;
        let upper = (square(packed)?.triu(1)? + nonzero(&packed.diagonal(0, [1, 2])?)?.diag_embed(0)?)?;
        let by_lower = |x: &Tensor| substitute(&lower.mt()?, x, Triangle::UnitUpper);
        let by_upper = |x: &Tensor| substitute(&upper, &x.mt()?, Triangle::Upper)?.mt();

        // Beyond the square, U is L⁻¹ times the matrix's columns, or L is its rows times U⁻¹.
        let (mut of_lower, mut of_upper, mut beyond) = (square(grad)?, square(grad)?, None);
        if shape[2] > side {
            let of_columns = by_lower(&grad.narrow(side.., 2)?)?;
            of_lower = (of_lower - of_columns.matmul(&packed.narrow(side.., 2)?.mt()?)?)?;
            beyond = Some((of_columns, 2));
        } else if shape[1] > side {
            let of_rows = by_upper(&grad.narrow(side.., 1)?)?;
            of_upper = (of_upper - packed.narrow(side.., 1)?.mt()?.matmul(&of_rows)?)?;
            beyond = Some((of_rows, 1));
        }
        let inner =
            lower.mt()?.matmul(&of_lower.tril(-1)?)?.tril(-1)? + of_upper.triu(0)?.matmul(&upper.mt()?)?.triu(0)?;
        let mut permuted = by_upper(&by_lower(&inner?)?)?;
        if let Some((rest, axis)) = beyond {
            permuted = Tensor::concat(&[permuted, rest], axis)?;
        }
        let (_, places) = call.outputs[1].sort(1, Order::Ascending)?;
        Ok(vec![Some(permuted.gather_elements(&places.unsqueeze(2)?.broadcast_to(shape)?, 1)?)])
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value != Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.again(|input| call.merged(input))
    }
}

pub(super) fn factor(a: &Tensor) -> Result<[Tensor; 3]> {
    apply_all(Lu, &[a]).map(several)
}

/// `pivots`, with each zero made smaller than a rounding of the greatest. Gradients are those of that nearby matrix.
fn nonzero(pivots: &Tensor) -> Result<Tensor> {
    if pivots.is_empty() {
        return Ok(pivots.clone());
    }
    let greatest = pivots.stop_gradient()?.abs()?.max(1)?.unsqueeze(1)?;
    let nudge = greatest.eq(0.0)?.select(2f32.powi(-40), (greatest * 2f32.powi(-26))?)?;
    pivots + pivots.eq(0.0)?.select(nudge, 0.0)?
}

impl Tensor {
    /// LU with partial pivoting: `(l, u, rows)`, where `self[rows] = l u`. For `[.., m, n]` and the lesser side `k`, `l` is
    /// `[.., m, k]` with a unit diagonal, `u` is `[.., k, n]`, and `rows` is `i32[.., m]`. Singular matrices factor too.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) below rank 2, and [`DType`](crate::ErrorKind::DType) unless these are floats.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let (l, u, rows) = tensor!([[1f32, 3.0], [2.0, 4.0]], &Device::auto()?)?.lu()?;
    /// assert_eq!(l.to_vec::<f32>()?, [1.0, 0.0, 0.5, 1.0]);
    /// assert_eq!(u.to_vec::<f32>()?, [2.0, 4.0, 0.0, 1.0]);
    /// assert_eq!(rows.to_vec::<i32>()?, [1, 0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn lu(&self) -> Result<(Tensor, Tensor, Tensor)> {
        let factors = on_stack("lu", self, Sides::Any, |a| {
            let ([packed, rows, _], side) = (factor(a)?, a.shape()[1].min(a.shape()[2]));
            let unit = Tensor::eye(a.shape()[1], side, DType::F32, a.device())?;
            Ok([(packed.narrow(..side, 2)?.tril(-1)? + unit)?, packed.narrow(..side, 1)?.triu(0)?, rows])
        });
        factors.map(Into::into)
    }

    /// The determinant of each matrix of `[.., n, n]`. [`slogdet`](Self::slogdet) serves where that would overflow.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless the matrices are square, and [`DType`](crate::ErrorKind::DType) unless
    /// they are floats.
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// assert_eq!(tensor!([[1f32, 3.0], [2.0, 4.0]], &Device::auto()?)?.det()?.item::<f32>()?, -2.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn det(&self) -> Result<Tensor> {
        let [determinant] = on_stack("det", self, Sides::Equal, |a| {
            let [packed, _, parity] = factor(a)?;
            let pivots = packed.diagonal(0, [1, 2])?;
            // A singular matrix has the value zero, and the gradient of its neighbour, which is its adjugate.
            let nearby = (nonzero(&pivots)?.prod(1)? * parity.stop_gradient()?)?;
            let vanishing = (&nearby - nearby.clamp(f32::MIN, f32::MAX)?.stop_gradient()?)?;
            Ok([pivots.eq(0.0)?.any(1)?.select(nearby.is_inf()?.select(0.0, vanishing)?, nearby)?])
        })?;
        Ok(determinant)
    }

    /// The sign of each determinant and the logarithm of its magnitude, which are 0 and `-inf` for a singular matrix.
    ///
    /// # Errors
    /// As [`det`](Self::det).
    ///
    /// ```
    /// # use wspore::{Device, tensor};
    /// let (sign, log) = tensor!([[1e30f32, 0.0], [0.0, -1e30]], &Device::auto()?)?.slogdet()?;
    /// assert_eq!((sign.item::<f32>()?, log.item::<f32>()?.round()), (-1.0, 138.0));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn slogdet(&self) -> Result<(Tensor, Tensor)> {
        let parts = on_stack("slogdet", self, Sides::Equal, |a| {
            let [packed, _, parity] = factor(a)?;
            let pivots = packed.diagonal(0, [1, 2])?;
            Ok([(pivots.sign()?.prod(1)? * parity)?.stop_gradient()?, pivots.abs()?.log()?.sum(1)?])
        });
        parts.map(Into::into)
    }
}
