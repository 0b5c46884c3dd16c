//! Scans as ops, with their references and gradients.

use std::cmp::Ordering;

use super::scan::{Running, Scan};
use crate::dtype::{DType, Domain, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::ops::Combine;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply};

/// What a reference knows of the elements so far.
struct Prefix {
    value: Number,
    /// Of the sum of exponentials in `value`.
    peak: f64,
    /// Where the extreme in `value` is, on its line.
    position: usize,
}

/// `exp(x - level)`, where equal infinities are no distance apart.
fn decay(x: f64, level: f64) -> f64 {
    if x == level { 1.0 } else { (x - level).exp() }
}

impl Scan {
    /// Takes in the element `at`, and gives its result. `before` is the element of the step before, if there was one.
    fn step(self, prefix: &mut Prefix, inputs: &[HostArray], at: usize, before: Option<usize>, along: usize) -> Number {
        let (x, so_far) = (inputs[0].get(at), prefix.value);
        prefix.value = match (self.running, x) {
            (Running::LogSumExp | Running::Decayed, _) => {
                let peak = prefix.peak.max(x.float());
                let weight = inputs.get(1).map_or(1.0, |weights| weights.get(at).float());
                let earlier = so_far.float() * decay(std::mem::replace(&mut prefix.peak, peak), peak);
                (earlier + weight * decay(x.float(), peak)).into()
            }
            _ if before.is_none() => x,
            (Running::Sum, Number::Int(x)) => (so_far.int() + x).into(),
            (Running::Sum, Number::Float(x)) => (so_far.float() + x).into(),
            (Running::Product, Number::Int(x)) => so_far.int().wrapping_mul(x).into(),
            (Running::Product, Number::Float(x)) => (so_far.float() * x).into(),
            (Running::Max | Running::Min, _) => {
                let worse = if self.running == Running::Max { Ordering::Less } else { Ordering::Greater };
                let wins = x.partial_cmp(&so_far).map_or(x.float().is_nan(), |order| order != worse);
                prefix.position = if wins { along } else { prefix.position };
                if wins { x } else { so_far }
            }
            (Running::Recurrence, _) => {
                let factors = [inputs[1].get(at.max(before.unwrap_or(at))).float(), so_far.float()];
                (x.float() + if factors.contains(&0.0) { 0.0 } else { factors[0] * factors[1] }).into()
            }
        };
        match self.running {
            Running::LogSumExp => (prefix.peak + prefix.value.float().ln()).into(),
            Running::Decayed => (prefix.value.float() * decay(prefix.peak, inputs[2].get(at).float())).into(),
            _ => prefix.value,
        }
    }

    /// `x` moved one step up the axis, behind `first`.
    fn delayed(self, x: &Tensor, first: f32) -> Result<Tensor> {
        let mut widths = vec![[0, 0]; x.rank()];
        widths[self.axis][0] = 1;
        x.narrow(..x.shape()[self.axis] - 1, self.axis as isize)?.pad(widths, first)
    }

    /// The gradient of a product or a `logcumsumexp`. Results that were rounded to 16 bits are computed again.
    fn float_gradient(self, x: &Tensor, y: &Tensor, grad: &Tensor) -> Result<Tensor> {
        let (wide, grad) = (x.cast(DType::F32)?, grad.cast(DType::F32)?);
        let y = if x.dtype() == DType::F32 { y.clone() } else { apply(self, &[&wide])? };
        let gradient = if self.running == Running::Product {
            // The product before an element, times what it reaches after it. With no division, zeros need no care.
            let before = self.delayed(&y, 1.0)?;
            let after = apply(self.with(Running::Recurrence).reversed(), &[&grad, &wide])?;
            before.weigh_either(&after)?
        } else {
            let shares = apply(self.with(Running::Decayed).reversed(), &[&y.neg()?, &grad, &wide.neg()?])?;
            wide.eq(f32::NEG_INFINITY)?.select(0.0, shares)?
        };
        gradient.cast(x.dtype())
    }
}

impl Op for Scan {
    fn name(&self) -> &str {
        match self.running {
            Running::Sum => "cumsum",
            Running::Product => "cumprod",
            Running::LogSumExp | Running::Decayed => "logcumsumexp",
            Running::Max => "cummax",
            Running::Min => "cummin",
            Running::Recurrence => "recurrence",
        }
    }

    fn precision(&self) -> Precision {
        if matches!(self.running, Running::Max | Running::Min) { Precision::Widest } else { Precision::Full }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        match self.running {
            Running::Max | Running::Min => {
                return x.dtype.require(Domain::Ordered).map(|()| vec![x.clone(), x.with_dtype(DType::I32)]);
            }
            Running::Sum | Running::Product => x.dtype.require(Domain::Numbers)?,
            Running::LogSumExp | Running::Decayed | Running::Recurrence => x.dtype.require(Domain::Floats)?,
        }
        Ok(vec![x.clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        self.launch(program, inputs, outputs)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let shape = call.inputs[0].shape();
        let (length, inner) = (shape[self.axis], shape[self.axis + 1..].iter().product::<usize>());
        let mut results = call.outputs.iter().map(HostArray::zeros).collect::<Result<Vec<_>>>()?;
        for line in 0..call.inputs[0].count() / length.max(1) {
            let (mut prefix, mut before) = (Prefix { value: 0.into(), peak: f64::NEG_INFINITY, position: 0 }, None);
            for step in 0..length {
                let along = if self.is_reversed { length - 1 - step } else { step };
                let at = (line / inner * length + along) * inner + line % inner;
                results[0].set(at, self.step(&mut prefix, call.inputs, at, before.replace(at), along))?;
                results.get_mut(1).map_or(Ok(()), |positions| positions.set_bits(at, prefix.position as u64))?;
            }
        }
        Ok(results)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, y, grad) = (call.inputs, &call.outputs[0], call.grad()?);
        match self.running {
            Running::Sum => call.each(|_| apply(self.reversed(), &[grad])),
            _ if grad.is_empty() => call.each(|_| Ok(grad.clone())),
            Running::Product | Running::LogSumExp => call.each(|_| self.float_gradient(&x[0], y, grad)),
            Running::Max | Running::Min => call.each(|_| {
                grad.zeros_like()?.scatter_elements(&call.outputs[1], grad, self.axis as isize, Combine::Add)
            }),
            Running::Decayed => {
                let of_weights = apply(self.reversed(), &[&x[2].neg()?, grad, &x[0].neg()?])?;
                call.each(|input| match input {
                    0 => &of_weights * &x[1],
                    1 => Ok(of_weights.clone()),
                    _ => (grad * y)?.neg(),
                })
            }
            Running::Recurrence => {
                let of_terms = apply(self.reversed(), &[grad, &x[1]])?;
                let (lower, upper) = if self.is_reversed { (&of_terms, y) } else { (y, &of_terms) };
                call.each(
                    |input| if input == 0 { Ok(of_terms.clone()) } else { self.delayed(lower, 0.0)?.weigh(upper) },
                )
            }
        }
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        match self.running {
            Running::Sum => false,
            Running::Max | Running::Min => value == Saved::Output(1),
            Running::Recurrence => value != Saved::Input(0),
            Running::Product | Running::LogSumExp | Running::Decayed => true,
        }
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(self.shifted())
    }
}

/// `y[i] = factors[i] * y[i - 1] + terms[i]` along `axis`, or `y[i] = factors[i + 1] * y[i + 1] + terms[i]` if reversed.
/// Both are `f32` of one shape. A factor of zero starts anew, even after NaN.
pub(crate) fn recurrence(terms: &Tensor, factors: &Tensor, axis: usize, is_reversed: bool) -> Result<Tensor> {
    let scan = Scan::new(Running::Recurrence, axis);
    apply(if is_reversed { scan.reversed() } else { scan }, &[terms, factors])
}

impl Tensor {
    /// `self * other`, in which a zero on either side cancels an infinity, such as a product that overflowed.
    pub(crate) fn weigh_either(&self, other: &Tensor) -> Result<Tensor> {
        self.is_inf()?.select(other.weigh(self), self.weigh(other))
    }
}
