//! The product of activations with a quantised matrix.

use super::decode::decode;
use super::planes::Planes;
use super::{Quantization, Quantized};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuArray, CpuCall, Matrix, MatrixStack, computed};
use crate::dtype::Domain;
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall, sums_for, try_collect, try_repeat};
use crate::layout::{Layout, TensorType};
use crate::ops::linalg::{multiply, multiply_decoded};
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Precision, Saved, Tensor, apply, apply_all};

/// `x · wᵀ`, or its adjoint `x · w`. Takes `x` and the planes of `w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct MatmulQuantized {
    format: Quantization,
    shape: [usize; 2],
    is_adjoint: bool,
}

impl MatmulQuantized {
    /// The axes of `w`, in the order that the product takes them.
    fn axes(self) -> [usize; 2] {
        if self.is_adjoint { [0, 1] } else { [1, 0] }
    }

    /// The last sizes of `x` and of the result.
    fn widths(self) -> [usize; 2] {
        self.axes().map(|axis| self.shape[axis])
    }

    fn apply(self, x: &Tensor, planes: &[Tensor]) -> Result<Tensor> {
        apply(self, &[x].into_iter().chain(planes).collect::<Vec<_>>())
    }
}

impl Op for MatmulQuantized {
    fn name(&self) -> &str {
        "matmul_quantized"
    }

    fn precision(&self) -> Precision {
        Precision::Narrow { inputs: 1 }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (mut ty, [depth, width], weight) = (inputs[0].clone(), self.widths(), self.shape);
        ty.dtype.require(Domain::Floats)?;
        let fits = ty.shape.last() == Some(&depth);
        ensure!(fits, Shape, "an input of shape {:?} does not fit a weight of shape {weight:?}", ty.shape);
        ty.shape[inputs[0].rank() - 1] = width;
        Ok(vec![ty])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let [depth, width] = self.widths();
        if inputs.iter().any(|input| input.count() == 0) {
            return Ok(vec![Operand::zeros(&outputs[0])]);
        }
        let rows = inputs[0].count() / depth;
        let (x, ty) = (program.reshape(&inputs[0], &[rows, depth])?, outputs[0].with_shape([rows, width]));
        let y = match &inputs[1..] {
            [floats] => multiply(program, &x, &floats.with_layout(floats.layout.permute(&self.axes())), &ty)?,
            planes => {
                let planes = Planes::new(program, self.format, planes)?;
                multiply_decoded(program, &x, (&planes, Layout::dense(&self.shape).permute(&self.axes())), &ty)?
            }
        };
        Ok(vec![program.reshape(&y, &outputs[0].shape)?])
    }

    /// Decodes one row of `w` at a time.
    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let ([depth, width], ty) = (self.widths(), &call.outputs[0]);
        if call.inputs.iter().any(|input| input.count() == 0) {
            return Ok(vec![HostArray::zeros(ty)?]);
        }
        let x = try_collect((0..call.inputs[0].count()).map(|at| call.inputs[0].get(at).float()))?;
        let (mut sums, mut weights) = (sums_for(ty)?, try_repeat(0.0, self.shape[1] as u64)?);
        for row in 0..self.shape[0] {
            decode(self.format, &call.inputs[1..], row * weights.len(), &mut weights);
            for (x, sums) in x.chunks_exact(depth).zip(sums.chunks_exact_mut(width)) {
                if self.is_adjoint {
                    sums.iter_mut().zip(&weights).for_each(|(sum, &weight)| *sum += x[row] * f64::from(weight));
                } else {
                    sums[row] = x.iter().zip(&weights).map(|(x, &weight)| x * f64::from(weight)).sum();
                }
            }
        }
        Ok(vec![HostArray::from_fn(ty, |at| sums[at])?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, outputs }: CpuCall) -> Computed {
        let ([depth, width], x) = (self.widths(), cpu.floats(&inputs[0])?);
        let (sizes, left) = ([1, x.len() / depth, width], Matrix::rows(&x, depth));
        let y = match &inputs[1..] {
            [floats] => {
                let rows = MatrixStack::new(floats, &[]).get(0);
                cpu.multiply(sizes, depth, |_| (left, if self.is_adjoint { rows.transposed() } else { rows }))
            }
            planes => {
                let blocks = super::cpu::Blocks::new(cpu, self.format, planes)?;
                cpu.multiply(sizes, depth, |_| (left, blocks.factor(self.shape[1], !self.is_adjoint)))
            }
        };
        computed([CpuArray::of_floats(y?, &outputs[0].shape)])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let adjoint = Self { is_adjoint: !self.is_adjoint, ..*self };
        call.each(|input| (input == 0).then(|| adjoint.apply(call.grad()?, &call.inputs[1..])).transpose())
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        matches!(value, Saved::Input(1..))
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        if call.is_batched[1..].contains(&true) { call.in_a_loop() } else { apply_all(*self, call.inputs) }
    }
}

impl Tensor {
    /// `self · weightᵀ`, from `[.., columns]` to `[.., rows]`, in this tensor's dtype. The weights are decoded as they
    /// are read, and the products summed in `f32`. Gradients flow to this tensor only.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the last axis is not as long as the weight's rows,
    /// [`DType`](crate::ErrorKind::DType) unless this is `f32`, `f16` or `bf16`, and
    /// [`Device`](crate::ErrorKind::Device) if the weight is on another.
    ///
    /// ```
    /// # use wspore::{DType, Device, Quantized, Tensor};
    /// let device = Device::auto()?;
    /// let halves = Tensor::new([3, 2], [1f32, 0.0, 0.0, 1.0, 1.0, 1.0], &device)?.cast(DType::F16)?;
    /// let x = Tensor::new([2], [3f32, 4.0], &device)?;
    /// assert_eq!(x.matmul_quantized(&Quantized::from_halves(&halves)?)?.to_vec::<f32>()?, [3.0, 4.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn matmul_quantized(&self, weight: &Quantized) -> Result<Tensor> {
        MatmulQuantized { format: weight.format(), shape: weight.shape(), is_adjoint: false }
            .apply(self, weight.planes())
    }
}
