//! The gradient of the norms.

use super::normalize::{CHANNEL_AXES, Kind, Normalize, SHADER, as_grid, channel, shared};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::DType;
use crate::error::Result;
use crate::host::{HostArray, HostCall, sums_for};
use crate::layout::{KeepAxes, Layout, TensorType};
use crate::ops::reduce::LineKernel;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Tensor, apply_all};

/// From `x`, the scale, the means, the variances and the gradient of the result to the gradients of `x`, the scale
/// and the bias. Each norm of a stack has its own, even of a scale that they share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct NormalizeBackward(pub Normalize);

impl NormalizeBackward {
    /// The same from ordinary ops, in `f32`. Statistics that the forward op found depend on `x`, so they are found again.
    fn decomposed(&self, inputs: &[Tensor]) -> Result<[Tensor; 3]> {
        let (norm, scale) = (self.0, inputs[1].shape());
        let grid = norm.grid(inputs[0].shape(), scale);
        let image = |input: usize| inputs[input].cast(DType::F32)?.reshape(grid);
        let column = |input: usize| inputs[input].cast(DType::F32)?.reshape([norm.sets(scale), 1, grid[2], grid[3], 1]);
        let signed = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| axis as isize));
        let average = |x: &Tensor| x.mean(KeepAxes(signed(norm.statistic_axes())));
        let centered = |x: Tensor| if norm.is_centered() { &x - average(&x) } else { Ok(x) };

        let is_given = norm.kind == Kind::Given;
        let x = if is_given { image(0)? - column(2) } else { centered(image(0)?) }?;
        let variance = if is_given { column(3) } else { average(&x.square()?) }?;
        let inverse_deviation = (variance + norm.eps)?.rsqrt()?;
        let (z, grad) = ((x * &inverse_deviation)?, image(4)?);
        let g = (&grad * column(1))?;
        let of_z = if is_given { g } else { (centered(g.clone())? - &z * average(&(g * &z)?))? };
        Ok([(of_z * inverse_deviation)?, (z * &grad)?.sum(signed(CHANNEL_AXES))?, grad.sum(signed(CHANNEL_AXES))?])
    }
}

impl Op for NormalizeBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (x, scale) = (&inputs[0], &inputs[1]);
        let column = if self.0.is_stack { scale.with_shape([x.shape[0], x.shape[2]]) } else { scale.clone() };
        Ok(vec![x.clone(), column.clone(), column])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (norm, [x, scale, mean, variance, grad]) = (self.0, std::array::from_fn(|input| &inputs[input]));
        let grid = norm.grid(x.shape(), scale.shape());
        let x = as_grid(program, x, grid)?;
        // One buffer for both, since a batch's kernel has no binding to spare. A lane stores single elements, so
        // they are `f32` until a map rounds whole words of them.
        let stride = outputs[1].count().next_multiple_of(4);
        let affine = program.allocate(&TensorType::new(DType::F32, [2, stride]))?;
        let common = |kernel, by_statistic| {
            let kernel =
                norm.describe(kernel, grid, norm.sets(scale.shape()), by_statistic).param("affine_stride", stride);
            kernel.input_quads("grad", grad).input("mean", mean).input("variance", variance)
        };
        let is_batch = norm.kind == Kind::Batch;
        if !is_batch {
            let line_kernel = LineKernel::reduce(SHADER, "totals", "affine");
            line_kernel.launch(program, &x, CHANNEL_AXES, |kernel| common(kernel, false).output("affine", &affine))?;
        }
        let y = if norm.kind == Kind::Given {
            norm.map(program, "normalize_backward", grad, &[scale, variance])?
        } else {
            let y = program.allocate(&outputs[0])?;
            let line_kernel = LineKernel::reduce_then_map(
                SHADER,
                "totals",
                if is_batch { "batch_backward" } else { "norm_backward" },
                &y,
            );
            line_kernel.launch(program, &x, norm.statistic_axes(), |kernel| {
                let kernel = common(kernel, true).input_quads("scale", scale);
                if is_batch { kernel.output("affine", &affine) } else { kernel }
            })?;
            y
        };
        let affine = program.narrowed(affine, outputs[1].dtype)?;
        let row = |offset| affine.with_layout(Layout { offset, ..Layout::dense(&outputs[1].shape) });
        Ok(vec![y, row(0), row(stride)])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (norm, [x, scale, mean, variance, grad]) = (self.0, std::array::from_fn(|input| &call.inputs[input]));
        let grid = norm.grid(x.shape(), scale.shape());
        let lines = norm.statistics(grid);
        let (mut of_scale, mut of_bias) = (sums_for(&call.outputs[1])?, sums_for(&call.outputs[2])?);
        let of_x = lines.spread(&x.ty, |line| {
            let deviation = norm.deviation(shared(variance, line));
            let z = move |at| (x.get(at).float() - shared(mean, line)) / deviation;
            let g = move |at| grad.get(at).float() * shared(scale, channel(grid, at));
            for at in lines.positions(line) {
                of_scale[channel(grid, at)] += grad.get(at).float() * z(at);
                of_bias[channel(grid, at)] += grad.get(at).float();
            }
            let average =
                |of: &dyn Fn(usize) -> f64| lines.positions(line).map(of).sum::<f64>() / lines.length() as f64;
            let through_mean = if norm.is_centered() { average(&g) } else { 0.0 };
            let through_variance = average(&|at| g(at) * z(at));
            lines.positions(line).map(move |at| match norm.kind {
                Kind::Given => g(at) / deviation,
                _ => (g(at) - through_mean - z(at) * through_variance) / deviation,
            })
        })?;
        let column = |sums: &[f64]| HostArray::from_fn(&call.outputs[1], |channel| sums[channel]);
        Ok(vec![of_x, column(&of_scale)?, column(&of_bias)?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        super::cpu::backward(self.0, call)
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let shapes: Vec<_> = call.outputs.iter().map(Tensor::shape).collect();
        call.through(|inputs| {
            self.decomposed(inputs)?
                .iter()
                .zip(shapes)
                .map(|(y, shape)| y.reshape(shape)?.cast(inputs[0].dtype()))
                .collect()
        })
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let (stack, inputs) = self.0.batched(call, 1..if self.0.kind == Kind::Given { 4 } else { 2 }, &[0, 4])?;
        apply_all(Self(stack), &Vec::from_iter(&inputs))
    }
}
