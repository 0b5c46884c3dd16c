//! Modules that compute.

use std::sync::Arc;

use super::Module;
use crate::error::Result;
use crate::tensor::Tensor;

/// A [`Module`] that computes: MindSpore's `nn.Cell`. Cells nest as the fields of other cells.
pub trait Cell<Input = Tensor>: Module {
    /// What it gives.
    type Output;

    /// Runs the cell: PyTorch's `forward`.
    ///
    /// # Errors
    /// Those of its ops.
    #[doc(alias = "forward")]
    fn construct(&self, input: &Input) -> Result<Self::Output>;
}

macro_rules! through {
    ($($pointer:ty),*) => {$(
        impl<Input, C: Cell<Input> + ?Sized> Cell<Input> for $pointer {
            type Output = C::Output;

            fn construct(&self, input: &Input) -> Result<C::Output> {
                C::construct(self, input)
            }
        }
    )*};
}

through!(&C, Box<C>, Arc<C>);
