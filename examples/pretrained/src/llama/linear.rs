//! Products with weights that may be packed.

use wspore::{DType, Quantized, Result, Tensor};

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

/// One or more linear layers on the same input, whose outputs lie side by side. Those of one format are one product.
pub struct Linear {
    matrices: Vec<Matrix>,
    bias: Option<Tensor>,
}

impl Linear {
    /// `biases` has one for each part, or none.
    pub fn new(parts: Vec<Matrix>, biases: &[Tensor]) -> Result<Self> {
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
        Ok(Self { matrices, bias: (!biases.is_empty()).then(|| Tensor::concat(biases, 0)).transpose()? })
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let y = match &self.matrices[..] {
            [only] => only.multiply(x)?,
            mixed => Tensor::concat(&mixed.iter().map(|part| part.multiply(x)).collect::<Result<Vec<_>>>()?, -1)?,
        };
        self.bias.iter().try_fold(y, |y, bias| y + bias)
    }
}
