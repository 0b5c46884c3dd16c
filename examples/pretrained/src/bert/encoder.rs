//! BERT's layers. The crate's benchmark includes this file, so it uses nothing but wspore and `heads.rs`.

use wspore::nn::{Cell, Embedding, LayerNorm, Linear};
use wspore::{AttentionOptions, Generator, Result, Tensor};

use crate::heads::{merge_heads, split_heads};

pub struct Sizes {
    pub vocabulary: usize,
    pub token_types: usize,
    pub positions: usize,
    pub width: usize,
    /// The width inside each feed-forward half.
    pub inner: usize,
    pub heads: usize,
    pub layers: usize,
    pub eps: f32,
}

struct Embeddings {
    word_embeddings: Embedding,
    position_embeddings: Embedding,
    token_type_embeddings: Embedding,
    norm: LayerNorm,
}

wspore::module!(Embeddings { word_embeddings, position_embeddings, token_type_embeddings, norm: "LayerNorm" });

impl Cell for Embeddings {
    type Output = Tensor;

    fn construct(&self, ids: &Tensor) -> Result<Tensor> {
        let first = |table: &Embedding, rows| table.weight.value().narrow(..rows, 0);
        let places = (first(&self.position_embeddings, ids.shape()[1])? + first(&self.token_type_embeddings, 1))?;
        self.norm.construct(&(self.word_embeddings.construct(ids)? + places)?)
    }
}

/// The end of each half of a layer: a projection, added to the half's input and normalised.
struct Output {
    dense: Linear,
    norm: LayerNorm,
}

wspore::module!(Output { dense, norm: "LayerNorm" });

impl Output {
    fn add(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.norm.construct(&(self.dense.construct(x)? + residual)?)
    }
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Output,
    up: Linear,
    output: Output,
    heads: usize,
}

wspore::module!(Layer {
    query: "attention.self.query",
    key: "attention.self.key",
    value: "attention.self.value",
    attended: "attention.output",
    up: "intermediate.dense",
    output,
    heads: _,
});

impl Cell for Layer {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        let heads = |projection: &Linear| split_heads(&projection.construct(x)?, self.heads);
        let (queries, keys, values) = (heads(&self.query)?, heads(&self.key)?, heads(&self.value)?);
        let x =
            self.attended.add(&merge_heads(&queries.attention(&keys, &values, AttentionOptions::default())?)?, x)?;
        self.output.add(&self.up.construct(&x)?.gelu()?, &x)
    }
}

/// From `[batch, tokens]` ids, with no padding, to `[batch, tokens, width]` states.
pub struct Encoder {
    embeddings: Embeddings,
    layers: Vec<Layer>,
}

wspore::module!(Encoder { embeddings, layers: "encoder.layer" });

impl Encoder {
    pub fn new(sizes: Sizes, random: &Generator) -> Result<Self> {
        let Sizes { width, inner, heads, .. } = sizes;
        let norm = || LayerNorm::new([width], random.device()).map(|norm| norm.eps(sizes.eps));
        let output = |inputs| Result::<_>::Ok(Output { dense: Linear::new(inputs, width, random)?, norm: norm()? });
        let layer = |_| {
            Ok(Layer {
                query: Linear::new(width, width, random)?,
                key: Linear::new(width, width, random)?,
                value: Linear::new(width, width, random)?,
                attended: output(width)?,
                up: Linear::new(width, inner, random)?,
                output: output(inner)?,
                heads,
            })
        };
        let embeddings = Embeddings {
            word_embeddings: Embedding::new(sizes.vocabulary, width, random)?,
            position_embeddings: Embedding::new(sizes.positions, width, random)?,
            token_type_embeddings: Embedding::new(sizes.token_types, width, random)?,
            norm: norm()?,
        };
        let layers = (0..sizes.layers).map(layer).collect::<Result<_>>()?;
        Ok(Self { embeddings, layers })
    }
}

impl Cell for Encoder {
    type Output = Tensor;

    fn construct(&self, ids: &Tensor) -> Result<Tensor> {
        self.layers.iter().try_fold(self.embeddings.construct(ids)?, |x, layer| layer.construct(&x))
    }
}
