//! What a model says of its inputs and outputs.

use std::fmt;

use super::proto::{DimensionProto, ValueInfoProto, dtype_of};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::TensorType;
use crate::tensor::Tensor;

/// The size of an axis of a model's input or output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// This size only.
    Fixed(usize),
    /// Any size. The name, such as `batch`, is empty where the file gives none.
    Dynamic(String),
}

/// An input or output of a [`Model`](super::Model). It prints as `input_ids: i64[batch, tokens]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueInfo {
    name: String,
    dtype: Option<DType>,
    shape: Option<Vec<Dimension>>,
}

impl ValueInfo {
    /// Its name in the graph.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its dtype, unless the file leaves that open.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// Its shape, unless the file leaves even the rank open.
    pub fn shape(&self) -> Option<&[Dimension]> {
        self.shape.as_deref()
    }

    /// The error says what is unsupported about it.
    pub(super) fn new(proto: &ValueInfoProto) -> Result<Self> {
        let ty = proto.ty.as_ref();
        let is_container = ty.is_some_and(|ty| [&ty.sequence_type, &ty.map_type, &ty.optional_type] != [&None; 3]);
        ensure!(!is_container, Format, "a sequence, map or optional");
        let tensor = ty.and_then(|ty| ty.tensor_type.as_ref());
        let dtype = tensor.filter(|tensor| tensor.elem_type != 0).map(|tensor| dtype_of(tensor.elem_type.into()));
        // Some exporters write a dynamic size as -1.
        let dimension = |proto: &DimensionProto| match proto.dim_value.map(usize::try_from) {
            Some(Ok(size)) => Dimension::Fixed(size),
            _ => Dimension::Dynamic(proto.dim_param.clone()),
        };
        let shape = tensor.and_then(|tensor| Some(tensor.shape.as_ref()?.dim.iter().map(dimension).collect()));
        Ok(Self { name: proto.name.clone(), dtype: dtype.transpose()?, shape })
    }

    pub(super) fn smallest_type(&self) -> Option<TensorType> {
        let size = |dimension: &Dimension| if let Dimension::Fixed(size) = dimension { *size } else { 0 };
        Some(TensorType::new(self.dtype?, Vec::from_iter(self.shape.iter().flatten().map(size))))
    }

    /// Axes of one name may differ, since exporters give one name to unrelated axes.
    pub(super) fn check(&self, tensor: &Tensor) -> Result<()> {
        let wrong = || format!("the model takes {self}, and was given {}", tensor.ty());
        if self.dtype.is_some_and(|dtype| dtype != tensor.dtype()) {
            return Err(error!(DType, "{}; cast it first", wrong()));
        }
        let fits =
            |(dimension, &size): (&Dimension, &usize)| !matches!(dimension, &Dimension::Fixed(own) if own != size);
        let all_fit = |shape: &[Dimension]| shape.len() == tensor.rank() && shape.iter().zip(tensor.shape()).all(fits);
        ensure!(self.shape().is_none_or(all_fit), Shape, "{}", wrong());
        Ok(())
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Dynamic(name) if name.is_empty() => write!(f, "?"),
            Self::Dynamic(name) => write!(f, "{}", name.escape_debug()),
        }
    }
}

impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = self.shape().map(|shape| Vec::from_iter(shape.iter().map(Dimension::to_string)).join(", "));
        let dtype = self.dtype.map_or("any", DType::name);
        write!(f, "{}: {dtype}[{}]", self.name.escape_debug(), sizes.as_deref().unwrap_or(".."))
    }
}
