//! Attention that an exporter spelt out. Shapes and dtypes are known only when it runs, so it is fused then.

use super::layout::reshaped;
use super::reduce::over_last_axes;
use crate::error::{Result, ensure, error};
use crate::onnx::call::{NodeCall, Operator, one};
use crate::onnx::proto::dtype_of;
use crate::ops::AttentionOptions;
use crate::tensor::Tensor;

/// Its inputs are two factors of the queries, two of the transposed keys, the values, and two operands for each of its
/// `steps`, which lead from the first product to the second. Each step has one of the `arguments` too.
pub(in crate::onnx) const SPELT_ATTENTION: &str = "Attention (spelt out)";

pub(super) const OPERATORS: &[Operator] = &[one(SPELT_ATTENTION, |call| fused(call).or_else(|_| stepwise(call)))];

/// A score that is added to this leaves it as it is, so adding it replaces the score.
const ABSORBING: f64 = -1e20;

/// Each step's name, the position of its operands, and its argument.
fn steps(call: &NodeCall) -> Result<impl Iterator<Item = (String, usize, i64)>> {
    let steps = call.required::<Vec<String>>("steps")?.into_iter().zip(call.required::<Vec<i64>>("arguments")?);
    Ok(steps.enumerate().map(|(at, (name, argument))| (name, 5 + 2 * at, argument)))
}

fn product(call: &NodeCall, first: usize) -> Result<Tensor> {
    call.optional(first + 1)?.map_or_else(|| call.tensor(first), |factor| call.tensor(first)? * factor)
}

fn stepwise(call: &NodeCall) -> Result<Tensor> {
    let mut scores = product(call, 0)?.matmul(&product(call, 2)?)?;
    for (name, at, argument) in steps(call)? {
        scores = match name.as_str() {
            "Add" => scores + call.tensor(at)?,
            "Mul" => scores * call.tensor(at)?,
            "Div" => scores / call.tensor(at)?,
            "Keep" => call.tensor(at)?.select(scores, call.tensor(at + 1)?),
            "Hide" => call.tensor(at)?.select(call.tensor(at + 1)?, scores),
            "Cast" => scores.cast(dtype_of(argument)?),
            "Softmax" => scores.softmax(argument as isize),
            "FlatSoftmax" => over_last_axes(&scores, argument as isize, Tensor::softmax),
            "Reshape" => scores.reshape(reshaped(scores.shape(), &call.read::<Vec<i64>>(at)?, argument != 0)?),
            _ => scores.is_nan()?.select(call.tensor(at)?, &scores),
        }?;
    }
    scores.matmul(&call.tensor(4)?)
}

/// The scores that the steps so far would have made.
struct PendingScores {
    q: Tensor,
    k: Tensor,
    scale: f64,
    mask: Option<Tensor>,
    /// Older models regroup batches and heads around each mask. The three above follow only when they must.
    shape: Vec<usize>,
}

/// `x` with other axes before its matrices.
fn with_leading(x: &Tensor, like: &[usize]) -> Result<Tensor> {
    x.reshape([&like[..like.len() - 2], &x.shape()[x.rank() - 2..]].concat())
}

impl PendingScores {
    fn new(q: Tensor, k: Tensor, scale: f64) -> Result<Self> {
        let (&[ref leading @ .., queries, _], &[.., keys, _]) = (q.shape(), k.shape()) else {
            return Err(error!(Shape, "a factor is a vector"));
        };
        ensure!(q.rank() == k.rank(), Shape, "the factors differ in rank");
        Ok(Self { shape: [leading, &[queries, keys]].concat(), q, k, scale, mask: None })
    }

    fn own_shape(&self) -> Vec<usize> {
        [&self.q.shape()[..self.q.rank() - 1], &self.shape[self.shape.len() - 1..]].concat()
    }

    fn reshape(&mut self, sizes: &[i64], allows_zero: bool) -> Result<()> {
        let (shape, leading) = (reshaped(&self.shape, sizes, allows_zero)?, self.q.rank() - 2);
        let keeps_matrices = shape.ends_with(&self.shape[self.shape.len() - 2..]);
        ensure!(keeps_matrices && self.q.shape()[..leading] == self.k.shape()[..leading], Shape, "it mixes matrices");
        self.shape = shape;
        Ok(())
    }

    /// Changes the mask, which is `None` while there is none.
    fn mask(&mut self, change: impl FnOnce(Option<Tensor>) -> Result<Tensor>) -> Result<()> {
        let (own, mut mask) = (self.own_shape(), self.mask.take());
        if own != self.shape {
            mask = mask.map(|mask| mask.broadcast_to(own)?.reshape(&self.shape)).transpose()?;
            (self.q, self.k) = (with_leading(&self.q, &self.shape)?, with_leading(&self.k, &self.shape)?);
        }
        self.mask = Some(change(mask)?);
        Ok(())
    }

    fn attend(self, v: &Tensor) -> Result<Tensor> {
        let mut options = AttentionOptions::default().scale(self.scale as f32);
        if let Some(mask) = &self.mask {
            ensure!(mask.dtype() == self.q.dtype(), DType, "the mask is not of the queries' dtype");
            options = options.mask(mask);
        }
        if self.own_shape() == self.shape {
            return self.q.attention(&self.k, v, options);
        }
        let fits = v.rank() == self.shape.len() && v.shape().starts_with(&self.shape[..v.rank() - 2]);
        ensure!(fits, Shape, "the values broadcast");
        with_leading(&self.q.attention(&self.k, &with_leading(v, self.k.shape())?, options)?, &self.shape)
    }
}

/// Gathers the steps into one scale and one mask. It is an error if they do not come to that.
fn fused(call: &NodeCall) -> Result<Tensor> {
    let number = |position| {
        Some(call.given(position).filter(|value| value.ty().is_ok_and(|ty| ty.rank() <= 2))?.known_number()?.float())
    };
    let scaled = |first| match (number(first), number(first + 1)) {
        (_, Some(factor)) => Ok((call.tensor(first)?, factor)),
        (Some(factor), _) if call.given(first + 1).is_some() => Ok((call.tensor(first + 1)?, factor)),
        _ => Result::<_>::Ok((product(call, first)?, 1.0)),
    };
    let ((q, q_factor), (k, k_factor), v) = (scaled(0)?, scaled(2)?, call.tensor(4)?);
    let (mut dtype, mut scores) = (q.dtype(), PendingScores::new(q, k.transpose(-2, -1)?, q_factor * k_factor)?);
    for (name, at, argument) in steps(call)? {
        let is_factor = |position| {
            let is_single = call.value(position)?.ty().is_ok_and(|ty| ty.count() == 1 && ty.rank() <= scores.q.rank());
            Result::<_>::Ok(is_single && scores.mask.is_none())
        };
        match (name.as_str(), number(at)) {
            ("Mul", Some(factor)) if is_factor(at)? => scores.scale *= factor,
            ("Div", Some(divisor)) if is_factor(at)? => scores.scale /= divisor,
            // A learned temperature keeps its gradient.
            ("Mul", None) if is_factor(at)? => scores.q = (&scores.q * call.tensor(at)?)?,
            ("Div", None) if is_factor(at)? => scores.q = (&scores.q / call.tensor(at)?)?,
            ("Add", _) => scores.mask(|mask| mask.map_or_else(|| call.tensor(at), |mask| mask + call.tensor(at)?))?,
            ("Keep" | "Hide", _) if number(at + 1).is_some_and(|fill| fill <= ABSORBING) => scores.mask(|mask| {
                let (condition, fill) = (call.tensor(at)?, call.tensor(at + 1)?);
                let kept = mask.map_or_else(|| fill.zeros_like(), Ok)?;
                if name == "Keep" { condition.select(kept, fill) } else { condition.select(fill, kept) }
            })?,
            ("Reshape", _) => scores.reshape(&call.read::<Vec<i64>>(at)?, argument != 0)?,
            ("Cast", _) if dtype_of(argument)?.is_float() => dtype = dtype_of(argument)?,
            ("Softmax" | "FlatSoftmax", _) if argument == -1 || argument == scores.shape.len() as i64 - 1 => {}
            // The kernel gives zeros to a query that sees no key.
            ("ReplaceNan", Some(0.0)) => {}
            _ => return Err(error!(Argument, "{name} has no place in the kernel")),
        }
    }
    ensure!(dtype == v.dtype(), DType, "the values are not of the probabilities' dtype");
    scores.attend(&v)
}
