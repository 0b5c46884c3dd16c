//! Whole models, whose layers are those of `examples/pretrained`.

#[path = "../../examples/pretrained/src/bert/encoder.rs"]
mod bert;
#[path = "../../examples/pretrained/src/resnet/network.rs"]
mod resnet;

use std::path::Path;

use wspore::io::{LoadOptions, load_weights};
use wspore::nn::Cell;
use wspore::{Device, Generator, Result, Tensor};

use crate::common::suite::{BERT_VOCABULARY, Op};
use crate::programs::Program;

const MINILM: bert::Sizes = bert::Sizes {
    vocabulary: BERT_VOCABULARY,
    token_types: 2,
    positions: 512,
    width: 384,
    inner: 1536,
    heads: 12,
    layers: 6,
    eps: 1e-12,
};

pub fn minilm(device: &Device, weights: Option<&Path>) -> Result<Program> {
    inference(Op::MiniLm, bert::Encoder::new(MINILM, &Generator::new(0, device)?)?, weights)
}

pub fn resnet18(device: &Device, weights: Option<&Path>) -> Result<Program> {
    inference(Op::ResNet18, resnet::Network::new([2; 4], false, 1000, &Generator::new(0, device)?)?, weights)
}

/// With no folder of weights the model keeps its first ones, which one seed makes alike on every device.
fn inference(op: Op, model: impl Cell<Output = Tensor> + 'static, weights: Option<&Path>) -> Result<Program> {
    if let Some(folder) = weights {
        // MiniLM's file also holds a pooler.
        load_weights(
            folder.join(format!("{op:?}.safetensors")),
            &model,
            LoadOptions::default().allow_unexpected(true),
        )?;
    }
    model.set_training(false);
    Ok(Box::new(move |x| Ok(vec![model.construct(&x[0])?])))
}
