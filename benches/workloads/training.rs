//! The training steps. Their parameters are the workload's operands, so that every library starts from the same.

use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module};
use wspore::optim::{Adam, AdamW, Optimizer, Rule};
use wspore::{AttentionOptions, ConvOptions, Parameter, PoolOptions, Result, Tensor};

use crate::common::suite::{HEADS, LEARNING_RATE, NORM_EPS};
use crate::programs::Program;

pub fn mlp_step(weights: Vec<Tensor>) -> Result<Program> {
    step(weights, Adam::new(LEARNING_RATE), |net, x| {
        let (convolutions, head) = net.split_at(net.len() - 4);
        let features = convolutions.chunks(2).try_fold(x.clone(), |x, layer| convolve(layer, &x))?;
        linear(&head[2..], &linear(head, &features.flatten(1)?)?.relu()?)
    })
}

pub fn transformer_step(weights: Vec<Tensor>) -> Result<Program> {
    step(weights, AdamW::new(LEARNING_RATE), |net, tokens| {
        let (blocks, head) = net[2..].split_at(net.len() - 6);
        let mut x = (net[0].value().gather(tokens, 0)? + net[1].value())?;
        for block in blocks.chunks(12) {
            x = transformer_block(block, x)?;
        }
        linear(&head[2..], &norm(head, &x)?)
    })
}

/// Its twelve parameters are the weight and bias of a norm, two linear layers, a norm and two more linear layers.
pub fn transformer_block(block: &[Parameter], mut x: Tensor) -> Result<Tensor> {
    let attended = attend(&linear(&block[2..], &norm(block, &x)?)?)?;
    x = (&x + linear(&block[4..], &attended)?)?;
    let expanded = linear(&block[8..], &norm(&block[6..], &x)?)?.gelu()?;
    &x + linear(&block[10..], &expanded)?
}

type Logits = fn(&[Parameter], &Tensor) -> Result<Tensor>;

fn step(weights: Vec<Tensor>, rule: impl Rule + 'static, logits: Logits) -> Result<Program> {
    let net = weights.into_iter().map(Parameter::new).collect::<Result<Vec<_>>>()?;
    let optimizer = Optimizer::new(&net, rule)?;
    Ok(Box::new(move |batch| {
        let (loss, gradients) = net.value_and_grad(|net| {
            let (logits, count) = (logits(net, &batch[0])?, batch[1].len());
            let logits = logits.reshape([count, logits.len() / count])?;
            loss::cross_entropy(&logits, &batch[1].reshape([count])?, Reduction::Mean)
        })?;
        optimizer.step(&gradients)?;
        Ok(vec![loss])
    }))
}

fn linear(layer: &[Parameter], x: &Tensor) -> Result<Tensor> {
    Linear::from_parameters(layer[0].clone(), Some(layer[1].clone())).construct(x)
}

fn convolve(layer: &[Parameter], x: &Tensor) -> Result<Tensor> {
    let bias = layer[1].value().reshape([layer[1].shape()[0], 1, 1])?;
    let activated = (x.conv2d(&layer[0].value(), ConvOptions::default().padding(1))? + bias)?.relu()?;
    activated.max_pool2d(2, PoolOptions::default())
}

fn norm(layer: &[Parameter], x: &Tensor) -> Result<Tensor> {
    x.layer_norm(&layer[0].value(), &layer[1].value(), NORM_EPS)
}

/// Causal self-attention, from queries, keys and values that lie side by side.
fn attend(x: &Tensor) -> Result<Tensor> {
    let (batch, tokens, width) = (x.shape()[0], x.shape()[1], x.shape()[2] / 3);
    let parts = x.reshape([batch, tokens, 3 * HEADS, width / HEADS])?.transpose(1, 2)?.chunk(3, 1)?;
    let attended = parts[0].attention(&parts[1], &parts[2], AttentionOptions::default().causal(true))?;
    attended.transpose(1, 2)?.reshape([batch, tokens, width])
}
