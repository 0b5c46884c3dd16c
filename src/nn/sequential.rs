//! Layers that run one after another.

use std::any::Any;
use std::fmt;

use super::{Cell, LayerPath, Module, Visitor};
use crate::error::Result;
use crate::tensor::Tensor;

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
    layers: Vec<Box<dyn AnyCell>>,
    path: LayerPath,
}

/// A cell that can be downcast to its own type.
trait AnyCell: Cell<Output = Tensor> + Any + Send + Sync {}

impl<C: Cell<Output = Tensor> + Any + Send + Sync> AnyCell for C {}

impl Sequential {
    /// No layers yet, so it gives its input back.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a cell at the end.
    pub fn then(mut self, cell: impl Cell<Output = Tensor> + Send + Sync + 'static) -> Self {
        Visitor::locate_layers(&self.len().to_string(), &cell);
        self.layers.push(Box::new(cell));
        self
    }

    /// Adds a function with no parameters at the end, such as `Tensor::relu`.
    pub fn map(self, function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.then(Lambda(function))
    }

    /// The number of layers, functions included.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether it has no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// The layer at `position`, to run or to reach its parameters, or `None` past the end.
    ///
    /// ```
    /// # use wspore::prelude::*;
    /// # let random = Generator::new(0, &Device::auto()?)?;
    /// let net = nn::Sequential::new().then(nn::Linear::new(3, 8, &random)?).then(nn::Linear::new(8, 2, &random)?);
    /// net.get(0).unwrap().set_trainable(false);
    /// assert!(net.summary().ends_with("50 parameters, 18 trainable"));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn get(&self, position: usize) -> Option<&(dyn Cell<Output = Tensor> + Send + Sync + 'static)> {
        self.layers.get(position).map(|layer| &**layer as _)
    }

    /// The layer at `position` as its own type, or `None` if it is past the end or not a `C`.
    ///
    /// ```
    /// # use wspore::prelude::*;
    /// # let random = Generator::new(0, &Device::auto()?)?;
    /// let net = nn::Sequential::new().then(nn::Linear::new(3, 8, &random)?).map(Tensor::relu);
    /// assert_eq!(net.get_as::<nn::Linear>(0).unwrap().weight.shape(), [8, 3]);
    /// assert!(net.get_as::<nn::Linear>(1).is_none());
    /// # Ok::<(), wspore::Error>(())
    /// ```
    #[doc(alias = "downcast")]
    pub fn get_as<C: Cell + 'static>(&self, position: usize) -> Option<&C> {
        (&**self.layers.get(position)? as &dyn Any).downcast_ref()
    }

    /// The layers, in order.
    ///
    /// ```
    /// # use wspore::prelude::*;
    /// let net = nn::Sequential::new().map(Tensor::neg).map(Tensor::relu).map(Tensor::exp);
    /// let x = tensor!([-2f32, 1.0], &Device::auto()?)?;
    /// let features = net.iter().take(net.len() - 1).try_fold(x, |x, layer| layer.construct(&x))?;
    /// assert_eq!(features.to_vec::<f32>()?, [2.0, 0.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = &(dyn Cell<Output = Tensor> + Send + Sync + 'static)> + ExactSizeIterator {
        self.layers.iter().map(|layer| &**layer as _)
    }

    fn path_of(&self, position: usize) -> String {
        let path = self.path.get();
        if path.is_empty() { position.to_string() } else { format!("{path}.{position}") }
    }
}

crate::module!(Sequential { layers: "", path: "" });

impl Cell for Sequential {
    type Output = Tensor;

    fn construct(&self, input: &Tensor) -> Result<Tensor> {
        self.iter().enumerate().try_fold(input.clone(), |x, (position, layer)| {
            layer.construct(&x).map_err(|error| error.in_layer(&self.path_of(position)))
        })
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sequential({} steps)", self.len())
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
