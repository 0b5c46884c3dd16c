//! Each workload in Burn.

use std::array::from_fn;

use burn::linalg::{lu, svd};
use burn::nn::PixelShuffleConfig;
use burn::prelude::*;
use burn::signal::rfft;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::softmax;
use burn::tensor::module::{attention, conv2d, conv3d};
use burn::tensor::ops::{AttentionModuleOptions, ConvOptions};

use crate::common::Outcome;
use crate::common::suite::{Op, TINY_ADDS, Workload};
use crate::operands::Operands;
use crate::training;

/// The most that Burn may take for each singular value. It stops when they have converged.
const SVD_SWEEPS: usize = 30;

/// A result of any rank. It is read only to be checked, and until then it keeps fusion from dropping the work.
pub type Output = Box<dyn FnOnce() -> TensorData>;

/// One call of a workload.
pub type Program = Box<dyn FnMut() -> Vec<Output>>;

pub fn output<const D: usize>(x: Tensor<D>) -> Output {
    Box::new(|| x.into_data())
}

pub fn prepare(workload: &Workload, device: &Device) -> Outcome<Program> {
    let mut x = Operands::new(workload, device.clone());
    let mut tracked = Operands::new(workload, device.clone().autodiff());
    Ok(match workload.op {
        Op::Add => single(from_fn(|_| x.floats::<1>()), |[a, b]| a + b),
        Op::Chain => single(from_fn(|_| x.floats::<1>()), |[a, b, c]| (a.clone() * b + c).tanh() * a),
        Op::AddN => single(from_fn::<_, 8, _>(|_| x.floats::<1>()), |[first, rest @ ..]| {
            rest.into_iter().fold(first, Tensor::add)
        }),
        Op::Tiny => single(from_fn(|_| x.floats::<1>()), |[a, b]| (0..TINY_ADDS).fold(a, |sum, _| sum + b.clone())),
        Op::Sum => single(x.floats::<1>(), Tensor::sum),
        Op::RowSum => single(x.floats::<2>(), |x| x.sum_dim(1)),
        Op::Softmax => single(x.floats::<2>(), |x| softmax(x, 1)),
        // Burn has no `contiguous`. A reshape that the strides cannot express is its dense copy.
        Op::Transpose => single(x.floats::<2>(), |x| x.transpose().reshape([-1])),
        Op::Gather => single((x.floats::<2>(), x.indices()), |(table, rows)| table.select(0, rows)),
        Op::GatherBackward => {
            let (table, rows) = (tracked.floats::<2>(), tracked.indices());
            both_ways([table], tracked.floats(), move |[table]| table.select(0, rows.clone()))
        }
        Op::GatherNd => single((x.floats::<2>(), x.indices()), |(table, rows)| table.gather_nd::<2, 2>(rows)),
        Op::GatherNdBackward => {
            let (table, rows) = (tracked.floats::<2>(), tracked.indices());
            both_ways([table], tracked.floats(), move |[table]| table.gather_nd::<2, 2>(rows.clone()))
        }
        Op::DynamicStitch => single((from_fn(|_| x.indices()), from_fn(|_| x.floats())), stitch),
        Op::DepthToSpace => single(x.floats(), |x| PixelShuffleConfig::new(2).init().forward(x)),
        Op::Matmul => single(from_fn(|_| x.floats::<2>()), |[a, b]| a.matmul(b)),
        Op::Conv => single(from_fn(|_| x.floats()), conv),
        Op::ConvBackward => both_ways(from_fn(|_| tracked.floats()), tracked.floats(), conv),
        Op::Conv3d => single(from_fn(|_| x.floats::<5>()), |[x, filters]| {
            conv3d(x, filters, None, ConvOptions::new([1; 3], [1; 3], [1; 3], 1))
        }),
        Op::Attention => both_ways(from_fn(|_| tracked.floats()), tracked.floats(), causal_attention),
        Op::MlpStep => training::mlp_step(&mut tracked),
        Op::TransformerStep => training::transformer_step(&mut tracked),
        Op::Rfft => several(x.floats::<2>(), |x| {
            // The parts are joined only to be checked.
            let (real, imaginary) = rfft(x, 1, None);
            vec![Box::new(move || Tensor::stack::<3>(vec![real, imaginary], 2).into_data()) as Output]
        }),
        Op::Einsum => {
            single(from_fn(|_| x.floats::<4>()), |[q, k]| Tensor::<4>::einsum("bqhd,bkhd->bhqk", [q.into(), k.into()]))
        }
        Op::EinsumChain => single(from_fn(|_| x.floats::<2>()), |[a, b, c]| {
            Tensor::<2>::einsum("ij,jk,kl->il", [a.into(), b.into(), c.into()])
        }),
        Op::Lu => several(x.floats::<3>(), |x| {
            let (_, l, u) = lu::<3, 2>(x);
            vec![output(l), output(u)]
        }),
        Op::Svd => several(x.floats::<3>(), |x| {
            let (u, s, vt) = svd::<3, 2>(x, SVD_SWEEPS);
            vec![output(s), output(u), output(vt)]
        }),
        Op::Fft | Op::Solve | Op::MatmulF16 | Op::Replay | Op::ScatterAdd | Op::Sort | Op::MiniLm | Op::ResNet18 => {
            return Err("it is not compared".into());
        }
    })
}

fn single<X: Clone + 'static, const D: usize>(x: X, forward: fn(X) -> Tensor<D>) -> Program {
    Box::new(move || vec![output(forward(x.clone()))])
}

fn several<const D: usize>(x: Tensor<D>, forward: fn(Tensor<D>) -> Vec<Output>) -> Program {
    Box::new(move || forward(x.clone()))
}

/// The result times `weights`, then the gradients of `x`. Burn seeds a result of any shape with ones.
fn both_ways<const N: usize, const D: usize>(
    x: [Tensor<D>; N],
    weights: Tensor<D>,
    forward: impl Fn([Tensor<D>; N]) -> Tensor<D> + 'static,
) -> Program {
    Box::new(move || {
        let x = x.clone().map(|x| x.detach().require_grad());
        let value = forward(x.clone()) * weights.clone();
        let mut gradients = value.backward();
        let gradients = x.iter().filter_map(|x| x.grad_remove(&mut gradients));
        std::iter::once(value.inner()).chain(gradients).map(output).collect()
    })
}

/// Burn has no such op. `scatter_nd` writes in place and in parallel, where `select_assign` loops over its indices.
fn stitch((indices, parts): ([Tensor<1, Int>; 8], [Tensor<2>; 8])) -> Tensor<2> {
    let [rows, width] = parts[0].dims();
    let zeros = Tensor::zeros([8 * rows, width], &parts[0].device());
    indices.into_iter().zip(parts).fold(zeros, |stitched, (indices, part)| {
        stitched.scatter_nd(indices.reshape([rows, 1]), part, IndexingUpdateOp::Assign)
    })
}

fn conv([x, filters]: [Tensor<4>; 2]) -> Tensor<4> {
    conv2d(x, filters, None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1))
}

pub fn causal_attention([q, k, v]: [Tensor<4>; 3]) -> Tensor<4> {
    attention(q, k, v, None, None, AttentionModuleOptions { is_causal: true, ..Default::default() })
}
