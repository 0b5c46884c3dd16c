//! Reductions that combine elements two at a time.

use crate::dtype::{Domain, Number};
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall};
use crate::kernel::source;
use crate::layout::{Axes, Shape, TensorType, coordinates, flat_index};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Call, Gradient, Op, Tensor, apply};

/// How many elements one invocation combines in a pass.
const RUN: usize = 128;

#[derive(Debug)]
struct Sum {
    axes: Shape,
}

impl Op for Sum {
    fn name(&self) -> &str {
        "sum"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let mut ty = inputs[0].clone();
        ty.dtype.require(Domain::Numbers)?;
        self.axes.iter().for_each(|&axis| ty.shape[axis] = 1);
        Ok(vec![ty])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, ty) = (&inputs[0], &outputs[0]);
        let order: Shape = (0..ty.rank()).filter(|axis| !self.axes.contains(axis)).chain(self.axes.clone()).collect();
        let mut x = x.with_layout(x.layout.permute(&order));
        let mut length: usize = self.axes.iter().map(|&axis| inputs[0].shape()[axis]).product();
        loop {
            let runs = length.div_ceil(RUN).max(1);
            let partial = TensorType::new(ty.dtype.wide(), [ty.count(), runs]);
            let y = program.allocate(if runs == 1 { ty } else { &partial })?;
            let kernel = Kernel::threads(source!("reduce/fold.wgsl"), "sum_run", y.count());
            let kernel = kernel.class("T", ty.dtype).constant("RUN", RUN).param("length", length).param("runs", runs);
            program.launch(kernel.input("x", &x).output("y", &y))?;
            if runs == 1 {
                return Ok(vec![y]);
            }
            (x, length) = (y, runs);
        }
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, ty) = (&call.inputs[0], &call.outputs[0]);
        let mut sums = vec![Number::Int(0); ty.count()];
        for index in 0..x.count() {
            let mut at = coordinates(index, x.shape());
            self.axes.iter().for_each(|&axis| at[axis] = 0);
            let sum = &mut sums[flat_index(&at, &ty.shape)];
            *sum = match x.get(index) {
                Number::Float(value) => Number::Float(sum.float() + value),
                Number::Int(value) => Number::Int(sum.int() + value),
            };
        }
        Ok(vec![HostArray::from_fn(ty, |index| sums[index])?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad()?.broadcast_to(call.inputs[0].shape()))
    }
}

impl Tensor {
    /// The sum over `axes`.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        let axes = axes.into();
        named("sum", || {
            let reduced = axes.resolve(self.shape())?;
            let kept: Shape =
                (0..self.rank()).filter(|axis| !reduced.contains(axis)).map(|axis| self.shape()[axis]).collect();
            let sum = apply(Sum { axes: reduced }, &[self])?;
            if axes.keep { Ok(sum) } else { sum.reshape(kept) }
        })
    }
}
