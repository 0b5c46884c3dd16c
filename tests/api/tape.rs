//! What gradients and results keep in memory, and when they let go.

use wspore::nn::loss::{Reduction, cross_entropy};
use wspore::nn::{self, Cell, Module, Sequential};
use wspore::optim::{Adam, Optimizer};
use wspore::{Combine, ConvOptions, DType, Device, Generator, PadMode, PoolOptions, Result, Tensor, grad, vjp};

use crate::{device, floats, has_adapter};

const SIDE: usize = 128;
/// The bytes of a [`matrix`].
const MATRIX: u64 = (4 * SIDE * SIDE) as u64;

type OnMatrix<'a> = &'a dyn Fn(Tensor) -> Result<Tensor>;

fn matrix(device: &Device) -> Result<Tensor> {
    Tensor::full([SIDE, SIDE], 1f32, device)
}

/// The host counts no bytes, so there only the calls are tested.
#[track_caller]
fn assert_matrices(bytes: u64, count: u64, device: &Device, what: &str) {
    assert_eq!(bytes / MATRIX, if has_adapter(device) { count } else { 0 }, "{what}: {bytes} bytes");
}

#[test]
fn a_pullback_keeps_only_what_it_reads() -> Result<()> {
    let device = device();
    let frozen = || matrix(&device);
    let image = |x: &Tensor| x.reshape([1, 1, SIDE, SIDE]);
    let (ids, row) = (Tensor::arange(0, SIDE as i32, 1, &device)?, Tensor::full([SIDE], 1f32, &device)?);
    let kernel = Tensor::full([1; 4], 1f32, &device)?;
    let dropout = nn::Dropout::new(0.5, &Generator::new(0, &device)?)?;
    dropout.set_training(true);
    let cases: &[(&str, u64, OnMatrix)] = &[
        ("sums", 0, &|x| Tensor::add_n(&[(&x + frozen())?, (&x - frozen())?.neg()?])?.cumsum(0)?.mean(0)?.sum(..)),
        ("scaling", 0, &|x| (x * 2.0)? / 3.0),
        ("views", 0, &|x| x.transpose(0, 1)?.flatten(0)?.slice(1..)?.broadcast_to([2, SIDE * SIDE - 1])),
        ("casts", 0, &|x| x.cast(DType::F16)?.cast(DType::F32)),
        ("pads", 0, &|x| x.pad([[1, 1]; 2], 0)?.pad([[1, 1]; 2], PadMode::Reflect)?.tril(0)),
        ("joins", 0, &|x| Tensor::concat(&[x, frozen()?], 0)?.roll(1, 0)?.slice_assign(..SIDE, frozen())),
        ("gather", 0, &|x| x.gather(&ids, 0)?.segment_sum(&ids, SIDE)),
        ("scatter", 0, &|x| frozen()?.scatter_nd(&ids.unsqueeze(1)?, &x, Combine::Replace)),
        ("resampling", 0, &|x| image(&x)?.resize_nearest(2 * SIDE)?.avg_pool2d(2, PoolOptions::default())),
        ("a frozen kernel", 0, &|x| image(&x)?.conv2d(&kernel, ConvOptions::default())),
        ("dropout, whose mask is a quarter", 0, &|x| dropout.construct(&x)),
        ("an unused branch", 0, &|x| x.exp()?.sin().and(Ok(x))),
        ("relu", 1, &|x| x.relu()),
        ("gelu", 1, &|x| x.gelu()),
        ("a frozen factor", 1, &|x| x * frozen()),
        ("a frozen divisor", 1, &|x| x / frozen()),
        ("a frozen left matrix", 1, &|x| frozen()?.matmul(&x.transpose(0, 1)?)),
        ("a frozen right matrix", 1, &|x| x.matmul(&frozen()?)),
        ("softmax", 1, &|x| x.softmax(1)),
        ("layer_norm", 1, &|x| x.layer_norm(&row, &row, 1e-5)),
        ("two followed factors", 2, &|x| x.neg()?.matmul(&x)),
    ];
    for (name, kept, f) in cases {
        let (y, pullback) = vjp(f, matrix(&device)?)?;
        let (shape, dtype) = (y.shape().to_vec(), y.dtype());
        drop(y);
        assert_matrices(device.counters().live_bytes, *kept, &device, name);
        assert_eq!(pullback.call(&Tensor::ones(shape, dtype, &device)?)?.shape(), [SIDE, SIDE]);
    }
    Ok(())
}

#[test]
fn grad_holds_no_argument_result_or_passed_gradient() -> Result<()> {
    let device = device();
    let doubled = |x: Tensor| (0..8).try_fold(x, |x, _| x * 2.0);
    assert_eq!(floats(&grad(doubled)(matrix(&device)?)?), [256.0; SIDE * SIDE]);
    assert_matrices(device.counters().peak_bytes, 2, &device, "one op's operand and result");
    Ok(())
}

#[test]
fn saved_tensors_make_way_for_gradients() -> Result<()> {
    let device = device();
    let sum_of_squares = |all: Vec<Tensor>| all.into_iter().map(|x| x.square()?.sum(..)).collect::<Result<Vec<_>>>();
    let gradients = grad(sum_of_squares)((0..8).map(|_| matrix(&device)).collect::<Result<_>>()?)?;
    assert_eq!(floats(&gradients[7]), [2.0; SIDE * SIDE]);
    assert_matrices(device.counters().peak_bytes, 9, &device, "eight arguments or their gradients, and one more");
    Ok(())
}

#[test]
fn a_layer_that_runs_many_times_holds_one_gradient() -> Result<()> {
    let device = device();
    let layer = nn::Linear::from_parameters(wspore::Parameter::new(matrix(&device)?)?, None);
    let x = Tensor::full([1, SIDE], 1f32, &device)?;
    let (_, gradients) = layer
        .value_and_grad(|layer| (1..16).try_fold(layer.construct(&x)?, |y, _| y + layer.construct(&x))?.sum(..))?;
    assert_eq!(gradients.get(&layer.weight).map(floats), Some(vec![16.0; SIDE * SIDE]));
    assert_matrices(device.counters().peak_bytes, 4, &device, "the weight, and an addition to its gradient");
    Ok(())
}

#[test]
fn a_small_result_pins_no_large_temporary() -> Result<()> {
    let device = device();
    let (random, row) = (Generator::new(0, &device)?, Tensor::full([1, SIDE], 1f32, &device)?);
    let (lstm, gru) =
        (nn::Lstm::new(SIDE, 4, <_>::default(), &random)?, nn::Gru::new(SIDE, 4, <_>::default(), &random)?);
    let is_last = Tensor::arange(0, SIDE as i32, 1, &device)?.eq(SIDE - 1)?;
    let cases: &[(&str, OnMatrix)] = &[
        ("top_k", &|x| Ok(x.top_k(1, 1)?.1)),
        ("a count", &|x| Ok(x.nonzero_sized(1)?.1)),
        ("unique", &|x| Ok(x.unique()?.counts)),
        ("a part", &|x| Ok(x.dynamic_partition(&is_last.cast(DType::U8)?, 2)?.remove(1))),
        ("a crop", &|x| x.reshape([4, 1, SIDE / 4, SIDE])?.batch_to_space(2, [[SIDE / 2 - 1, 0], [0, 0]])),
        ("an empty tiling", &|x| x.transpose(0, 1)?.tile([0])),
        ("a statistic", &|x| Ok(x.batch_norm(&row.flatten(0)?, &row.flatten(0)?, 1e-5)?.1)),
        ("a loss", &|x| nn::loss::mse(&x, &x, Reduction::Mean)),
        ("an LSTM's state", &|x| Ok(lstm.construct(&x.reshape([8, 16, SIDE])?)?.1.1)),
        ("a GRU's state", &|x| Ok(gru.construct(&x.reshape([8, 16, SIDE])?)?.1)),
        ("the gradient of a last row", &|x| grad(|row| Tensor::concat(&[&x, &row], 0)?.exp())(row.clone())),
        ("the gradient of a first row", &|x| grad(|row| Tensor::concat(&[&row, &x], 0)?.exp())(row.clone())),
    ];
    for (name, f) in cases {
        let before = device.counters().live_bytes;
        let result = f(matrix(&device)?)?;
        let pinned = device.counters().live_bytes - before;
        assert!(pinned <= MATRIX / 32, "{name}: {result:?} pins {pinned} bytes");
    }
    Ok(())
}

/// `pytorch` is the peak of the same work in PyTorch 2.16 on the CPU, by its profiler's memory events. Both count the
/// parameters, the optimizer's state and the batch.
#[track_caller]
fn assert_peak_is_near(pytorch: u64, device: &Device) {
    let peak = device.counters().peak_bytes;
    assert!(peak * 100 <= pytorch * 115, "the peak is {peak} bytes, and PyTorch's {pytorch}");
}

#[test]
fn the_gradient_of_eight_layers_peaks_near_pytorchs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let mut net = Sequential::new();
    for _ in 0..8 {
        net = net.then(nn::Linear::new(64, 64, &random)?).map(Tensor::relu);
    }
    let x = random.normal([4096, 64], 0.0, 1.0, DType::F32)?;
    net.value_and_grad(|net| net.construct(&x)?.sum(..))?;
    assert_peak_is_near(10_635_528, random.device());
    Ok(())
}

/// Two eager steps of Adam on a classifier of `samples`.
fn train(net: &Sequential, x: &Tensor, samples: usize) -> Result<()> {
    let (optimizer, labels) = (Optimizer::new(net, Adam::new(1e-3))?, Tensor::full([samples], 0i64, x.device())?);
    net.set_training(true);
    for _ in 0..2 {
        optimizer.step(&net.value_and_grad(|net| cross_entropy(&net.construct(x)?, &labels, Reduction::Mean))?.1)?;
    }
    Ok(())
}

#[test]
fn training_an_mlp_peaks_near_pytorchs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let linear = |inputs, outputs| nn::Linear::new(inputs, outputs, &random);
    let net = Sequential::new().then(linear(64, 128)?).map(Tensor::relu);
    let net = net.then(linear(128, 128)?).map(Tensor::relu).then(linear(128, 10)?);
    train(&net, &random.normal([2048, 64], 0.0, 1.0, DType::F32)?, 2048)?;
    assert_peak_is_near(5_053_632, random.device());
    Ok(())
}

#[test]
fn training_an_mlp_that_is_mostly_parameters_peaks_near_pytorchs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let linear = |inputs, outputs| nn::Linear::new(inputs, outputs, &random);
    let net = Sequential::new().then(linear(784, 128)?).map(Tensor::relu).then(linear(128, 10)?);
    train(&net, &random.normal([128, 784], 0.0, 1.0, DType::F32)?, 128)?;
    assert_peak_is_near(2_833_596, random.device());
    Ok(())
}

#[test]
fn training_a_convolutional_net_peaks_near_pytorchs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let conv = |inputs, outputs| nn::Conv2d::new(inputs, outputs, 3, ConvOptions::default().padding(1), &random);
    let pooled = |net: Sequential| net.map(Tensor::relu).then(nn::MaxPool2d::new(2, PoolOptions::default()));
    let net = pooled(Sequential::new().then(conv(1, 8)?).then(nn::BatchNorm::new(8, random.device())?));
    let net = pooled(net.then(conv(8, 16)?)).map(|x| x.flatten(1)).then(nn::Linear::new(1024, 10, &random)?);
    train(&net, &random.normal([32, 1, 32, 32], 0.0, 1.0, DType::F32)?, 32)?;
    assert_peak_is_near(4_771_792, random.device());
    Ok(())
}

struct Residual {
    branch: Sequential,
}

wspore::module!(Residual { branch });

impl Cell for Residual {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        x + self.branch.construct(x)
    }
}

#[test]
fn training_a_transformer_peaks_near_pytorchs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let linear = |inputs, outputs| nn::Linear::new(inputs, outputs, &random);
    let norm = || nn::LayerNorm::new([64], random.device());
    let mut net = Sequential::new().then(nn::Embedding::new(64, 64, &random)?);
    for _ in 0..2 {
        let attend = Sequential::new().then(norm()?).then(nn::MultiheadAttention::new(64, 4, &random)?.causal(true));
        let expand = Sequential::new().then(norm()?).then(linear(64, 256)?).map(Tensor::gelu).then(linear(256, 64)?);
        net = net.then(Residual { branch: attend }).then(Residual { branch: expand });
    }
    let net = net.then(norm()?).then(linear(64, 64)?).map(|logits| logits.reshape([1024, 64]));
    train(&net, &Tensor::full([16, 64], 0i64, random.device())?, 1024)?;
    assert_peak_is_near(11_164_540, random.device());
    Ok(())
}
