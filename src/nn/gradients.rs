//! The gradients of a module's parameters.

use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::tensor::{Gradient, Parameter, Tensor};
use crate::transform::{Nested, nest_in_order};
use crate::tree::{Leaves, Tree};

/// A gradient for each of some parameters, from [`Module::value_and_grad`](super::Module::value_and_grad).
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pairs: Vec<(Parameter, Tensor)>,
    /// One for each pair.
    usage: Vec<Usage>,
}

/// Whether the loss depends on a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    Used,
    Unused,
    /// The gradient was accumulated, averaged or collected, so only its elements can tell.
    Unknown,
}

impl Gradients {
    /// What a backward pass gave, with zeros for each parameter that it did not reach.
    pub(super) fn traced(parameters: Vec<Parameter>, gradients: Vec<Gradient>) -> Result<Self> {
        let usage = gradients.iter().map(|found| if found.is_some() { Usage::Used } else { Usage::Unused }).collect();
        let pair = |(parameter, gradient): (Parameter, Gradient)| {
            let gradient = gradient.map_or_else(|| Tensor::filled(parameter.ty(), 0, parameter.device()), Ok)?;
            Ok((parameter, gradient))
        };
        Ok(Self { pairs: parameters.into_iter().zip(gradients).map(pair).collect::<Result<_>>()?, usage })
    }

    pub(crate) fn usage(&self) -> &[Usage] {
        &self.usage
    }

    /// The gradient of `parameter`, unless it is frozen or of another module.
    pub fn get(&self, parameter: &Parameter) -> Option<&Tensor> {
        self.iter().find(|(other, _)| *other == parameter).map(|(_, gradient)| gradient)
    }

    /// Each parameter with its gradient, in the module's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Parameter, &Tensor)> {
        self.pairs.iter().map(|(parameter, gradient)| (parameter, gradient))
    }

    /// Applies `f` to each gradient.
    ///
    /// # Errors
    /// Those of `f`.
    pub fn map(&self, mut f: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let pairs = self.iter().map(|(parameter, gradient)| Ok((parameter.clone(), f(gradient)?)));
        Ok(Self { pairs: pairs.collect::<Result<_>>()?, usage: self.usage.clone() })
    }

    /// The Euclidean norm of all the gradients together, as an `f32` of rank 0.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none.
    pub fn norm(&self) -> Result<Tensor> {
        named("norm", || {
            ensure!(!self.pairs.is_empty(), Argument, "there are no gradients; is every parameter frozen?");
            let squares = self.iter().map(|(_, gradient)| gradient.cast(DType::F32)?.square()?.sum(..));
            Tensor::add_n(&squares.collect::<Result<Vec<_>>>()?)?.sqrt()
        })
    }

    /// Scales the gradients down, if need be, so that their [`norm`](Self::norm) is at most `limit`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are none, or `limit` is not positive.
    pub fn clip_norm(&self, limit: f32) -> Result<Self> {
        named("clip_norm", || {
            ensure!(limit > 0.0, Argument, "the limit must be positive, and is {limit}");
            let scale = (limit / (self.norm()? + 1e-6)?)?.minimum(1.0)?;
            self.map(|gradient| (gradient.cast(DType::F32)? * &scale)?.cast(gradient.dtype()))
        })
    }
}

impl FromIterator<(Parameter, Tensor)> for Gradients {
    fn from_iter<I: IntoIterator<Item = (Parameter, Tensor)>>(pairs: I) -> Self {
        let pairs = Vec::from_iter(pairs);
        Self { usage: vec![Usage::Unknown; pairs.len()], pairs }
    }
}

impl Tree for Gradients {
    fn put(&self, leaves: &mut Leaves) {
        self.pairs.put(leaves);
        leaves.put_hint(&self.usage);
    }

    fn take(leaves: &mut Leaves) -> Result<Self> {
        Ok(Self { pairs: Tree::take(leaves)?, usage: leaves.take_static()? })
    }
}

/// One item for each parameter, in the order of [`Gradients::iter`].
impl Nested for Gradients {
    type Of<T: Tree> = Vec<T>;

    fn nest<T: Tree>(&self, item: &mut impl FnMut(&Tensor) -> Result<T>) -> Result<Vec<T>> {
        nest_in_order(self, item)
    }
}
