//! Softmax and its logarithm.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed, each, math};
use crate::dtype::{DType, Domain};
use crate::error::{Result, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{KeepAxes, TensorType, resolve_axis};
use crate::ops::reduce::{Exponentials, LineKernel, Lines};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Softmax {
    axis: usize,
    is_log: bool,
}

impl Op for Softmax {
    fn name(&self) -> &str {
        if self.is_log { "log_softmax" } else { "softmax" }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        inputs[0].dtype.require(Domain::Floats)?;
        Ok(inputs.to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let y = program.allocate(&outputs[0])?;
        let (fold, op) = if self.is_log { ("peaked", "log_softmax") } else { ("exponentials", "softmax") };
        let line_kernel = LineKernel::reduce_then_map(source!("norm/softmax.wgsl"), fold, op, &y);
        line_kernel.launch(program, &inputs[0], &[self.axis], |kernel| kernel)?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let x = &call.inputs[0];
        let lines = Lines::new(x.shape(), &[self.axis]);
        let y = lines.spread(&x.ty, |line| {
            let all = Exponentials::of(lines.floats(x, line));
            lines.floats(x, line).map(move |x| if self.is_log { all.log_probability(x) } else { all.probability(x) })
        });
        Ok(vec![y?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        computed([cpu.map_lines(&inputs[0], &[self.axis], &|_, x, y| {
            if !self.is_log {
                math::softmax(x, y);
                return;
            }
            let peak = math::peak(x, 1.0);
            let log_total = math::exponentials(x, peak).ln() as f32;
            each(&[x], y, |[x, ..]| x - peak - log_total);
        })?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| apply(SoftmaxBackward(*self), &[&call.inputs[0], call.grad()?]))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value == Saved::Input(0)
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self { axis: self.axis + 1, ..*self })
    }
}

/// From `x` and the gradient of the result to the gradient of `x`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SoftmaxBackward(Softmax);

impl Op for SoftmaxBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (x, grad, y) = (&inputs[0], &inputs[1], program.allocate(&outputs[0])?);
        let op = if self.0.is_log { "log_softmax_backward" } else { "softmax_backward" };
        let line_kernel = LineKernel::reduce_then_map(source!("norm/softmax.wgsl"), "weighted", op, &y);
        line_kernel.launch(program, x, &[self.0.axis], |kernel| kernel.input_quads("grad", grad))?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, grad, is_log) = (&call.inputs[0], &call.inputs[1], self.0.is_log);
        let lines = Lines::new(x.shape(), &[self.0.axis]);
        let gradient = lines.spread(&x.ty, |line| {
            let all = Exponentials::of(lines.floats(x, line));
            let pairs = lines.floats(x, line).map(move |x| all.probability(x)).zip(lines.floats(grad, line));
            let total: f64 = pairs.clone().map(|(p, grad)| if is_log { grad } else { p * grad }).sum();
            pairs.map(move |(p, grad)| if is_log { grad - p * total } else { p * (grad - total) })
        });
        Ok(vec![gradient?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        let (Softmax { axis, is_log }, grad) = (self.0, cpu.rows(&inputs[1], &[self.0.axis])?);
        computed([cpu.map_lines(&inputs[0], &[axis], &|line, x, y| {
            let (grad, _) = (&grad[line * x.len()..][..x.len()], math::softmax(x, y));
            let total =
                if is_log { math::sum(grad) } else { math::total([y, grad], |[p, grad]| (p * grad).into()) } as f32;
            y.iter_mut()
                .zip(grad)
                .for_each(|(p, grad)| *p = if is_log { grad - *p * total } else { *p * (grad - total) });
        })?])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let axis = self.0.axis as isize;
        call.through(|inputs| {
            let (p, grad) = (inputs[0].cast(DType::F32)?.softmax(axis)?, inputs[1].cast(DType::F32)?);
            let grad = if self.0.is_log { grad } else { (grad * &p)? };
            Ok(vec![(&grad - p * grad.sum(KeepAxes(axis)))?.cast(inputs[0].dtype())?])
        })
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.shifted(Self(Softmax { axis: self.0.axis + 1, ..self.0 }))
    }
}

impl Tensor {
    /// `exp(x) / sum(exp(x))` along `axis`, in the same shape and without overflow.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an axis out of range, and [`DType`](crate::ErrorKind::DType)
    /// unless it is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([3], [1000f32, f32::NEG_INFINITY, 1000.0], &Device::auto()?)?;
    /// assert_eq!(x.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.0, 0.5]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn softmax(&self, axis: isize) -> Result<Tensor> {
        named("softmax", || apply(Softmax { axis: resolve_axis(axis, self.rank())?, is_log: false }, &[self]))
    }

    /// The logarithm of [`softmax`](Self::softmax), in the same shape. It stays finite where that underflows.
    ///
    /// # Errors
    /// As [`softmax`](Self::softmax).
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2], [0f32, 500.0], &Device::auto()?)?;
    /// assert_eq!(x.log_softmax(0)?.to_vec::<f32>()?[0], -500.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn log_softmax(&self, axis: isize) -> Result<Tensor> {
        named("log_softmax", || apply(Softmax { axis: resolve_axis(axis, self.rank())?, is_log: true }, &[self]))
    }
}
