//! The norms as an op.

use super::backward::NormalizeBackward;
use super::normalize::{Kind, Normalize, SHADER, as_grid, channel, shared};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall, try_collect};
use crate::layout::{TensorType, same_dtype};
use crate::ops::reduce::{LineKernel, mean_and_squares};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply_all};

impl Op for Normalize {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Layer => "layer_norm",
            Kind::Rms => "rms_norm",
            Kind::Group(_) => "group_norm",
            Kind::Batch | Kind::Given => "batch_norm",
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (own, given) = inputs.split_at(inputs.len().min(3));
        let dtype = same_dtype(own)?;
        dtype.require(Domain::Floats)?;
        for ty in given {
            ensure!([dtype, DType::F32].contains(&ty.dtype), DType, "statistics must be f32 or {dtype}, not {ty}");
        }
        ensure!((0.0..f32::INFINITY).contains(&self.eps), Argument, "eps {} is not finite and at least 0", self.eps);
        let (x, scale) = (&inputs[0].shape, &inputs[1].shape);
        if self.is_stack {
            return Ok(self.results(inputs));
        } else if matches!(self.kind, Kind::Layer | Kind::Rms) {
            ensure!(x.ends_with(scale), Shape, "the weight's shape {scale:?} is not the end of the input's, {x:?}");
        } else {
            ensure!(x.len() >= 2, Shape, "takes [samples, channels, ..], not shape {x:?}");
            ensure!(scale[..] == [x[1]], Shape, "input {x:?} needs a weight of shape [{}], not {scale:?}", x[1]);
        }
        for (name, ty) in ["bias", "mean", "variance"].iter().zip(&inputs[2..]) {
            ensure!(ty.shape == *scale, Shape, "the {name} has shape {:?}, and the weight {scale:?}", ty.shape);
        }
        if let Kind::Group(groups) = self.kind {
            ensure!(groups > 0, Argument, "needs at least one group");
            let divides = x[1].is_multiple_of(groups) && groups <= x[1].max(1);
            ensure!(divides, Shape, "{} channels do not make {groups} equal groups (input shape {x:?})", x[1]);
        }
        Ok(self.results(inputs))
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if let [x, scale, bias, mean, variance] = inputs {
            return Ok(vec![self.map(program, "normalize", x, &[scale, bias, mean, variance])?]);
        }
        let (scale, bias) = (&inputs[1], &inputs[inputs.len() - 1]);
        let grid = self.grid(inputs[0].shape(), scale.shape());
        let x = as_grid(program, &inputs[0], grid)?;
        let results = outputs.iter().map(|ty| program.allocate(ty)).collect::<Result<Vec<_>>>()?;
        let fold = if self.is_centered() { "moments" } else { "squares" };
        let line_kernel = LineKernel::reduce_then_map(SHADER, fold, "norm", &results[0]);
        line_kernel.launch(program, &x, self.statistic_axes(), |kernel| {
            let kernel = self
                .describe(kernel, grid, self.sets(scale.shape()), true)
                .input_quads("scale", scale)
                .input_quads("bias", bias);
            kernel.output("mean", &results[1]).output("variance", &results[2])
        })?;
        Ok(results)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (x, scale, bias) = (&call.inputs[0], &call.inputs[1], call.inputs.get(2));
        let grid = self.grid(x.shape(), scale.shape());
        let lines = self.statistics(grid);
        let length = lines.length().max(1) as f64;
        let statistics = (0..lines.count()).map(|line| match self.kind {
            Kind::Given => [3, 4].map(|input| shared(&call.inputs[input], line)),
            Kind::Rms => [0.0, lines.floats(x, line).map(|x| x * x).sum::<f64>() / length],
            _ => {
                let (mean, squares) = mean_and_squares(lines.floats(x, line));
                [mean, squares / length]
            }
        });
        let statistics = try_collect(statistics)?;
        let y = lines.spread(&x.ty, |line| {
            let [mean, variance] = statistics[line];
            lines.positions(line).map(move |at| {
                let (z, channel) = ((x.get(at).float() - mean) / self.deviation(variance), channel(grid, at));
                z * shared(scale, channel) + bias.map_or(0.0, |bias| shared(bias, channel))
            })
        });
        let found = call.outputs[1..].iter().zip(0..).map(|(ty, k)| HostArray::from_fn(ty, |line| statistics[line][k]));
        [y].into_iter().chain(found).collect()
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::forward(*self, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, scale) = (&call.inputs[0], &call.inputs[1]);
        let statistics = if self.kind == Kind::Given { &call.inputs[3..] } else { &call.outputs[1..] };
        let (mean, variance) = (&statistics[0], &statistics[1]);
        let grads = apply_all(NormalizeBackward(*self), &[x, scale, mean, variance, call.grad()?])?;
        call.each(|input| {
            if input < 3 {
                return grads[input].sum_to(call.inputs[input].shape());
            }
            // The gradients of given statistics follow from those of the bias and the scale.
            let (scale, widened) = (scale.cast(DType::F32)?, variance.cast(DType::F32)?.add(self.eps)?);
            let (of, slope) = match input {
                3 => (&grads[2], scale.mul(widened.rsqrt())?.neg()),
                _ => (&grads[1], scale.div(widened)?.mul(-0.5)),
            };
            of.cast(DType::F32)?.mul(slope)?.sum_to(scale.shape())?.cast(call.inputs[input].dtype())
        })
    }

    /// All but the bias and the normalized result.
    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        !matches!(value, Saved::Input(2) | Saved::Output(0))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (stack, inputs) = self.batched(call, 1..call.inputs.len(), &[0])?;
        apply_all(stack, &Vec::from_iter(&inputs))
    }
}
