//! What flows along the edges of a graph.

use std::sync::{Arc, OnceLock};

use crate::device::Device;
use crate::dtype::Number;
use crate::error::{Result, ensure, error};
use crate::host::HostArray;
use crate::layout::TensorType;
use crate::tensor::{Tensor, journal};

/// The most elements of a [`Known`]. Shapes, pads and axes have far fewer.
pub(super) const MOST_KNOWN: usize = 64;

/// The most elements of an input that an operator takes as its setting, such as the sizes of a split.
const MOST_READ: usize = 1 << 20;

#[derive(Clone)]
pub(super) enum OnnxValue {
    Tensor(Tensor),
    Known(Arc<Known>),
    Sequence(Arc<Vec<Tensor>>),
    /// An optional that holds nothing.
    Nothing,
}

/// A small array that depends only on constants and shapes. It stays on the host, where no transform sees it, so
/// reading it neither waits for the device nor keeps a compiled function from replaying.
pub(super) struct Known {
    array: HostArray,
    /// The array as a tensor of the host, and of the model's device.
    copies: [OnceLock<Tensor>; 2],
}

impl Known {
    fn on(&self, device: &Device, is_folding: bool) -> Result<Tensor> {
        let Self { array, copies } = self;
        if array.count() == 1 {
            // A constant is a parameter of the shader that reads it, and takes no buffer.
            return Tensor::filled(&TensorType::new(array.dtype(), array.shape()), array.get(0), device);
        }
        let copy = &copies[usize::from(is_folding)];
        if let Some(tensor) = copy.get() {
            return Ok(tensor.clone());
        }
        let tensor = Tensor::from_bytes(array.shape(), array.dtype(), array.bytes(), device)?;
        Ok(copy.get_or_init(|| tensor).clone())
    }
}

impl OnnxValue {
    /// Known if it is small, and otherwise on `device`.
    pub fn constant(array: HostArray, device: &Device) -> Result<Self> {
        if array.count() > MOST_KNOWN {
            return Tensor::from_bytes(array.shape(), array.dtype(), array.bytes(), device).map(Self::Tensor);
        }
        Ok(Self::Known(Arc::new(Known { array, copies: Default::default() })))
    }

    pub fn from_numbers<N: Into<Number> + Copy>(ty: TensorType, numbers: &[N], device: &Device) -> Result<Self> {
        Self::constant(HostArray::from_fn(&ty, |at| numbers[at])?, device)
    }

    /// The result of folding, which is a tensor of the host.
    pub fn folded(tensor: &Tensor, device: &Device) -> Result<Self> {
        let bytes = journal::unseen(|| tensor.to_bytes())?;
        Self::constant(HostArray::new(tensor.ty().clone(), bytes), device)
    }

    pub fn known(&self) -> Option<&HostArray> {
        match self {
            Self::Known(known) => Some(&known.array),
            _ => None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.known().is_some()
    }

    /// Its one element, if that is known without reading the device.
    pub fn known_number(&self) -> Option<Number> {
        self.known().filter(|array| array.count() == 1).map(|array| array.get(0))
    }

    pub fn ty(&self) -> Result<TensorType> {
        match self {
            Self::Known(known) => Ok(TensorType::new(known.array.dtype(), known.array.shape())),
            other => Ok(other.computed()?.ty().clone()),
        }
    }

    pub fn tensor(&self, device: &Device, is_folding: bool) -> Result<Tensor> {
        match self {
            Self::Known(known) => known.on(device, is_folding),
            other => other.computed().cloned(),
        }
    }

    /// Its elements. Unless they are known, this waits for the device.
    pub fn numbers(&self) -> Result<Vec<Number>> {
        let array = match self {
            Self::Known(known) => known.array.clone(),
            other => {
                let tensor = other.computed()?;
                ensure!(tensor.len() <= MOST_READ, Limit, "{} is too large to be a setting", tensor.ty());
                HostArray::new(tensor.ty().clone(), tensor.to_bytes()?)
            }
        };
        Ok((0..array.count()).map(|at| array.get(at)).collect())
    }

    pub fn sequence(&self) -> Result<&[Tensor]> {
        match self {
            Self::Sequence(tensors) => Ok(tensors),
            _ => Err(error!(Argument, "an input must be a sequence")),
        }
    }

    fn computed(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            _ => Err(error!(Argument, "a sequence or an empty optional stands where a tensor must")),
        }
    }
}

impl From<Vec<Tensor>> for OnnxValue {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self::Sequence(Arc::new(tensors))
    }
}
