//! Tensors made from a rule.

use crate::device::Device;
use crate::dtype::{Number, Scalar};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{Op, Tensor, apply};

/// Repeats its input, a constant.
#[derive(Debug)]
struct Full {
    shape: Shape,
}

impl Op for Full {
    fn name(&self) -> &str {
        "full"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(&self.shape)])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        Ok(vec![inputs[0].broadcast_to(&self.shape)])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let value = call.inputs[0].get(0);
        Ok(vec![HostArray::from_fn(&call.outputs[0], |_| value)?])
    }
}

impl Tensor {
    /// A tensor of `shape` whose every element is `value`, in the dtype of `value`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if the shape is too large.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::full([2], 1.5f32, &Device::auto()?)?;
    /// assert_eq!(x.to_vec::<f32>()?, [1.5, 1.5]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>, device: &Device) -> Result<Tensor> {
        let Scalar { dtype, number } = value.into();
        apply(Full { shape: shape.as_ref().into() }, &[&Tensor::constant(number, dtype, device)?])
    }

    /// A tensor of `ty` whose every element is `value`, cast to it.
    pub(crate) fn filled(ty: &TensorType, value: impl Into<Number>, device: &Device) -> Result<Tensor> {
        Self::full(&ty.shape, Scalar { dtype: ty.dtype, number: value.into().cast(ty.dtype) }, device)
    }
}
