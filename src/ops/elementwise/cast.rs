//! Conversions between dtypes.

use super::broadcast::each_element;
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::dtype::{DType, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::tensor::{BatchCall, Call, Gradient, Op, Saved, Tensor, apply};
use crate::wgsl::{Name, Snippet};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Cast {
    dtype: DType,
}

impl Op for Cast {
    fn name(&self) -> &str {
        "cast"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_dtype(self.dtype)])
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        let (from, ty) = (inputs[0].dtype.wide(), &outputs[0]);
        let to = if self.dtype == DType::Bool { DType::Bool } else { self.dtype.wide() };
        let convert = match from == to {
            true => Snippet::of("copy", from),
            false => Snippet { function: Name::from_slice(&["cast", from.name(), to.name()]), source: None },
        };
        // Storing rounds a narrow float and wraps a narrow integer, but an integer from a float must saturate.
        if !(from.is_float() && to.is_integer() && to != self.dtype) {
            return Ok(vec![program.map(convert, inputs, ty)?]);
        }
        let wide = program.map(convert, inputs, &ty.with_dtype(to))?;
        let [low, high] = [f64::MIN, f64::MAX].map(|end| Operand::constant(Number::Float(end).cast(self.dtype), to));
        Ok(vec![program.map(Snippet::of("clamp", to), &[wide, low, high], ty)?])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        each_element(call, |x| x[0])
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        let is_double = [inputs[0].dtype, self.dtype].contains(&DType::F64);
        if is_double { Ok(None) } else { computed([cpu.cast(&inputs[0], self.dtype)?]) }
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        call.each(|_| call.grad()?.cast(call.inputs[0].dtype()))
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}

impl Tensor {
    /// The elements converted to `dtype`, in the same shape, as Rust's `as` converts them: integers wrap, floats round
    /// to nearest-even, and a float becomes an integer by truncating and saturating, with NaN as zero. Anything but
    /// zero is `true`. `f16` and `bf16` are reached by way of `f32`. Gradients pass between float dtypes.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// let x = Tensor::new([3], [-1f32, 2.9, 300.0], &Device::auto()?)?;
    /// assert_eq!(x.cast(DType::U8)?.to_vec::<u8>()?, [0, 2, 255]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() { Ok(self.clone()) } else { apply(Cast { dtype }, &[self]) }
    }
}
