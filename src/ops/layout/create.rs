//! Tensors made from a rule.

#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::device::Device;
use crate::dtype::{DType, Number, Scalar};
use crate::error::{Result, Within, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{Op, Tensor, apply};

/// Repeats its input, a constant.
#[derive(Debug, PartialEq, Eq, Hash)]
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

    #[cfg(feature = "cpu")]
    fn compute(&self, call: CpuCall) -> Computed {
        computed([call.inputs[0].broadcast_to(&self.shape)])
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

    /// A tensor of `shape` whose every element is zero, or `false`.
    ///
    /// # Errors
    /// As [`Tensor::full`].
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// assert_eq!(Tensor::zeros([2], DType::F32, &Device::auto()?)?.to_vec::<f32>()?, [0.0; 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Tensor> {
        Self::filled(&TensorType::new(dtype, shape), 0, device).within("zeros")
    }

    /// A tensor of `shape` whose every element is one, or `true`.
    ///
    /// # Errors
    /// As [`Tensor::full`].
    ///
    /// ```
    /// # use wspore::{DType, Device, Tensor};
    /// assert_eq!(Tensor::ones([2], DType::U8, &Device::auto()?)?.to_vec::<u8>()?, [1; 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Tensor> {
        Self::filled(&TensorType::new(dtype, shape), 1, device).within("ones")
    }

    /// Zeros in this tensor's shape and dtype, on its device.
    ///
    /// # Errors
    /// As [`Tensor::full`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2], 7, &Device::auto()?)?.zeros_like()?.to_vec::<i32>()?, [0; 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn zeros_like(&self) -> Result<Tensor> {
        self.full_like(0).within("zeros_like")
    }

    /// Ones in this tensor's shape and dtype, on its device.
    ///
    /// # Errors
    /// As [`Tensor::full`].
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2], 7, &Device::auto()?)?.ones_like()?.to_vec::<i32>()?, [1; 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn ones_like(&self) -> Result<Tensor> {
        self.full_like(1).within("ones_like")
    }

    /// `value` in this tensor's shape and dtype, on its device.
    ///
    /// # Errors
    /// As [`Tensor::full`], and [`DType`](crate::ErrorKind::DType) if `value` is not a value of an integer tensor's
    /// dtype.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2], 7f32, &Device::auto()?)?.full_like(3)?.to_vec::<f32>()?, [3.0; 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        named("full_like", || Self::filled(self.ty(), value.into().number.beside(self.dtype())?, self.device()))
    }

    /// A tensor of `ty` whose every element is `value`, cast to it.
    pub(crate) fn filled(ty: &TensorType, value: impl Into<Number>, device: &Device) -> Result<Tensor> {
        Self::full(&ty.shape, Scalar { dtype: ty.dtype, number: value.into().cast(ty.dtype) }, device)
    }
}
