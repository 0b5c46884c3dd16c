//! What the ops' rules for `vmap` share.

use crate::error::Result;
use crate::layout::Shape;
use crate::tensor::{BatchCall, Op, Tensor, apply_all, apply_shared};

impl BatchCall<'_> {
    /// The shape of an input in one sample.
    pub fn shape(&self, input: usize) -> &[usize] {
        &self.inputs[input].shape()[usize::from(self.is_batched[input])..]
    }

    /// `shape` with the samples' axis in front.
    pub fn batched(&self, shape: &[usize]) -> Shape {
        [self.size].iter().chain(shape).copied().collect()
    }

    /// An input with the samples' axis, along which a shared one is broadcast.
    pub fn whole(&self, input: usize) -> Result<Tensor> {
        let x = self.inputs[input];
        if self.is_batched[input] { Ok(x.clone()) } else { x.broadcast_to(self.batched(x.shape())) }
    }

    /// An input that broadcasts against the whole form of a tensor of `rank`.
    pub fn aligned(&self, input: usize, rank: usize) -> Result<Tensor> {
        let (x, shape) = (self.inputs[input], self.shape(input));
        if !self.is_batched[input] {
            return Ok(x.clone());
        }
        x.in_shape(&self.batched(&[&vec![1; rank - shape.len()], shape].concat()))
    }

    /// An input whose first axis has the samples end to end.
    pub fn merged(&self, input: usize) -> Result<Tensor> {
        let mut shape = Shape::from_slice(self.shape(input));
        shape[0] = shape[0].saturating_mul(self.size);
        self.whole(input)?.reshape(shape)
    }

    /// `form` of each input.
    pub fn each(&self, form: impl FnMut(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        (0..self.inputs.len()).map(form).collect()
    }

    /// The same op on `form` of each input.
    pub fn again(&self, form: impl FnMut(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        apply_shared(self.op, &Vec::from_iter(&self.each(form)?))
    }

    /// Another op on `form` of each input.
    pub fn with(&self, op: impl Op + 'static, form: impl FnMut(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        apply_all(op, &Vec::from_iter(&self.each(form)?))
    }

    /// Another op on the whole inputs, as a rule one whose axes are one further on.
    pub fn shifted(&self, op: impl Op + 'static) -> Result<Vec<Tensor>> {
        self.with(op, |input| self.whole(input))
    }

    /// The rule of an op whose inputs broadcast together.
    pub fn as_map(&self) -> Result<Vec<Tensor>> {
        self.again(|input| self.aligned(input, self.outputs[0].rank()))
    }

    /// The rule that suits any op.
    pub fn in_a_loop(&self) -> Result<Vec<Tensor>> {
        let device = self.inputs[0].device();
        if self.size == 0 {
            return self.outputs.iter().map(|ty| Tensor::zeros(self.batched(&ty.shape), ty.dtype, device)).collect();
        }
        device.tally().vmap_loops.add(1);
        // One split, whose gradient is one join. That of each slice would be as large as the batch.
        let split = |input: usize| self.is_batched[input].then(|| self.inputs[input].split(vec![1; self.size], 0));
        let parts = (0..self.inputs.len()).map(|input| split(input).transpose()).collect::<Result<Vec<_>>>()?;
        let run = |sample: usize| {
            self.again(|input| {
                parts[input].as_ref().map_or(Ok(self.inputs[input].clone()), |all| all[sample].squeeze(0))
            })
        };
        let results = (0..self.size).map(run).collect::<Result<Vec<_>>>()?;
        let stack = |output: usize| Tensor::stack(&Vec::from_iter(results.iter().map(|results| &results[output])), 0);
        (0..self.outputs.len()).map(stack).collect()
    }
}
