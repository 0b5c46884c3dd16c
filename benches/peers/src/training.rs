//! The two training steps, on Burn's own layers and optimizers.

use burn::module::Param;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Embedding, LayerNorm, LayerNormConfig, Linear};
use burn::optim::{AdamConfig, AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::activation::{gelu, relu};

use crate::common::suite::{HEADS, LEARNING_RATE, NORM_EPS};
use crate::operands::Operands;
use crate::programs::{Program, causal_attention, output};

/// PyTorch's defaults, which wspore shares and Burn does not.
const EPSILON: f32 = 1e-8;
const WEIGHT_DECAY: f32 = 0.01;

#[derive(Module, Debug)]
struct Mlp {
    hidden: Linear,
    output: Linear,
}

pub fn mlp_step(x: &mut Operands) -> Program {
    let (batch, labels) = (x.floats::<2>(), x.indices());
    let net = Mlp { hidden: linear(x), output: linear(x) };
    let optimizer = AdamConfig::new().with_epsilon(EPSILON).init();
    step(net, optimizer, labels, move |net| net.output.forward(relu(net.hidden.forward(batch.clone()))))
}

#[derive(Module, Debug)]
struct Block {
    attention_norm: LayerNorm,
    project: Linear,
    merge: Linear,
    mlp_norm: LayerNorm,
    expand: Linear,
    contract: Linear,
}

impl Block {
    fn new(x: &mut Operands) -> Self {
        let (attention_norm, project, merge) = (norm(x), linear(x), linear(x));
        Self { attention_norm, project, merge, mlp_norm: norm(x), expand: linear(x), contract: linear(x) }
    }

    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let [batch, tokens, width] = x.dims();
        let parts = self.project.forward(self.attention_norm.forward(x.clone()));
        let parts = parts.reshape([batch, tokens, 3 * HEADS, width / HEADS]).swap_dims(1, 2);
        let attended = causal_attention([0, 1, 2].map(|part| parts.clone().narrow(1, part * HEADS, HEADS)));
        let x = x + self.merge.forward(attended.swap_dims(1, 2).reshape([batch, tokens, width]));
        x.clone() + self.contract.forward(gelu(self.expand.forward(self.mlp_norm.forward(x))))
    }
}

#[derive(Module, Debug)]
struct Transformer {
    words: Embedding,
    positions: Param<Tensor<2>>,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

pub fn transformer_step(x: &mut Operands) -> Program {
    let (tokens, labels) = (x.indices::<2>(), x.indices::<2>().reshape([-1]));
    let net = Transformer {
        words: Embedding { weight: Param::from_tensor(x.floats()) },
        positions: Param::from_tensor(x.floats()),
        blocks: vec![Block::new(x), Block::new(x)],
        norm: norm(x),
        head: linear(x),
    };
    let optimizer = AdamWConfig::new().with_epsilon(EPSILON).with_weight_decay(WEIGHT_DECAY).init();
    step(net, optimizer, labels, move |net| {
        let x = net.words.forward(tokens.clone()) + net.positions.val().unsqueeze();
        let x = net.blocks.iter().fold(x, |x, block| block.forward(x));
        net.head.forward(net.norm.forward(x)).flatten(0, 1)
    })
}

fn step<M: Module + 'static>(
    net: M,
    mut optimizer: ModuleOptimizer,
    labels: Tensor<1, Int>,
    logits: impl Fn(&M) -> Tensor<2> + 'static,
) -> Program {
    let criterion = CrossEntropyLossConfig::new().init(&labels.device());
    // The optimizer takes the module by value, and updates in place only what nothing else holds.
    let mut slot = Some(net);
    Box::new(move || {
        let net = slot.take().expect("each step puts the module back");
        let loss = criterion.forward(logits(&net), labels.clone());
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        slot = Some(optimizer.step(f64::from(LEARNING_RATE), net, gradients));
        vec![output(loss.inner())]
    })
}

/// Burn keeps a weight as a dense `[inputs, outputs]`, so the transpose goes through the host.
fn linear(x: &mut Operands) -> Linear {
    let weight = Tensor::from_data(x.floats::<2>().transpose().into_data(), x.device());
    Linear { weight: Param::from_tensor(weight), bias: Some(Param::from_tensor(x.floats())) }
}

fn norm(x: &mut Operands) -> LayerNorm {
    let gamma = x.floats::<1>();
    let mut norm = LayerNormConfig::new(gamma.dims()[0]).with_epsilon(NORM_EPS.into()).init(x.device());
    (norm.gamma, norm.beta) = (Param::from_tensor(gamma), Some(Param::from_tensor(x.floats())));
    norm
}
