//! A workload's operands as Burn tensors, whose rank is a part of their type.

use burn::prelude::*;

use crate::common::data::Elements;
use crate::common::suite::Workload;

/// Hands out the operands in order.
pub struct Operands<'a> {
    workload: &'a Workload,
    device: Device,
    taken: usize,
}

impl<'a> Operands<'a> {
    pub fn new(workload: &'a Workload, device: Device) -> Self {
        Self { workload, device, taken: 0 }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn floats<const D: usize>(&mut self) -> Tensor<D> {
        Tensor::from_data(self.data(), &self.device)
    }

    pub fn indices<const D: usize>(&mut self) -> Tensor<D, Int> {
        Tensor::from_data(self.data(), &self.device)
    }

    fn data(&mut self) -> TensorData {
        let input = &self.workload.inputs[self.taken];
        let elements = input.elements(self.taken);
        self.taken += 1;
        match elements {
            Elements::Floats(x) => TensorData::new(x, input.shape.clone()),
            Elements::Indices(x) => TensorData::new(x, input.shape.clone()),
        }
    }
}
