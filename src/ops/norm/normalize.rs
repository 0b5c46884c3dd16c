//! The one op behind the norms, and its backward.

use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall, sums_for, try_collect};
use crate::layout::{Layout, TensorType, same_dtype};
use crate::ops::reduce::{LineKernel, Lines, mean_and_squares, no_second_derivative};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{Call, Gradient, Op, Saved, apply_all, identified_by};
use crate::wgsl::{Divisor, Name, Snippet, Source, source};

const SHADER: Source = source!("norm/normalize.wgsl");
/// The axes of a [`StatisticsLayout`] along which the channel stays the same.
const CHANNEL_AXES: &[usize] = &[0, 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Layer,
    Rms,
    Group(usize),
    Batch,
    /// A batch norm whose mean and variance are inputs.
    Given,
}

/// Any norm's input as `[samples, groups, channels in a group, pixels]`.
type StatisticsLayout = [usize; 4];

/// From `x`, the scale and any bias to the result, the means and the variances. With [`Kind::Given`] the last two are
/// inputs instead.
#[derive(Clone, Copy, Debug)]
pub(super) struct Normalize {
    pub kind: Kind,
    pub eps: f32,
}

identified_by!(Normalize, |Normalize { kind, eps }| (kind, eps.to_bits()));

impl Normalize {
    fn grid(self, x: &[usize], scale: &[usize]) -> StatisticsLayout {
        let product = |sizes: &[usize]| sizes.iter().product();
        match self.kind {
            Kind::Layer | Kind::Rms => [product(&x[..x.len() - scale.len()]), 1, product(scale), 1],
            Kind::Group(groups) => [x[0], groups, x[1] / groups, product(&x[2..])],
            Kind::Batch | Kind::Given => [x[0], x[1], 1, product(&x[2..])],
        }
    }

    /// The axes of a [`StatisticsLayout`] along which the mean and variance stay the same.
    fn statistic_axes(self) -> &'static [usize] {
        if matches!(self.kind, Kind::Batch | Kind::Given) { CHANNEL_AXES } else { &[2, 3] }
    }

    fn statistics(self, grid: StatisticsLayout) -> Lines {
        Lines::new(&grid, self.statistic_axes())
    }

    fn is_centered(self) -> bool {
        self.kind != Kind::Rms
    }

    /// Adds what every kernel needs, for lines that are statistics or else channels.
    fn describe(self, kernel: Kernel, grid: StatisticsLayout, by_statistic: bool) -> Kernel {
        let crossing = match self.kind {
            Kind::Layer | Kind::Rms => "crossing_by_index",
            Kind::Batch | Kind::Given => "crossing_by_line",
            Kind::Group(_) if by_statistic => "channels_of_group",
            Kind::Group(_) => "groups_of_channel",
        };
        kernel
            .function("CROSSING", &[crossing])
            .flag("BY_INDEX", matches!(self.kind, Kind::Layer | Kind::Rms))
            .flag("CENTERED", self.is_centered())
            .param("eps", self.eps)
            .param("length", self.statistics(grid).length().max(1) as f32)
            .param("group_channels", grid[2])
            .param("groups", Divisor(grid[1]))
            .param("pixels", Divisor(grid[3]))
            .param("group_length", Divisor(grid[2] * grid[3]))
    }

    /// `function(x, columns.., eps)` for each element of `x`, where a column has a value for each channel.
    fn map(self, program: &mut Program, function: &'static str, x: &Operand, columns: &[&Operand]) -> Result<Operand> {
        let mut shape = vec![1; x.shape().len() - 1];
        shape[0] = x.shape()[1];
        let mut inputs = vec![x.clone()];
        for column in columns {
            inputs.push(program.reshape(column, &shape)?);
        }
        inputs.push(Operand::constant(f64::from(self.eps), DType::F32));
        program.map(Snippet { function: Name::from_slice(&[function, "f32"]), source: Some(SHADER) }, &inputs, &x.ty())
    }

    fn deviation(self, variance: f64) -> f64 {
        (variance + f64::from(self.eps)).sqrt()
    }
}

fn channel(grid: StatisticsLayout, at: usize) -> usize {
    at / grid[3] % (grid[1] * grid[2])
}

fn as_grid(program: &mut Program, x: &Operand, grid: StatisticsLayout) -> Result<Operand> {
    let dense = program.aligned(x)?;
    program.reshape(&dense, &grid)
}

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
        if matches!(self.kind, Kind::Layer | Kind::Rms) {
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
        let statistic = TensorType::new(DType::F32, [self.statistics(self.grid(x, scale)).count()]);
        let statistics = std::iter::repeat_n(statistic, if self.kind == Kind::Given { 0 } else { 2 });
        Ok([inputs[0].clone()].into_iter().chain(statistics).collect())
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
            let kernel = self.describe(kernel, grid, true).input_quads("scale", scale).input_quads("bias", bias);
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
            Kind::Given => [3, 4].map(|input| call.inputs[input].get(line).float()),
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
                z * scale.get(channel).float() + bias.map_or(0.0, |bias| bias.get(channel).float())
            })
        });
        let found = call.outputs[1..].iter().zip(0..).map(|(ty, k)| HostArray::from_fn(ty, |line| statistics[line][k]));
        [y].into_iter().chain(found).collect()
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (x, scale) = (&call.inputs[0], &call.inputs[1]);
        let statistics = if self.kind == Kind::Given { &call.inputs[3..] } else { &call.outputs[1..] };
        let (mean, variance) = (&statistics[0], &statistics[1]);
        let grads = apply_all(NormalizeBackward(*self), &[x, scale, mean, variance, call.grad()?])?;
        call.each(|input| {
            if input < 3 {
                return Ok(grads[input].clone());
            }
            // The gradients of given statistics follow from those of the bias and the scale.
            let (scale, widened) = (scale.cast(DType::F32)?, variance.cast(DType::F32)?.add(self.eps)?);
            let (of, slope) = match input {
                3 => (&grads[2], scale.mul(widened.rsqrt())?.neg()),
                _ => (&grads[1], scale.div(widened)?.mul(-0.5)),
            };
            of.cast(DType::F32)?.mul(slope)?.cast(call.inputs[input].dtype())
        })
    }

    /// All but the bias and the normalized result.
    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        !matches!(value, Saved::Input(2) | Saved::Output(0))
    }
}

/// From `x`, the scale, the means, the variances and the gradient of the result to the gradients of `x`, the scale
/// and the bias.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NormalizeBackward(Normalize);

impl Op for NormalizeBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone(), inputs[1].clone(), inputs[1].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (norm, [x, scale, mean, variance, grad]) = (self.0, std::array::from_fn(|input| &inputs[input]));
        let grid = norm.grid(x.shape(), scale.shape());
        let x = as_grid(program, x, grid)?;
        // One buffer for both, since a batch's kernel has no binding to spare. A lane stores single elements, so
        // they are `f32` until a map rounds whole words of them.
        let stride = scale.count().next_multiple_of(4);
        let affine = program.allocate(&TensorType::new(DType::F32, [2, stride]))?;
        let common = |kernel, by_statistic| {
            let kernel = norm.describe(kernel, grid, by_statistic).param("affine_stride", stride);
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
        let row = |offset| affine.with_layout(Layout { offset, ..Layout::dense(scale.shape()) });
        Ok(vec![y, row(0), row(stride)])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (norm, [x, scale, mean, variance, grad]) = (self.0, std::array::from_fn(|input| &call.inputs[input]));
        let grid = norm.grid(x.shape(), scale.shape());
        let lines = norm.statistics(grid);
        let (mut of_scale, mut of_bias) = (sums_for(&scale.ty)?, sums_for(&scale.ty)?);
        let of_x = lines.spread(&x.ty, |line| {
            let deviation = norm.deviation(variance.get(line).float());
            let z = move |at| (x.get(at).float() - mean.get(line).float()) / deviation;
            let g = move |at| grad.get(at).float() * scale.get(channel(grid, at)).float();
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

    fn pullback(&self, _: &Call) -> Result<Vec<Gradient>> {
        no_second_derivative()
    }
}
