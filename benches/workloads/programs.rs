//! Each workload, written as a user would.

use wspore::{
    AttentionOptions, Block, Combine, Conv3dOptions, ConvOptions, DType, Device, FftNorm, Order, Result, Tensor,
    value_and_grad,
};

use crate::common::data::Elements;
use crate::common::options::Options;
use crate::common::suite::{Op, TINY_ADDS, Workload};
use crate::{models, training};

const REPLAY_STEPS: usize = 250;

/// One call of a workload.
pub type Program = Box<dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>>>;

/// The operands of a workload, on a device.
pub fn upload(workload: &Workload, elements: &[Elements], device: &Device) -> Result<Vec<Tensor>> {
    let operands = workload.inputs.iter().zip(elements).map(|(input, elements)| match elements {
        Elements::Floats(x) if workload.op == Op::MatmulF16 => Tensor::new(&input.shape, x, device)?.cast(DType::F16),
        Elements::Floats(x) => Tensor::new(&input.shape, x, device),
        Elements::Indices(x) => Tensor::new(&input.shape, x, device),
    });
    operands.collect()
}

/// The program and its arguments. A training step keeps the operands after its batch and labels as parameters.
pub fn prepare(op: Op, mut operands: Vec<Tensor>, options: &Options) -> Result<(Program, Vec<Tensor>)> {
    let program: Program = match op {
        Op::Add => single(|x| &x[0] + &x[1]),
        Op::Chain => single(|x| (&x[0] * &x[1] + &x[2])?.tanh()? * &x[0]),
        Op::AddN => single(Tensor::add_n),
        Op::Tiny => single(|x| (0..TINY_ADDS).try_fold(x[0].clone(), |sum, _| sum + &x[1])),
        Op::Sum => single(|x| x[0].sum(..)),
        Op::RowSum => single(|x| x[0].sum(-1)),
        Op::Softmax => single(|x| x[0].softmax(-1)),
        Op::Transpose => single(|x| x[0].transpose(0, 1)?.contiguous()),
        Op::Gather => single(gather),
        Op::GatherBackward => both_ways(gather, 1),
        Op::GatherNd => single(gather_nd),
        Op::GatherNdBackward => both_ways(gather_nd, 1),
        Op::DynamicStitch => single(|x| Tensor::dynamic_stitch_sized(&x[..8], &x[8..], 8 * x[0].len())),
        Op::DepthToSpace => single(|x| x[0].depth_to_space(Block::crd(2))?.contiguous()),
        Op::Matmul | Op::MatmulF16 => single(|x| x[0].matmul(&x[1])),
        Op::Conv => single(conv),
        Op::ConvBackward => both_ways(conv, 2),
        Op::Conv3d => single(|x| x[0].conv3d(&x[1], Conv3dOptions::default().padding(1))),
        Op::Attention => both_ways(|x| x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true)), 3),
        Op::MlpStep => training::mlp_step(operands.split_off(2))?,
        Op::TransformerStep => training::transformer_step(operands.split_off(2))?,
        Op::Replay => single(|x| (0..REPLAY_STEPS).try_fold(x[0].clone(), |sum, _| sum.flip(0)? + &x[1])),
        Op::ScatterAdd => single(|x| x[0].scatter_nd(&x[1], &x[2], Combine::Add)),
        Op::Sort => single(|x| Ok(x[0].sort(0, Order::Ascending)?.0)),
        Op::Rfft => single(|x| x[0].rfft(-1, FftNorm::Backward)),
        Op::Fft => single(|x| x[0].fft(-1, FftNorm::Backward)),
        Op::Einsum => single(|x| Tensor::einsum("bqhd,bkhd->bhqk", x)),
        Op::EinsumChain => single(|x| Tensor::einsum("ij,jk,kl->il", x)),
        Op::Solve => single(|x| x[0].solve(&x[1])),
        Op::Lu => Box::new(|x| x[0].lu().map(|(l, u, _)| vec![l, u])),
        Op::Svd => Box::new(|x| x[0].svd().map(|(u, s, vt)| vec![s, u, vt])),
        Op::MiniLm => models::minilm(operands[0].device(), options.models.as_deref())?,
        Op::ResNet18 => models::resnet18(operands[0].device(), options.models.as_deref())?,
    };
    Ok((program, operands))
}

type Forward = fn(&[Tensor]) -> Result<Tensor>;

fn single(forward: Forward) -> Program {
    Box::new(move |x| Ok(vec![forward(&x)?]))
}

/// The result times the last operand, then the gradients of the first `varied` operands.
fn both_ways(forward: Forward, varied: usize) -> Program {
    Box::new(move |mut x| {
        let fixed = x.split_off(varied);
        let weighted = |x: Vec<Tensor>| forward(&[&x[..], &fixed].concat())? * &fixed[fixed.len() - 1];
        let (value, gradients) = value_and_grad(weighted)(x)?;
        Ok([vec![value], gradients].concat())
    })
}

fn gather(x: &[Tensor]) -> Result<Tensor> {
    x[0].gather(&x[1], 0)
}

fn gather_nd(x: &[Tensor]) -> Result<Tensor> {
    x[0].gather_nd(&x[1])
}

fn conv(x: &[Tensor]) -> Result<Tensor> {
    x[0].conv2d(&x[1], ConvOptions::default().padding(1))
}
