//! Gradients of a few rows.

use crate::dtype::{DType, Domain};
use crate::error::{Result, ensure, named};
use crate::ops::DistinctRows;
use crate::tensor::{Parameter, Tensor};

/// The gradient of a table that is zero but for some rows, for [`Optimizer::sparse_step`](super::Optimizer::sparse_step):
/// MindSpore's `RowTensor`.
#[derive(Clone, Debug)]
pub struct RowGradient {
    pub(super) parameter: Parameter,
    indices: Tensor,
    rows: Tensor,
}

impl RowGradient {
    /// `rows` is the gradient of `parameter.value().gather(indices, 0)`, and has that shape.
    ///
    /// # Errors
    /// [`DType`](crate::ErrorKind::DType) unless the indices are integers and the rows floats, and
    /// [`Shape`](crate::ErrorKind::Shape) if the rows have another shape.
    pub fn new(parameter: &Parameter, indices: &Tensor, rows: &Tensor) -> Result<Self> {
        named("RowGradient", || {
            ensure!(indices.dtype().is_integer(), DType, "indices must be integers, not {}", indices.ty());
            rows.dtype().require(Domain::Floats)?;
            let picked = parameter.shape().split_first().map(|(_, row)| [indices.shape(), row].concat());
            ensure!(
                picked.as_deref() == Some(rows.shape()),
                Shape,
                "{} are not the rows that indices {:?} pick from {parameter:?}",
                rows.ty(),
                indices.shape()
            );
            Ok(Self { parameter: parameter.clone(), indices: indices.clone(), rows: rows.clone() })
        })
    }

    /// The rows that it names, and the `f32` gradient of each.
    pub(super) fn coalesced(&self) -> Result<(DistinctRows, Tensor)> {
        let distinct = DistinctRows::new("sparse_step", &self.indices, self.parameter.shape())?;
        let sums = distinct.sum(&self.rows.cast(DType::F32)?)?;
        Ok((distinct, sums))
    }
}
