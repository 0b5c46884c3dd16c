//! Ops that give one of their operands.

use super::IntoOperand;
use super::backward::Backward;
use super::broadcast::{broadcast_result, each_element};
use super::function::Function;
use super::methods::methods;
use super::operand::Given;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::Snippet;

static MAXIMUM: Function = Function::numbers("maximum", &|x| maximum(x[0], x[1]), |x| x[0].max(x[1]))
    .rule(&[&[0, 1], &[0, 1]], |call, input| {
        MAXIMUM_BACKWARD.call(call.grad()?, &[&call.inputs[input], &call.inputs[1 - input]])
    })
    .on(Domain::Ordered);

static MINIMUM: Function = Function::numbers("minimum", &|x| minimum(x[0], x[1]), |x| x[0].min(x[1]))
    .rule(&[&[0, 1], &[0, 1]], |call, input| {
        MAXIMUM_BACKWARD.call(call.grad()?, &[&call.inputs[1 - input], &call.inputs[input]])
    })
    .on(Domain::Ordered);

static MAXIMUM_BACKWARD: Backward = Backward::of_inputs("maximum_backward", &|grad, x| {
    if x[0] == x[1] { 0.5 * grad } else { only_if(x[0] > x[1] || x[0].is_nan() || x[1].is_nan(), grad) }
})
.flat();

static CLAMP: Function =
    Function::numbers("clamp", &|x| minimum(maximum(x[0], x[1]), x[2]), |x| x[0].max(x[1]).min(x[2])).backward(&[
        Backward::of_inputs("clamp_backward", &|grad, x| only_if(x[1] <= x[0] && x[0] <= x[2], grad)).flat(),
        Backward::of_inputs("clamp_low_backward", &|grad, x| only_if(x[0] < x[1] && x[1] <= x[2], grad)).flat(),
        Backward::of_inputs("clamp_high_backward", &|grad, x| only_if(x[2] < x[0] || x[2] < x[1], grad)).flat(),
    ]);

static NAN_TO_NUM: Function = Function::floats("nan_to_num", &|x| match x[0] {
    f64::INFINITY => x[2],
    f64::NEG_INFINITY => x[3],
    value if value.is_nan() => x[1],
    value => value,
})
.rule(&[&[0]], |call, _| NAN_TO_NUM_BACKWARD.call(call.grad()?, &call.inputs[..1]));

static NAN_TO_NUM_BACKWARD: Backward =
    Backward::of_inputs("nan_to_num_backward", &|grad, x| only_if(x[0].is_finite(), grad)).flat();

fn maximum(a: f64, b: f64) -> f64 {
    if a < b || b.is_nan() { b } else { a }
}

fn minimum(a: f64, b: f64) -> f64 {
    -maximum(-a, -b)
}

fn only_if(condition: bool, grad: f64) -> f64 {
    if condition { grad } else { 0.0 }
}

methods! { Ordered:
    /// The greater of `self` and `other`. NaN passes through, and a tie shares the gradient evenly.
    fn maximum(other: impl IntoOperand) = MAXIMUM;
    [1, 2, 3], (2) == i32[2, 2, 3]

    /// The lesser of `self` and `other`. NaN passes through, and a tie shares the gradient evenly.
    fn minimum(other: impl IntoOperand) = MINIMUM;
    [1, 2, 3], (2) == i32[1, 2, 2]
}

methods! { Numbers:
    /// Limits each element to `low..=high`, and gives `high` where that is below `low`. NaN passes through. An element
    /// on a bound keeps its gradient.
    fn clamp(low: impl IntoOperand, high: impl IntoOperand) = CLAMP;
    [-3f32, 0.5, 3.0], (0.0, 1.0) == f32[0.0, 0.5, 1.0]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Select;

impl Op for Select {
    fn name(&self) -> &str {
        "select"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        ensure!(inputs[0].dtype == DType::Bool, DType, "the condition must be bool, and is {}", inputs[0]);
        broadcast_result(same_dtype(&inputs[1..])?, inputs)
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![program.map(Snippet::of("select", outputs[0].dtype), inputs, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| if x[0].int() == 1 { x[1] } else { x[2] })
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        match call.outputs[0].dtype {
            DType::F64 => Ok(None),
            dtype if dtype.is_float() => super::cpu::select::<f32>(call),
            _ => super::cpu::select::<i128>(call),
        }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (condition, grad) = (&call.inputs[0], call.grad()?);
        call.each(|input| {
            let chosen = if input == 1 { condition.select(grad, 0) } else { condition.select(0, grad) };
            chosen?.sum_to(call.inputs[input].shape())
        })
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}

impl Tensor {
    /// Replaces NaN and the two infinities by these numbers. A replaced element gets no gradient. A finite number
    /// past the dtype's range stands for its end, so `nan_to_num(0.0, f32::MAX, f32::MIN)` is PyTorch's default.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([3], [f32::NAN, f32::INFINITY, 2.0], &Device::auto()?)?;
    /// assert_eq!(x.nan_to_num(0.0, 9.0, -9.0)?.to_vec::<f32>()?, [0.0, 9.0, 2.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn nan_to_num(&self, nan: f32, infinity: f32, minus_infinity: f32) -> Result<Tensor> {
        let most = match self.dtype() {
            DType::F16 => half::f16::MAX.into(),
            DType::BF16 => half::bf16::MAX.into(),
            _ => f32::MAX,
        };
        let within =
            |value: f32| Given::Number(if value.is_finite() { value.clamp(-most, most) } else { value }.into());
        NAN_TO_NUM.call(self, [nan, infinity, minus_infinity].map(within))
    }

    /// `if_true` where this `bool` tensor is true and `if_false` elsewhere, in the shape that the three broadcast to.
    /// What is not chosen has no effect, even if it is NaN. Two numbers take the dtype of the first.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) if this tensor is not `bool` or the other two differ in dtype, and
    /// [`Shape`](crate::ErrorKind::Shape) if the shapes do not broadcast.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([3], [1, -2, 3], &Device::auto()?)?;
    /// assert_eq!(x.gt(0)?.select(&x, 0)?.to_vec::<i32>()?, [1, 0, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "where")]
    pub fn select(&self, if_true: impl IntoOperand, if_false: impl IntoOperand) -> Result<Tensor> {
        let (if_true, if_false) = (if_true.give()?, if_false.give()?);
        let dtype = match (&if_true, &if_false) {
            (Given::Tensor(tensor), _) | (_, Given::Tensor(tensor)) => tensor.dtype(),
            (Given::Number(number), _) => number.dtype,
        };
        named("select", || {
            apply(
                Select,
                &[self, &if_true.into_tensor(dtype, self.device())?, &if_false.into_tensor(dtype, self.device())?],
            )
        })
    }
}
