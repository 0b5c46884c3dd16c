//! A table of vectors.

use super::layer;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::{Initializer, LayerPath};
use crate::ops::Generator;
use crate::tensor::{Parameter, ParameterDefaults};

/// A table of vectors, from integer indices `[...]` to `[..., width]`. A negative index is out of range.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// `[rows, width]`.
    pub weight: Parameter,
    padding: Option<usize>,
    path: LayerPath,
}

impl Embedding {
    /// A table of standard normal values, on the device of `random`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    pub fn new(rows: usize, width: usize, random: &Generator) -> Result<Self> {
        named("Embedding", || {
            Initializer::Normal(1.0).parameter([rows, width], DType::F32, random).map(Self::from_parameters)
        })
    }

    /// A table on this parameter, such as pretrained vectors.
    pub fn from_parameters(weight: Parameter) -> Self {
        Self { weight, padding: None, path: LayerPath::default() }
    }

    /// As [`new`](Self::new), with a [`padding_index`](Self::padding_index) whose row starts as zeros: PyTorch's
    /// `padding_idx`.
    ///
    /// # Errors
    /// As those two.
    pub fn padded(rows: usize, width: usize, padding_index: usize, random: &Generator) -> Result<Self> {
        let layer = Self::new(rows, width, random)?.padding_index(padding_index)?;
        if !ParameterDefaults::current().is_uninitialized {
            layer.weight.assign(&layer.weight.value().slice_assign(padding_index..=padding_index, 0.0)?)?;
        }
        Ok(layer)
    }

    /// Gives this row no gradient. Its values stay as they are.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the table has no such row.
    pub fn padding_index(self, index: usize) -> Result<Self> {
        named("Embedding", || {
            let has_row = self.weight.shape().first().is_some_and(|&rows| index < rows);
            ensure!(has_row, Argument, "the padding index {index} is not a row of {:?}", self.weight);
            Ok(Self { padding: Some(index), ..self })
        })
    }
}

crate::module!(Embedding { weight, padding: _, path: "" });
layer!(Embedding, |layer, indices| {
    let rows = layer.weight.value().lookup("gather", indices)?;
    let Some(padding) = layer.padding else { return Ok(rows) };
    let mut shape = indices.shape().to_vec();
    shape.resize(rows.rank(), 1);
    indices.cast(DType::I64)?.eq(padding)?.reshape(shape)?.select(rows.stop_gradient()?, &rows)
});
