//! Tables of vectors.

use super::layer;
use crate::dtype::DType;
use crate::error::{Result, ensure, named};
use crate::nn::{Cell, Initializer, LayerPath};
use crate::ops::{BagMode, BagOptions, Generator};
use crate::tensor::{Parameter, ParameterDefaults, Tensor};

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
        named("Embedding", || Ok(Self { padding: Some(checked_padding(index, &self.weight)?), ..self }))
    }
}

fn checked_padding(index: usize, weight: &Parameter) -> Result<usize> {
    let has_row = weight.shape().first().is_some_and(|&rows| index < rows);
    ensure!(has_row, Argument, "the padding index {index} is not a row of {weight:?}");
    Ok(index)
}

crate::module!(Embedding { weight, padding: _, path: "" });
layer!(Embedding, |layer, indices| {
    let rows = layer.weight.value().lookup("gather", indices)?;
    let Some(padding) = layer.padding else { return Ok(rows) };
    let mut shape = indices.shape().to_vec();
    shape.resize(rows.rank(), 1);
    indices.cast(DType::I64)?.eq(padding)?.reshape(shape)?.select(rows.stop_gradient()?, &rows)
});

/// A table of vectors that pools each bag of indices into one, by [`Tensor::embedding_bag`]. As a cell it takes indices
/// `[bags, size]`, or the pair of a vector of indices and the offsets at which bags start. It gives `[bags, width]`.
///
/// ```
/// # use wspore::nn::{Cell, EmbeddingBag};
/// # use wspore::{BagMode, Device, Generator, Tensor};
/// # let device = Device::auto()?;
/// let bags = EmbeddingBag::new(100, 8, &Generator::new(0, &device)?)?.mode(BagMode::Sum);
/// let (words, offsets) = (Tensor::new([4], [7, 21, 7, 3], &device)?, Tensor::new([2], [0, 3], &device)?);
/// assert_eq!(bags.construct(&words.reshape([1, 4])?)?.shape(), [1, 8]);
/// assert_eq!(bags.construct(&(words, offsets))?.shape(), [2, 8]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EmbeddingBag {
    /// `[rows, width]`.
    pub weight: Parameter,
    mode: BagMode,
    padding: Option<usize>,
    path: LayerPath,
}

impl EmbeddingBag {
    /// A table of standard normal values that takes means, on the device of `random`.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if it is too large.
    pub fn new(rows: usize, width: usize, random: &Generator) -> Result<Self> {
        named("EmbeddingBag", || Embedding::new(rows, width, random).map(Self::pooling))
    }

    /// A table on this parameter, such as pretrained vectors.
    pub fn from_parameters(weight: Parameter) -> Self {
        Self::pooling(Embedding::from_parameters(weight))
    }

    /// As [`new`](Self::new), with a [`padding_index`](Self::padding_index) whose row starts as zeros: PyTorch's
    /// `padding_idx`.
    ///
    /// # Errors
    /// As those two.
    pub fn padded(rows: usize, width: usize, padding_index: usize, random: &Generator) -> Result<Self> {
        named("EmbeddingBag", || Embedding::padded(rows, width, padding_index, random).map(Self::pooling))
    }

    fn pooling(Embedding { weight, padding, path }: Embedding) -> Self {
        Self { weight, mode: BagMode::Mean, padding, path }
    }

    /// How the rows of a bag are pooled.
    #[must_use]
    pub fn mode(self, mode: BagMode) -> Self {
        Self { mode, ..self }
    }

    /// Leaves this row out of every bag, and out of the count of a mean. It gets no gradient.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the table has no such row.
    pub fn padding_index(self, index: usize) -> Result<Self> {
        named("EmbeddingBag", || Ok(Self { padding: Some(checked_padding(index, &self.weight)?), ..self }))
    }

    /// Pools the bags of `indices` that start at `offsets`. A sum may have `weights`, one for each index.
    ///
    /// # Errors
    /// As [`Tensor::embedding_bag`].
    pub fn pool(&self, indices: &Tensor, offsets: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
        let options = self.padding.into_iter().fold(self.mode.into(), BagOptions::padding_index);
        let options = weights.into_iter().fold(options, BagOptions::weights);
        self.path.named("EmbeddingBag", || self.weight.value().embedding_bag(indices, offsets, options))
    }
}

crate::module!(EmbeddingBag { weight, mode: _, padding: _, path: "" });
layer!(EmbeddingBag, |layer, indices| {
    let shape = indices.shape();
    ensure!(shape.len() == 2, Shape, "takes indices [bags, size], or a vector of them with offsets, not {shape:?}");
    let offsets = (Tensor::arange(0, shape[0] as i32, 1, indices.device())? * shape[1])?;
    layer.pool(&indices.flatten(0)?, &offsets, None)
});

impl Cell<(Tensor, Tensor)> for EmbeddingBag {
    type Output = Tensor;

    fn construct(&self, (indices, offsets): &(Tensor, Tensor)) -> Result<Tensor> {
        self.pool(indices, offsets, None)
    }
}
