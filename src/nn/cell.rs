//! Modules that compute.

use std::fmt;
use std::sync::Arc;

use super::{Module, Visitor};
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

/// Cells and functions that run one after another. Each is named by its position, as in PyTorch.
///
/// ```
/// # use wspore::nn::{Cell, Linear, Module, Sequential};
/// # use wspore::{Device, Generator, Tensor};
/// # let device = Device::auto()?;
/// let random = Generator::new(0, &device)?;
/// let net = Sequential::new().then(Linear::new(3, 8, &random)?).map(Tensor::relu).then(Linear::new(8, 2, &random)?);
/// assert_eq!(net.construct(&Tensor::full([5, 3], 1f32, &device)?)?.shape(), [5, 2]);
/// assert_eq!(net.named_parameters()[2].0, "2.weight");
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Sequential {
    cells: Vec<Box<dyn Cell<Output = Tensor> + Send + Sync>>,
}

impl Sequential {
    /// No layers yet, so it gives its input back.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a cell at the end.
    pub fn then(mut self, cell: impl Cell<Output = Tensor> + Send + Sync + 'static) -> Self {
        self.cells.push(Box::new(cell));
        self
    }

    /// Adds a function with no parameters at the end, such as `Tensor::relu`.
    pub fn map(self, function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.then(Lambda(function))
    }
}

crate::module!(Sequential { cells: "" });

impl Cell for Sequential {
    type Output = Tensor;

    fn construct(&self, input: &Tensor) -> Result<Tensor> {
        self.cells.iter().try_fold(input.clone(), |x, cell| cell.construct(&x))
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sequential({} steps)", self.cells.len())
    }
}

struct Lambda<F>(F);

impl<F> Module for Lambda<F> {
    fn visit(&self, _: &mut Visitor) {}
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Cell for Lambda<F> {
    type Output = Tensor;

    fn construct(&self, input: &Tensor) -> Result<Tensor> {
        self.0(input)
    }
}
