//! The parts of a module that change without being trained.

use std::ops::Deref;

use super::{Module, Visitor};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::tensor::{Parameter, Switch, Tensor};

/// A [`Parameter`] that is saved with its module but never trained, such as running statistics. PyTorch's buffer.
#[derive(Clone, Debug)]
pub struct State(Parameter);

impl State {
    /// State that holds `value`, whose dtype [`with_dtype`](super::with_dtype) leaves alone.
    ///
    /// # Errors
    /// As [`Parameter::new`].
    pub fn new(value: Tensor) -> Result<Self> {
        Parameter::holding(&value).map(Self)
    }

    /// `f32` zeros, which take no memory until they are first written.
    pub(crate) fn blank(shape: &[usize], device: &Device) -> Self {
        let parameter = Parameter::unloaded(&TensorType::new(DType::F32, shape), device);
        parameter.blank();
        Self(parameter)
    }
}

impl Deref for State {
    type Target = Parameter;

    fn deref(&self) -> &Parameter {
        &self.0
    }
}

impl Module for State {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.leaf(&self.0, true);
    }
}

/// A cell's train or eval mode: the [`Switch`] that [`Module::set_training`] sets. It starts in train mode.
#[derive(Clone, Debug)]
pub struct Training(Switch);

impl Default for Training {
    fn default() -> Self {
        Self(Switch::new(true))
    }
}

impl Deref for Training {
    type Target = Switch;

    fn deref(&self) -> &Switch {
        &self.0
    }
}

impl Module for Training {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.switches.push(self.0.clone());
    }
}
