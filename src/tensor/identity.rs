//! The ops that leave every element as it is.

use super::{BatchCall, Call, Gradient, Op, Saved, Storage, Tensor, apply};
#[cfg(feature = "cpu")]
use crate::cpu::{Computed, CpuCall, computed};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Layout, TensorType};
use crate::program::{Operand, Program, is_compact};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// A new name for a tensor, which tapes can tell from its other uses.
    Alias,
    Contiguous,
    /// A copy in a buffer that fits exactly.
    Exact,
    StopGradient,
}

impl Op for Identity {
    fn name(&self) -> &str {
        match self {
            Self::Alias => "alias",
            Self::Contiguous | Self::Exact => "contiguous",
            Self::StopGradient => "stop_gradient",
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs.to_vec())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let x = &inputs[0];
        Ok(vec![match self {
            Self::Contiguous if !program.is_compact(x) => program.copy(x)?,
            Self::Exact => program.exact_copy(x)?,
            _ => x.clone(),
        }])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        Ok(call.inputs.to_vec())
    }

    #[cfg(feature = "cpu")]
    fn compute(&self, CpuCall { cpu, inputs, .. }: CpuCall) -> Computed {
        let (x, is_compacted) = (&inputs[0], matches!(self, Self::Contiguous | Self::Exact));
        computed([if is_compacted && !x.is_compact() { cpu.copy(x)? } else { x.clone() }])
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        Ok(call.grads.to_vec())
    }

    fn saves(&self, _: Saved, _: &[bool]) -> bool {
        false
    }

    fn stops_gradient(&self) -> bool {
        *self == Self::StopGradient
    }

    fn batch(&self, call: &BatchCall) -> Result<Vec<Tensor>> {
        call.as_map()
    }
}

impl Tensor {
    /// The same tensor with its elements in row-major order in memory of its own size. Every op takes views, so this
    /// is for one that is used many times, or that should not keep a larger tensor's memory alive.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if a broadcast view is too large to store.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.permute([1, 0])?.contiguous()?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn contiguous(&self) -> Result<Tensor> {
        apply(Identity::Contiguous, &[self])
    }

    /// The same values, through which no gradient flows.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if the device is gone.
    ///
    /// ```
    /// # use wspore::{Device, Tensor, grad};
    /// let x = Tensor::full([], 3f32, &Device::auto()?)?;
    /// let slope = grad(|x: Tensor| &x * x.stop_gradient()?)(x)?;
    /// assert_eq!(slope.item::<f32>()?, 3.0);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "detach")]
    pub fn stop_gradient(&self) -> Result<Tensor> {
        apply(Identity::StopGradient, &[self])
    }

    /// Whether this is a view of matrices whose columns are adjacent in memory, and whose rows are not.
    pub(crate) fn is_column_major(&self) -> bool {
        let Some(layout) = self.physical().storage().layout() else { return false };
        self.rank() >= 2 && matches!(layout.strides[..], [.., 1, (2..)])
    }

    /// Its layout and the size of its buffer, if [`Tensor::contiguous`] would copy it.
    pub(crate) fn view(&self) -> Option<(&Layout, u64)> {
        let Storage::Buffer(buffer, layout) = self.storage() else { return None };
        (!is_compact(layout, self.dtype(), buffer.bytes)).then_some((layout, buffer.bytes))
    }
}
