//! Reading a model's tensors one at a time, from safetensors or GGUF.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use wspore::io::{GgufFile, TensorFile};
use wspore::{DType, Device, Tensor};

use super::linear::{Linear, Matrix, Projection};
use super::rope::GGUF_DIVISORS;

/// The parts of transformers' names, and what GGUF has in their place.
const GGUF_NAMES: [(&str, &str); 15] = [
    ("model.embed_tokens", "token_embd"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
];

const EMBEDDING: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

pub enum File<'a> {
    Safetensors(TensorFile),
    Gguf(&'a GgufFile),
}

/// Gives tensors by transformers' names, and checks their shapes.
pub struct Weights<'a> {
    file: File<'a>,
    unread: BTreeSet<String>,
    /// What matrices are converted to.
    dtype: Option<DType>,
    pub device: &'a Device,
    /// The size on the device of all that was read.
    bytes: u64,
}

impl<'a> Weights<'a> {
    pub fn new(file: File<'a>, dtype: Option<DType>, device: &'a Device) -> Self {
        let names = match &file {
            File::Safetensors(file) => file.names(),
            File::Gguf(file) => file.names(),
        };
        // The configuration covers the rotary frequencies.
        let is_weight = |name: &String| name != GGUF_DIVISORS && !name.ends_with(".rotary_emb.inv_freq");
        Self { file, unread: names.into_iter().filter(is_weight).collect(), dtype, device, bytes: 0 }
    }

    /// The embedding and the head.
    pub fn ends(&mut self, shape: [usize; 2], is_tied: bool) -> Result<(Matrix, Matrix)> {
        // A tied pair may be saved under either name or both. As in transformers, two that differ stay apart.
        let has = |name| self.unread.contains(name);
        let (name, is_tied) = match (&mut self.file, has(EMBEDDING), has(HEAD)) {
            (File::Safetensors(_), false, true) if is_tied => (HEAD, true),
            (File::Safetensors(file), true, true) if is_tied => {
                let mut bytes = |name| file.read(name, &Device::host())?.to_bytes();
                (EMBEDDING, bytes(EMBEDDING)? == bytes(HEAD)? && self.unread.remove(HEAD))
            }
            _ => (EMBEDDING, is_tied),
        };
        let embedding = self.matrix(name, shape)?;
        let head = if is_tied { embedding.clone() } else { self.matrix(HEAD, shape)? };
        Ok((embedding, head))
    }

    /// The linear layers of these names and output widths under `prefix`, as one.
    pub fn linear(&mut self, prefix: &str, parts: &[(&str, usize)], inputs: usize, has_bias: bool) -> Result<Linear> {
        let (mut projections, mut matrices, mut biases) = (Vec::new(), Vec::new(), Vec::new());
        for &(name, outputs) in parts {
            let (name, shape) = (format!("{prefix}.{name}"), [outputs, inputs]);
            matrices.push(self.matrix(&format!("{name}.weight"), shape)?);
            if has_bias {
                biases.push(self.vector(&format!("{name}.bias"), outputs)?);
            }
            projections.push(Projection { name, shape, interleaved_head: None, adapter: None });
        }
        Ok(Linear::new(projections, matrices, &biases)?)
    }

    /// A norm's weight or a bias, as `f32`.
    pub fn vector(&mut self, name: &str, length: usize) -> Result<Tensor> {
        let name = self.claim(name)?;
        let vector = self.read(&name, &[length])?.cast(DType::F32)?;
        self.bytes += (length * size_of::<f32>()) as u64;
        Ok(vector)
    }

    /// The size of the weights. A tensor that is left over belongs to a feature that the model would lack.
    pub fn finish(self) -> Result<u64> {
        match self.unread.first() {
            Some(name) => bail!("the weights have a tensor {name}, which a model of this configuration does not use"),
            None => Ok(self.bytes),
        }
    }

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        let name = self.claim(name)?;
        let matrix = match self.file {
            File::Gguf(file) if file.quantization(&name)?.is_some() => {
                check_shape(&name, file.shape(&name)?, &shape)?;
                let packed = file.quantized(&name, self.device)?;
                match self.dtype {
                    Some(dtype) => Matrix::new(packed.dequantize(dtype)?)?,
                    None => Matrix::Packed(packed),
                }
            }
            _ => {
                let stored = self.read(&name, &shape)?;
                Matrix::new(stored.cast(self.dtype.unwrap_or(stored.dtype()))?)?
            }
        };
        self.bytes += matrix.bytes();
        Ok(matrix)
    }

    /// The file's name for a tensor, which now counts as read.
    fn claim(&mut self, name: &str) -> Result<String> {
        let name = match self.file {
            File::Safetensors(_) => name.into(),
            File::Gguf(_) => GGUF_NAMES.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to)),
        };
        ensure!(self.unread.remove(&name), "the weights have no tensor {name}");
        Ok(name)
    }

    fn read(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = match &mut self.file {
            File::Safetensors(file) => file.read(name, self.device)?,
            File::Gguf(file) => file.read(name, self.device)?,
        };
        let dtype = tensor.dtype();
        ensure!(matches!(dtype, DType::F32 | DType::F16 | DType::BF16), "{name} holds {dtype}, and not floats");
        check_shape(name, tensor.shape(), shape)?;
        Ok(tensor)
    }
}

fn check_shape(name: &str, found: &[usize], wanted: &[usize]) -> Result<()> {
    ensure!(found == wanted, "{name} has the shape {found:?}, where the configuration calls for {wanted:?}");
    Ok(())
}
