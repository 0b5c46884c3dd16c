//! Programs that nest transforms, against PyTorch.

use wspore::nn::{Conv2d, Gradients, GroupNorm, LayerNorm, Linear, MultiheadAttention, Sequential};
use wspore::prelude::*;
use wspore::{AttentionOptions, ConvOptions, PoolOptions};

use crate::{assert_matches, expected, load_expected, random};

/// Compares what `run` gives with PyTorch's results, eagerly and on a replay of a recording with other weights.
fn check(name: &str, module: &impl Module, run: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>) -> Result<()> {
    let device = module.parameters()[0].device().clone();
    let list = |kind: &str| Vec::from_iter((0..).map_while(|at| expected(&format!("{name}.{kind}.{at}"), &device)));
    let compiled = jit(&run).strict(true);
    compiled.call(list("input"))?;
    load_expected(&format!("{name}.before."), module);
    for outputs in [run(list("input"))?, compiled.call(list("input"))?] {
        assert_eq!(outputs.len(), list("output").len());
        outputs.iter().enumerate().for_each(|(at, output)| assert_matches(output, &format!("{name}.output.{at}")));
    }
    assert_eq!((device.counters().replays, device.counters().vmap_loops), (1, 0));
    Ok(())
}

fn listed((loss, gradients): (Tensor, Gradients)) -> Vec<Tensor> {
    [loss].into_iter().chain(gradients.iter().map(|(_, gradient)| gradient.clone())).collect()
}

#[test]
fn a_gradient_penalty_on_a_convolutional_critic() -> Result<()> {
    let random = random();
    let critic = Sequential::new()
        .then(Conv2d::new(2, 4, 3, ConvOptions::default().padding(1), &random)?)
        .then(GroupNorm::new(2, 4, random.device())?)
        .map(Tensor::silu)
        .map(|x| x.max_pool2d(2, PoolOptions::default()))
        .then(Conv2d::new(4, 2, 2, ConvOptions::default(), &random)?)
        .map(Tensor::tanh)
        .map(|x| x.avg_pool2d(2, PoolOptions::default()));
    check("penalty", &critic, |x| {
        let slopes = || grad(|x| critic.construct(&x))(x[0].clone());
        critic.value_and_grad(|_| (slopes()?.norm([1, 2, 3])? - 1.0)?.square()?.mean(..)).map(listed)
    })
}

#[test]
fn a_step_of_maml() -> Result<()> {
    let random = random();
    let net = Sequential::new().then(Linear::new(4, 6, &random)?).map(Tensor::tanh).then(Linear::new(6, 3, &random)?);
    let loss = |w: &[Tensor], task: &[Tensor]| {
        let hidden = (task[0].matmul(&w[0].transpose(0, 1)?)? + &w[1])?.tanh()?;
        loss::cross_entropy(&(hidden.matmul(&w[2].transpose(0, 1)?)? + &w[3])?, &task[1], Reduction::Mean)
    };
    let adapted = |task: Vec<Tensor>| {
        let weights = Vec::from_iter(net.parameters().iter().map(Parameter::value));
        let slopes = grad(|w: Vec<Tensor>| loss(&w, &task[..2]))(weights.clone())?;
        loss(&weights.iter().zip(slopes).map(|(w, slope)| w - slope * 0.4).collect::<Result<Vec<_>>>()?, &task[2..])
    };
    check("maml", &net, |tasks| net.value_and_grad(|_| vmap(adapted)(tasks)?.mean(..)).map(listed))
}

struct Block {
    self_attn: MultiheadAttention,
    linear1: Linear,
    linear2: Linear,
    norm1: LayerNorm,
    norm2: LayerNorm,
}

module!(Block { self_attn, linear1, linear2, norm1, norm2 });

#[test]
fn per_sample_gradients_of_a_transformer_block() -> Result<()> {
    let random = random();
    let block = Block {
        self_attn: MultiheadAttention::new(8, 2, &random)?.causal(true),
        linear1: Linear::new(8, 12, &random)?,
        linear2: Linear::new(12, 8, &random)?,
        norm1: LayerNorm::new([8], random.device())?,
        norm2: LayerNorm::new([8], random.device())?,
    };
    let loss = |x: Tensor| {
        let x = (&x + block.self_attn.construct(&block.norm1.construct(&x)?))?;
        let hidden = block.linear1.construct(&block.norm2.construct(&x)?)?.gelu()?;
        (x + block.linear2.construct(&hidden))?.square()?.mean(..)
    };
    let per_sample = vmap(|x: Tensor| block.value_and_grad(|_| loss(x.unsqueeze(0)?)));
    check("per_sample", &block, |x| Ok(listed(per_sample(x[0].clone())?).split_off(1)))
}

#[test]
fn recurrent_layers_have_second_derivatives_and_per_sample_gradients() -> Result<()> {
    let random = random();
    let (lstm, gru) =
        (nn::Lstm::new(2, 3, Default::default(), &random)?, nn::Gru::new(3, 2, Default::default(), &random)?);
    let f = |x: Tensor| gru.construct(&lstm.construct(&x)?.0)?.0.square()?.sum(..);
    let draw = || random.normal([2, 1, 3, 2], 0.0, 1.0, DType::F32);
    let (xs, along) = (draw()?, draw()?);
    let (_, curvatures) = jvp(vmap(grad(f)), xs.clone(), along.clone())?;
    let slopes = |step: f32| grad(f)((xs.i(1)? + along.i(1)? * step)?);
    assert!(curvatures.i(1)?.all_close(((slopes(0.01)? - slopes(-0.01))? / 0.02)?, 1e-2, 1e-4)?);
    Ok(())
}

#[test]
fn a_third_derivative() -> Result<()> {
    let norm = LayerNorm::new([4], random().device())?;
    let f = |x: Tensor| {
        let rows = norm.construct(&x)?;
        rows.attention(&rows, &x, AttentionOptions::default())?.gelu()?.logsumexp(1)?.prod(..)? + x.std(.., 0)
    };
    check("third", &norm, |given| {
        let first = |x| (grad(f)(x)? * &given[1])?.sum(..);
        let second = |x| Ok(jvp(first, x, given[2].clone())?.1);
        Ok(vec![grad(second)(given[0].clone())?])
    })
}
