//! Cross-entropy of logits against class labels.

#[cfg(feature = "cpu")]
use super::cpu::Labels;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall};
use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure};
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, Shape, TensorType};
use crate::ops::reduce::{Exponentials, LineKernel, Lines};
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Source, source};

const SHADER: Source = source!("loss/cross_entropy.wgsl");
/// Up to so many classes and samples, one workgroup finds every loss and their total.
const FEW_CLASSES: usize = 32;
const FEW_SAMPLES: usize = 4096;

/// How a loss combines its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, of rank 0.
    #[default]
    Mean,
    /// Their sum, of rank 0.
    Sum,
    /// A loss for each.
    None,
}

/// From logits and labels to the loss and, if that is reduced, the `f32` that its sum was divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CrossEntropy {
    pub reduction: Reduction,
    pub ignore_index: i64,
    pub axis: usize,
    /// Whether the loss is `f32` whatever the logits are, which spares saving a wide copy of them.
    pub is_wide: bool,
}

impl CrossEntropy {
    fn bind_labels(self, kernel: Kernel, logits: &Operand, labels: &Operand) -> Kernel {
        let ignored = self.ignore_index;
        kernel
            .class("I", labels.dtype)
            .input("labels", labels)
            .param("classes", logits.shape()[self.axis])
            .param("ignored", [ignored as u32, (ignored >> 32) as u32, u32::from(ignored < 0), 0])
    }

    /// The same with a loss for each sample, and its classes along `axis`.
    pub fn unreduced(self, axis: usize) -> Self {
        Self { reduction: Reduction::None, axis, ..self }
    }

    pub fn dtype(self, logits: DType) -> DType {
        if self.is_wide { DType::F32 } else { logits }
    }

    /// 1 for each label that counts, and 0 for one that is ignored.
    fn weights(self, labels: &Tensor) -> Result<Tensor> {
        is_counted(labels, self.ignore_index)?.cast(DType::F32)
    }

    /// The sample's label, unless that is ignored.
    fn label(self, labels: &HostArray, sample: usize) -> Option<i128> {
        Some(labels.get(sample).int()).filter(|&label| label != self.ignore_index.into())
    }
}

pub(super) fn is_counted(labels: &Tensor, ignore_index: i64) -> Result<Tensor> {
    labels.cast(DType::I64)?.ne(ignore_index)
}

/// Those of a sample's logits in the limit, with the function that takes a logit there: infinite ones share all the
/// probability.
fn exponentials(logits: impl Iterator<Item = f64> + Clone) -> (Exponentials, impl Fn(f64) -> f64 + Copy) {
    let has_infinity = logits.clone().any(|x| x == f64::INFINITY);
    let limit = move |x: f64| match x {
        f64::INFINITY => 0.0,
        _ if has_infinity => x - f64::INFINITY,
        _ => x,
    };
    (Exponentials::of(logits.map(limit)), limit)
}

/// `x`, computed so that it reports the bad label that `loss` does.
fn with_faults_of(loss: &Tensor, x: &Tensor) -> Result<Tensor> {
    loss.is_nan()?.select(x, x)
}

impl Op for CrossEntropy {
    fn name(&self) -> &str {
        "cross_entropy"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (logits, labels, axis) = (&inputs[0], &inputs[1], self.axis);
        logits.dtype.require(Domain::Floats)?;
        ensure!(labels.dtype.is_integer(), DType, "labels must be integers, not {}", labels.dtype);
        let mut samples = logits.shape.clone();
        samples.remove(axis);
        ensure!(
            labels.shape == samples,
            Shape,
            "logits {:?} with classes along axis {axis} need labels of shape {samples:?}, not {:?}",
            logits.shape,
            labels.shape
        );
        let dtype = self.dtype(logits.dtype);
        Ok(match self.reduction {
            Reduction::None => vec![TensorType::new(dtype, samples)],
            _ => vec![TensorType::new(dtype, []), TensorType::new(DType::F32, [])],
        })
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (logits, labels) = (program.aligned(&inputs[0])?, &inputs[1]);
        let results = outputs.iter().map(|ty| program.allocate(ty)).collect::<Result<Vec<_>>>()?;
        let with_labels = |kernel| self.bind_labels(kernel, &logits, labels);
        let with_logits = |kernel: Kernel| {
            let kernel = kernel.param("axis", self.axis).param("class_stride", logits.layout.strides[self.axis] as u32);
            with_labels(kernel).input("logits", &logits).checks_indices()
        };
        let with_total = |kernel: Kernel| {
            let is_mean = u32::from(self.reduction == Reduction::Mean);
            kernel.param("is_mean", is_mean).output("y", &results[0]).output("divisor", &results[1])
        };
        let each_loss = |program: &mut Program, losses: &Operand| {
            let line_kernel = LineKernel::reduce(SHADER, "logits", "losses");
            line_kernel.launch(program, &logits, &[self.axis], |kernel| with_logits(kernel).output("y", losses))
        };
        if self.reduction == Reduction::None {
            each_loss(program, &results[0])?;
        } else if (1..=FEW_CLASSES).contains(&logits.shape()[self.axis]) && labels.count() <= FEW_SAMPLES {
            let mut shape = logits.layout.shape.clone();
            shape[self.axis] = 1;
            let axes: Shape = (0..shape.len()).collect();
            let first_class = logits.with_layout(Layout { shape, ..logits.layout.clone() });
            let line_kernel = LineKernel::reduce(SHADER, "totals", "small_loss");
            line_kernel.launch(program, &first_class, &axes, |kernel| with_total(with_logits(kernel)))?;
        } else {
            let losses = program.allocate(&TensorType::new(DType::F32, [labels.count()]))?;
            each_loss(program, &losses)?;
            let line_kernel = LineKernel::reduce(SHADER, "totals", "total_loss");
            line_kernel.launch(program, &losses, &[0], |kernel| with_total(with_labels(kernel)))?;
        }
        Ok(results)
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (logits, labels) = (&call.inputs[0], &call.inputs[1]);
        let lines = Lines::new(logits.shape(), &[self.axis]);
        let loss = |sample| {
            let class = call.check_index(self.label(labels, sample)?, self.axis, lines.length())?;
            let chosen = lines.floats(logits, sample).nth(class)?;
            let (all, limit) = exponentials(lines.floats(logits, sample));
            Some(-all.log_probability(limit(chosen)))
        };
        if self.reduction == Reduction::None {
            return Ok(vec![HostArray::from_fn(&call.outputs[0], |sample| loss(sample).unwrap_or(0.0))?]);
        }
        let losses = (0..labels.count()).filter_map(loss);
        let (sum, count) = losses.fold((0.0, 0.0), |(sum, count), loss| (sum + loss, count + 1.0));
        let divisor = if self.reduction == Reduction::Mean { count } else { 1.0 };
        call.outputs.iter().zip([sum / divisor, divisor]).map(|(ty, value)| HostArray::from_fn(ty, |_| value)).collect()
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        let labels = Labels::new(call.inputs, self.axis, self.ignore_index)?;
        labels.map_or(Ok(None), |labels| labels.forward(self.reduction == Reduction::Mean, call))
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        // Even where it is not a divisor, the last result brings the error of a bad label along.
        let inputs = [&call.inputs[0], &call.inputs[1], call.grad()?, &call.outputs[call.outputs.len() - 1]];
        call.each(|_| apply(CrossEntropyBackward(*self), &inputs))
    }

    fn saves(&self, value: Saved, _: &[bool]) -> bool {
        value != Saved::Output(0) || self.reduction == Reduction::None
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let each = self.unreduced(self.axis + 1);
        if self.reduction == Reduction::None {
            return call.shifted(each);
        }
        let (logits, labels) = (call.whole(0)?, call.whole(1)?);
        let total = |x: Tensor| x.reshape([call.size, call.shape(1).iter().product()])?.sum(1);
        let sum = total(apply(each, &[&logits.cast(DType::F32)?, &labels])?)?;
        let divisor = if self.reduction == Reduction::Mean { total(self.weights(&labels)?)? } else { sum.ones_like()? };
        let divisor = with_faults_of(&sum, &divisor)?;
        Ok(vec![(sum / &divisor)?.cast(self.dtype(logits.dtype()))?, divisor])
    }
}

/// From the logits, the labels, the gradient of the loss and its divisor to the gradient of the logits.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CrossEntropyBackward(CrossEntropy);

impl Op for CrossEntropyBackward {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].clone()])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (logits, y) = (&inputs[0], program.allocate(&outputs[0])?);
        LineKernel::reduce_then_map(SHADER, "logits", "loss_backward", &y).launch(
            program,
            logits,
            &[self.0.axis],
            |kernel| {
                let kernel = kernel.param("is_reduced", u32::from(self.0.reduction != Reduction::None));
                self.0.bind_labels(kernel, logits, &inputs[1]).input("grad", &inputs[2]).input("divisor", &inputs[3])
            },
        )?;
        Ok(vec![y])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let [logits, labels, grad, divisor] = [0, 1, 2, 3].map(|input| &call.inputs[input]);
        let lines = Lines::new(logits.shape(), &[self.0.axis]);
        let gradient = lines.spread(&logits.ty, |sample| {
            let label = self.0.label(labels, sample).filter(|label| (0..lines.length() as i128).contains(label));
            let grad = match self.0.reduction {
                Reduction::None => grad.get(sample).float(),
                _ => grad.get(0).float() / divisor.get(0).float(),
            };
            let (all, limit) = exponentials(lines.floats(logits, sample));
            lines.floats(logits, sample).zip(0..).map(move |(logit, class)| {
                label.map_or(0.0, |label| grad * (all.probability(limit(logit)) - f64::from(class == label)))
            })
        });
        Ok(vec![gradient?])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        let labels = Labels::new(call.inputs, self.0.axis, self.0.ignore_index)?;
        labels.map_or(Ok(None), |labels| labels.backward(self.0.reduction != Reduction::None, call))
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let (axis, labels) = (self.0.axis, &call.inputs[1]);
        let last = &call.inputs[3].stop_gradient()?;
        call.through(|inputs| {
            let (logits, grad) = (inputs[0].cast(DType::F32)?, inputs[2].cast(DType::F32)?);
            let weights = with_faults_of(last, &self.0.weights(labels)?)?;
            // The kernel gives the probabilities less the label, which moves with the logits as the softmax does.
            let excess = apply(Self(self.0.unreduced(axis)), &[&logits.stop_gradient()?, labels, &weights, last])?;
            let is_counted = weights.unsqueeze(axis as isize)?.gt(0.0)?;
            // An ignored sample's logits may be anything, and must not reach the softmax.
            let p = is_counted.select(&logits, 0.0)?.softmax(axis as isize)?;
            let grad = if self.0.reduction == Reduction::None {
                grad.unsqueeze(axis as isize)
            } else {
                grad / last.maximum(1.0)
            };
            Ok(vec![((excess + (&p - p.stop_gradient()))? * grad)?.cast(inputs[0].dtype())?])
        })
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        let samples = call.shape(1);
        let aligned = |input| call.aligned(input, samples.len());
        call.with(Self(self.0.unreduced(self.0.axis + 1)), |input| match input {
            2 if self.0.reduction != Reduction::None => {
                (aligned(2)?.cast(DType::F32)? / aligned(3))?.broadcast_to(call.batched(samples))
            }
            3 => aligned(3),
            _ => call.whole(input),
        })
    }
}
