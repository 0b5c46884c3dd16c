//! Products with weights that may be packed.

use wspore::nn::{Cell, LoraAdapter};
use wspore::{DType, INFER, Quantized, Result, Tensor};

/// Weights of shape `[outputs, inputs]`. Whatever they are stored in, results are `f32`.
#[derive(Clone)]
pub enum Matrix {
    Dense(Tensor),
    /// 16-bit floats or quantised blocks, which are decoded inside the product.
    Packed(Quantized),
}

impl Matrix {
    pub fn new(weights: Tensor) -> Result<Self> {
        Ok(match weights.dtype() {
            DType::F16 | DType::BF16 => Self::Packed(Quantized::from_halves(&weights)?),
            _ => Self::Dense(weights),
        })
    }

    /// `x · selfᵀ`.
    pub fn multiply(&self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(weights) => x.matmul(&weights.transpose(0, 1)?),
            Self::Packed(weights) => x.matmul_quantized(weights),
        }
    }

    pub fn rows(&self, ids: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(weights) => weights.gather(ids, 0),
            Self::Packed(weights) => weights.gather(ids, DType::F32),
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Dense(weights) => (weights.len() * size_of::<f32>()) as u64,
            Self::Packed(weights) => weights.bytes(),
        }
    }

    /// The rows of both, if they have one format.
    fn join(&self, other: &Self) -> Result<Option<Self>> {
        Ok(match (self, other) {
            (Self::Dense(a), Self::Dense(b)) => Some(Self::Dense(Tensor::concat(&[a, b], 0)?)),
            (Self::Packed(a), Self::Packed(b)) if a.format() == b.format() => {
                Some(Self::Packed(Quantized::concat(&[a, b])?))
            }
            _ => None,
        })
    }
}

/// One of the layers in a [`Linear`].
pub struct Projection {
    /// As in transformers, such as `model.layers.0.mlp.up_proj`.
    pub name: String,
    /// `[outputs, inputs]`.
    pub shape: [usize; 2],
    /// The width of a head, if the weight's rows are in llama.cpp's order, which interleaves each head's halves.
    pub interleaved_head: Option<usize>,
    /// Its rows are always in transformers' order, so one adapter serves both kinds of file.
    pub adapter: Option<LoraAdapter>,
}

impl Projection {
    /// The result `y` for the input `x`, with the adapter's update added.
    fn adapt(&self, y: Tensor, x: &Tensor) -> Result<Tensor> {
        let Some(adapter) = &self.adapter else { return Ok(y) };
        let mut update = adapter.construct(x)?;
        if let Some(width) = self.interleaved_head {
            update = update.reshape([INFER, 2, width / 2])?.transpose(1, 2)?.reshape(y.shape())?;
        }
        y + update
    }
}

/// One or more linear layers on the same input, whose outputs lie side by side. Those of one format are one product.
pub struct Linear {
    matrices: Vec<Matrix>,
    bias: Option<Tensor>,
    pub projections: Vec<Projection>,
}

impl Linear {
    /// `parts` has a matrix for each projection, and `biases` one for each or none.
    pub fn new(projections: Vec<Projection>, parts: Vec<Matrix>, biases: &[Tensor]) -> Result<Self> {
        let mut matrices: Vec<Matrix> = Vec::new();
        for part in parts {
            if let Some(last) = matrices.last_mut()
                && let Some(joined) = last.join(&part)?
            {
                *last = joined;
            } else {
                matrices.push(part);
            }
        }
        Ok(Self { matrices, bias: (!biases.is_empty()).then(|| Tensor::concat(biases, 0)).transpose()?, projections })
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let y = match &self.matrices[..] {
            [only] => only.multiply(x)?,
            mixed => Tensor::concat(&mixed.iter().map(|part| part.multiply(x)).collect::<Result<Vec<_>>>()?, -1)?,
        };
        let y = self.bias.iter().try_fold(y, |y, bias| y + bias)?;
        match &self.projections[..] {
            [only] => only.adapt(y, x),
            all if all.iter().all(|projection| projection.adapter.is_none()) => Ok(y),
            all => {
                let parts = y.split(all.iter().map(|projection| projection.shape[0]).collect::<Vec<_>>(), -1)?;
                let parts = all.iter().zip(parts).map(|(projection, y)| projection.adapt(y, x));
                Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, -1)
            }
        }
    }
}
