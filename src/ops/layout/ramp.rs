//! Evenly spaced values.

use crate::device::Device;
use crate::dtype::{DType, Domain, Number, Scalar};
use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{Op, Tensor, apply};
use crate::wgsl::{Snippet, source};

/// Its inputs are constants: the start, the step and, for `linspace`, the last value.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Ramp {
    name: &'static str,
    count: usize,
}

impl Op for Ramp {
    fn name(&self) -> &str {
        self.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape([self.count])])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let last = inputs.get(2).map(|_| Operand::constant(self.count as i128 - 1, DType::U32));
        let operands = [&[Operand::position()], inputs, last.as_slice()].concat();
        let snippet = Snippet { source: Some(source!("layout/ramp.wgsl")), ..Snippet::of(self.name, inputs[0].dtype) };
        Ok(vec![program.map(snippet, &operands, &outputs[0])?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (start, step) = (call.inputs[0].get(0), call.inputs[1].get(0));
        let stop = call.inputs.get(2).map(|stop| stop.get(0).float());
        let value = |index: usize| match (start, stop) {
            (Number::Int(start), _) => Number::Int(start + index as i128 * step.int()),
            (Number::Float(start), None) => Number::Float(start + index as f64 * step.float()),
            (Number::Float(start), Some(stop)) => {
                let fraction = index as f64 / (self.count - 1).max(1) as f64;
                Number::Float(start * (1.0 - fraction) + stop * fraction)
            }
        };
        Ok(vec![HostArray::from_fn(&call.outputs[0], value)?])
    }
}

/// How many steps from `start` stay short of `stop`.
fn steps_between(start: Number, stop: Number, step: Number) -> usize {
    if let (Number::Int(start), Number::Int(stop), Number::Int(step)) = (start, stop, step) {
        return usize::try_from(((stop - start + step - step.signum()) / step).max(0)).unwrap_or(usize::MAX);
    }
    let steps = (stop.float() - start.float()) / step.float();
    // 0.3 / 0.1 is a little over 3 only because both were rounded, and a fourth value would be `stop` itself.
    let rounding = (stop.float().abs() + start.float().abs()) / step.float().abs() * f64::from(f32::EPSILON);
    let slack = if step.float().fract() == 0.0 { 0.0 } else { rounding.min(0.01) };
    (steps - slack).ceil() as usize
}

impl Tensor {
    /// The vector `start, start + step, ...` up to but without `stop`, in the dtype of the arguments.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the step is zero or an argument is not finite,
    /// [`DType`](crate::ErrorKind::DType) for `bool`, `f64` or dtypes that differ, and
    /// [`Limit`](crate::ErrorKind::Limit) for too many elements.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::arange(10, 0, -4, &Device::auto()?)?.to_vec::<i32>()?, [10, 6, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn arange<T: Into<Scalar>>(start: T, stop: T, step: T, device: &Device) -> Result<Tensor> {
        let scalars: [Scalar; 3] = [start.into(), stop.into(), step.into()];
        let (dtypes, numbers) = (scalars.map(Scalar::dtype), scalars.map(|scalar| scalar.number));
        let ([dtype, ..], [start, stop, step]) = (dtypes, numbers);
        named("arange", || {
            ensure!(dtypes == [dtype; 3], DType, "the dtypes of start, stop and step differ: {dtypes:?}");
            dtype.require(Domain::Numbers)?;
            let is_valid = numbers.iter().all(|number| number.float().is_finite()) && step.float() != 0.0;
            ensure!(is_valid, Argument, "cannot count from {start} to {stop} in steps of {step}");
            let ramp = Ramp { name: "arange", count: steps_between(start, stop, step) };
            apply(ramp, &[&Self::constant(start, dtype, device)?, &Self::constant(step, dtype, device)?])
        })
    }

    /// A vector of `count` evenly spaced values, whose first is `start` and, if there are several, whose last is
    /// `stop`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `stop - start` is finite, [`DType`](crate::ErrorKind::DType)
    /// unless `dtype` is `f32`, `f16` or `bf16`, and [`Limit`](crate::ErrorKind::Limit) for too many elements.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let x = Tensor::linspace(0.0, 1.0, 5, DType::F32, &Device::auto()?)?;
    /// assert_eq!(x.to_vec::<f32>()?, [0.0, 0.25, 0.5, 0.75, 1.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn linspace(start: f32, stop: f32, count: usize, dtype: DType, device: &Device) -> Result<Tensor> {
        named("linspace", || {
            dtype.require(Domain::Floats)?;
            ensure!((stop - start).is_finite(), Argument, "the distance from {start} to {stop} is not finite");
            let (start, stop) = (f64::from(start), f64::from(stop));
            let step = (stop - start) / (count.max(2) - 1) as f64;
            let [start, step, stop] = [start, step, stop].map(|value| Self::constant(value, dtype, device));
            apply(Ramp { name: "linspace", count }, &[&start?, &step?, &stop?])
        })
    }
}
