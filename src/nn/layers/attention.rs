//! Multi-head attention.

use super::cache::positions;
use super::linear::affine;
use super::{KvCache, Linear, LoraAdapter, layer};
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::nn::{Initializer, LayerPath, Module};
use crate::ops::{AttentionOptions, Generator, RotaryOptions};
use crate::tensor::{Parameter, Tensor};

/// Multi-head attention over `[batch, tokens, width]`, with the parameters of PyTorch's `nn.MultiheadAttention`. As a
/// cell it is self-attention.
///
/// ```
/// # use wspore::nn::{Cell, MultiheadAttention};
/// # use wspore::{Device, Generator, Tensor};
/// # let device = Device::auto()?;
/// let attention = MultiheadAttention::new(8, 2, &Generator::new(0, &device)?)?.causal(true).rotary(10_000.0);
/// let cache = attention.cache(1, 16)?;
/// let token = Tensor::full([1, 1, 8], 1f32, &device)?;
/// assert_eq!(attention.decode(&token, &cache)?.shape(), [1, 1, 8]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultiheadAttention {
    /// `[3 * width, width]`: the projections of queries, keys and values.
    pub in_proj_weight: Parameter,
    /// `[3 * width]`.
    pub in_proj_bias: Option<Parameter>,
    /// The projection of the result.
    pub out_proj: Linear,
    in_proj_lora: Option<LoraAdapter>,
    out_proj_lora: Option<LoraAdapter>,
    width: usize,
    heads: usize,
    causal: bool,
    rotary: Option<f32>,
    path: LayerPath,
}

crate::module!(MultiheadAttention {
    in_proj_weight,
    in_proj_bias,
    out_proj,
    // PEFT's names.
    in_proj_lora: "",
    out_proj_lora: "base_layer.out_proj",
    width: _,
    heads: _,
    causal: _,
    rotary: _,
    path: ""
});
layer!(MultiheadAttention, |layer, x| layer.attend(x, x, None));

impl MultiheadAttention {
    /// A layer with no mask and no positions, on the device of `random`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless `heads` divides `width`.
    pub fn new(width: usize, heads: usize, random: &Generator) -> Result<Self> {
        named("MultiheadAttention", || {
            ensure!(
                heads > 0 && width.is_multiple_of(heads),
                Argument,
                "{heads} heads do not divide a width of {width}"
            );
            let zeros = |size| Initializer::Constant(0.0).parameter([size], DType::F32, random).map(Some);
            let out_proj = Linear::from_parameters(Linear::new(width, width, random)?.weight, zeros(width)?);
            let in_proj_weight = Initializer::XavierUniform.parameter([3 * width, width], DType::F32, random)?;
            Ok(Self {
                in_proj_weight,
                in_proj_bias: zeros(3 * width)?,
                out_proj,
                in_proj_lora: None,
                out_proj_lora: None,
                width,
                heads,
                causal: false,
                rotary: None,
                path: LayerPath::default(),
            })
        })
    }

    /// Lets token `i` see only tokens 0 to `i`.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Rotates queries and keys by their positions, with [`rotary`] and this base.
    #[must_use]
    pub fn rotary(self, base: f32) -> Self {
        Self { rotary: Some(base), ..self }
    }

    /// Freezes the layer, and gives the packed projection and the output's a [`LoraAdapter`] each, as PEFT does. See
    /// [`Lora`](super::Lora).
    ///
    /// # Errors
    /// As [`LoraAdapter::new`], and [`Argument`](crate::ErrorKind::Argument) if it has adapters already.
    pub fn lora(self, rank: usize, alpha: f32, random: &Generator) -> Result<Self> {
        named("lora", || {
            ensure!(self.in_proj_lora.is_none(), Argument, "the layer has adapters already; merge them first");
            let adapter = |outputs| LoraAdapter::new(self.width, outputs, rank, alpha, random).map(Some);
            let (in_proj_lora, out_proj_lora) = (adapter(3 * self.width)?, adapter(self.width)?);
            self.set_trainable(false);
            Ok(Self { in_proj_lora, out_proj_lora, ..self })
        })
    }

    /// A layer without adapters, whose weights are new and have the updates of [`lora`](Self::lora) added. It shares
    /// this one's biases.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if a weight was replaced by one of another shape.
    pub fn merge(&self) -> Result<Self> {
        named("merge", || {
            let mut merged = Self { in_proj_lora: None, out_proj_lora: None, ..self.clone() };
            let weights = [&mut merged.in_proj_weight, &mut merged.out_proj.weight];
            for (weight, adapter) in weights.into_iter().zip(self.in_proj_lora.iter().chain(&self.out_proj_lora)) {
                *weight = adapter.merged(&weight.value(), weight.dtype())?;
            }
            Ok(merged)
        })
    }

    /// Lets the tokens of `x` attend to those of `memory`. The mask broadcasts to `[batch, heads, queries, keys]`; a
    /// `bool` one keeps what is `true`, which is the reverse of PyTorch's layer, and a float one is added, and may be learned.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) unless both are `[batch, tokens, width]`.
    pub fn attend(&self, x: &Tensor, memory: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        self.path.named("MultiheadAttention", || {
            let [queries, keys, values] = self.project(x, memory)?;
            let rotate = |x: &Tensor| self.rotate(x, || positions(x.shape()[2], x.device()));
            let options = AttentionOptions::default().causal(self.causal);
            let options = if let Some(mask) = mask { options.mask(mask) } else { options };
            let attended = rotate(&queries)?.attention(&rotate(&keys)?, &values, options)?;
            drop((queries, keys, values));
            self.merge_heads(attended)
        })
    }

    /// An empty cache for [`decode`](Self::decode), with room for `capacity` tokens.
    ///
    /// # Errors
    /// As [`KvCache::new`].
    pub fn cache(&self, batch: usize, capacity: usize) -> Result<KvCache> {
        let weight = &self.in_proj_weight;
        KvCache::new([batch, self.heads, capacity, self.width / self.heads], weight.dtype(), weight.device())
    }

    /// Causal self-attention of the next tokens of a sequence, whose earlier ones are in `cache`.
    ///
    /// # Errors
    /// As [`KvCache::attend`].
    pub fn decode(&self, x: &Tensor, cache: &KvCache) -> Result<Tensor> {
        self.decode_masked(x, cache, None)
    }

    /// As [`decode`](Self::decode), for sequences of unequal lengths. `mask` is `[batch, tokens]`, and `false` at padding.
    ///
    /// # Errors
    /// As [`KvCache::attend_padded`].
    pub fn decode_padded(&self, x: &Tensor, cache: &KvCache, mask: &Tensor) -> Result<Tensor> {
        self.decode_masked(x, cache, Some(mask))
    }

    fn decode_masked(&self, x: &Tensor, cache: &KvCache, mask: Option<&Tensor>) -> Result<Tensor> {
        self.path.named("MultiheadAttention", || {
            let [queries, keys, values] = self.project(x, x)?;
            let positions = || mask.map_or_else(|| cache.positions(x.shape()[1]), |mask| cache.padded_positions(mask));
            let rotate = |x: &Tensor| self.rotate(x, positions);
            let attended = cache.attend_masked([&rotate(&queries)?, &rotate(&keys)?, &values], mask)?;
            drop((queries, keys, values));
            self.merge_heads(attended)
        })
    }

    /// Queries, keys and values, as `[batch, heads, tokens, width / heads]`.
    fn project(&self, x: &Tensor, memory: &Tensor) -> Result<[Tensor; 3]> {
        let (weight, bias, width) =
            (self.in_proj_weight.value(), self.in_proj_bias.as_ref().map(Parameter::value), self.width);
        let parts = |x: &Tensor, first: usize, count: usize| {
            let &[batch, tokens, _] = x.shape() else {
                return Err(error!(Shape, "takes [batch, tokens, {width}], not {:?}", x.shape()));
            };
            let rows = |all: &Tensor| {
                if count == 3 { Ok(all.clone()) } else { all.narrow(first * width..(first + count) * width, 0) }
            };
            let projected = affine(x, &rows(&weight)?, bias.as_ref().map(rows).transpose()?)?;
            let projected = self.in_proj_lora.iter().try_fold(projected, |y, lora| lora.add_to(y, x, first * width))?;
            let heads = |part: Tensor| part.reshape([batch, tokens, self.heads, width / self.heads])?.transpose(1, 2);
            projected.split(vec![width; count], -1)?.into_iter().map(heads).collect::<Result<Vec<_>>>()
        };
        let all =
            if x.id() == memory.id() { parts(x, 0, 3)? } else { [parts(x, 0, 1)?, parts(memory, 1, 2)?].concat() };
        Ok(std::array::from_fn(|part| all[part].clone()))
    }

    fn rotate(&self, x: &Tensor, positions: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        self.rotary.map_or(Ok(x.clone()), |base| rotary(x, &positions()?, base))
    }

    fn merge_heads(&self, attended: Tensor) -> Result<Tensor> {
        let merged = attended.transpose(1, 2)?.flatten(2)?;
        drop(attended);
        let projected = crate::nn::Cell::construct(&self.out_proj, &merged)?;
        self.out_proj_lora.iter().try_fold(projected, |y, lora| lora.add_to(y, &merged, 0))
    }
}

/// [`Tensor::rotary`] with this base.
///
/// # Errors
/// As [`Tensor::rotary`].
pub fn rotary(x: &Tensor, positions: &Tensor, base: f32) -> Result<Tensor> {
    x.rotary(positions, RotaryOptions::default().base(base))
}
