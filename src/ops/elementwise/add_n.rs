//! The sum of any number of tensors.

use super::broadcast::each_element;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{Domain, Number};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{TensorType, same_dtype};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::Snippet;

#[derive(Debug, PartialEq, Eq, Hash)]
struct AddN;

impl Op for AddN {
    fn name(&self) -> &str {
        "add_n"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        same_dtype(inputs)?.require(Domain::Numbers)?;
        let first = &inputs[0];
        for (position, input) in inputs.iter().enumerate() {
            ensure!(input.shape == first.shape, Shape, "tensor {position} is {input}, and the first is {first}");
        }
        Ok(vec![first.clone()])
    }

    /// A chain of sums, which the fuser cuts into as few dispatches as the bindings allow.
    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let ty = &outputs[0];
        let partial = if ty.dtype.is_float() { ty.with_dtype(ty.dtype.wide()) } else { ty.clone() };
        let mut sum = inputs[0].clone();
        for (position, input) in inputs.iter().enumerate().skip(1) {
            let ty = if position + 1 == inputs.len() { ty } else { &partial };
            sum = program.map(Snippet::of("add", ty.dtype), &[sum, input.clone()], ty)?;
        }
        Ok(vec![sum])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| match x[0] {
            Number::Float(_) => Number::Float(x.iter().map(|x| x.float()).sum()),
            Number::Int(_) => Number::Int(x.iter().map(|x| x.int()).sum()),
        })
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        if call.outputs[0].dtype.is_float() { super::cpu::add_n::<f32>(call) } else { super::cpu::add_n::<i128>(call) }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad().cloned())
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self)
    }
}

impl Tensor {
    /// The sum of any number of tensors of one shape, which the result has too. Integers wrap, and 16-bit floats are
    /// summed in `f32` and rounded once.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none, [`Shape`](crate::ErrorKind::Shape) if the shapes
    /// differ, and [`DType`](crate::ErrorKind::DType) if the dtypes differ or are `bool` or `f64`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [1, 2], &Device::auto()?)?;
    /// assert_eq!(Tensor::add_n(&[&x, &x, &x])?.to_vec::<i32>()?, [3, 6]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn add_n(tensors: &[impl AsRef<Tensor>]) -> Result<Tensor> {
        apply(AddN, &tensors.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }
}
