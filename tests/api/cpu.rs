//! The CPU device, at sizes that its threads share and that have several blocks of each loop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use wspore::nn::loss::{Reduction, cross_entropy};
use wspore::nn::{Gradients, KvCache};
use wspore::optim::{Adam, Optimizer, RowGradient};
use wspore::{
    Align, AttentionOptions, BagMode, BagOptions, Conv3dOptions, ConvOptions, DType, Device, DeviceKind, DeviceOptions,
    ErrorKind, Generator, Order, PadMode, Parameter, PoolOptions, Quantization, Quantized, Result, RotaryOptions,
    ShaderOp, Tensor, jit, vjp,
};

use crate::{assert_refused, floats};

fn with_threads(threads: usize) -> DeviceOptions {
    DeviceOptions::default().cpu().threads(threads).poison(true)
}

fn ids(count: usize, below: usize, device: &Device) -> Result<Tensor> {
    Tensor::new([count], Vec::from_iter((0..count).map(|at| (at * at % below) as i32)), device)
}

/// Runs `f` and its gradients with one thread, where each op is verified, and expects the same bits from more.
fn check(shapes: &[&[usize]], f: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    let run = |options: DeviceOptions| -> Result<Vec<Vec<u8>>> {
        let random = Generator::new(1, &Device::new(options)?)?;
        let draw = |shape: &[usize]| random.uniform(shape, -1.0..1.0, DType::F32);
        let inputs = shapes.iter().map(|shape| draw(shape)).collect::<Result<Vec<_>>>()?;
        let (y, pullback) = vjp(|x: Vec<Tensor>| f(&x)?.cast(DType::F32), inputs)?;
        pullback.call(&draw(y.shape())?)?.iter().chain([&y]).map(Tensor::to_bytes).collect()
    };
    let want = run(with_threads(1).verify(true))?;
    for threads in [2, 3, 8] {
        assert!(run(with_threads(threads))? == want, "{threads} threads differ from one on {shapes:?}");
    }
    Ok(())
}

#[test]
fn products_are_right_with_any_number_of_threads() -> Result<()> {
    for [height, depth, width] in [[101, 300, 277], [800, 33, 70], [1, 4500, 333], [3, 130, 4200], [700, 500, 1]] {
        check(&[&[height, depth], &[depth, width]], |x| x[0].matmul(&x[1]))?;
        check(&[&[depth, height], &[width, depth]], |x| x[0].transpose(0, 1)?.matmul(&x[1].transpose(0, 1)?.flip(0)?))?;
    }
    check(&[&[3, 1, 50, 70], &[5, 70, 90]], |x| x[0].matmul(&x[1]))?;
    for dtype in [DType::F16, DType::BF16, DType::I8, DType::I32] {
        check(&[&[2, 50, 300], &[300, 90]], |x| (&x[0] * 4)?.cast(dtype)?.matmul(&(&x[1] * 4)?.cast(dtype)?))?;
    }
    Ok(())
}

#[test]
fn a_long_product_of_few_rows_keeps_its_digits() -> Result<()> {
    let device = Device::cpu();
    for [height, width] in [[1, 8], [4, 8], [8, 1]] {
        let left = Tensor::new([1_000_000, height], vec![1f32; 1_000_000 * height], &device)?.transpose(0, 1)?;
        let y = left.matmul(&Tensor::new([1_000_000, width], vec![0.1f32; 1_000_000 * width], &device)?)?;
        assert!(y.all_close(100_000, 1e-4, 0.0)?, "{y}");
    }
    Ok(())
}

#[test]
fn quantised_products_are_right_with_any_number_of_threads() -> Result<()> {
    use Quantization::{F16, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
    for format in [F16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K] {
        let mut rng = fastrand::Rng::with_seed(1);
        // With this bit clear, any two bytes are a finite `f16`.
        let bytes =
            Vec::from_iter((0..150 * 768 / format.block_size() * format.block_bytes()).map(|_| rng.u8(..) & !0x40));
        for rows in [1, 3, 9] {
            check(&[&[rows, 768]], |x| {
                x[0].matmul_quantized(&Quantized::from_bytes([150, 768], format, &bytes, x[0].device())?)
            })?;
        }
    }
    Ok(())
}

#[test]
fn images_are_right_with_any_number_of_threads() -> Result<()> {
    let padded = ConvOptions::default().padding(1);
    check(&[&[4, 30, 19, 21], &[13, 30, 3, 3]], |x| x[0].conv2d(&x[1], padded))?;
    check(&[&[6, 20, 13, 11], &[24, 10, 3, 2]], |x| x[0].conv2d(&x[1], padded.stride(2).dilation(2).groups(2)))?;
    check(&[&[2, 16, 40, 40], &[16, 1, 5, 5]], |x| x[0].conv2d(&x[1], padded.groups(16)))?;
    check(&[&[1, 8, 20, 20], &[8, 2, 15, 15]], |x| x[0].conv_transpose2d(&x[1], padded.stride(3)))?;
    check(&[&[2, 4, 9, 10, 11], &[7, 4, 3, 3, 3]], |x| x[0].conv3d(&x[1], Conv3dOptions::default().padding(1)))?;
    let image: &[&[usize]] = &[&[2, 12, 50, 70]];
    check(image, |x| x[0].max_pool2d(3, PoolOptions::default().stride(2).padding(1)))?;
    check(image, |x| x[0].avg_pool2d(3, PoolOptions::default().stride(2).padding(1)))?;
    check(image, |x| x[0].resize_bicubic([77, 31], Align::Corners))?;
    check(image, |x| x[0].depth_to_space(2)?.pad([[0, 0], [0, 0], [3, 1], [2, 5]], PadMode::Reflect))
}

#[test]
fn attention_is_right_with_any_number_of_threads() -> Result<()> {
    let shapes: &[&[usize]] = &[&[2, 4, 70, 24], &[2, 2, 290, 24], &[2, 2, 290, 40], &[70, 290]];
    let usual = AttentionOptions::default;
    check(shapes, |x| x[0].attention(&x[1], &x[2], usual().mask(&x[3])))?;
    check(shapes, |x| x[0].attention(&x[1], &x[2], usual().mask(&x[3].gt(0.99)?)))?;
    check(shapes, |x| x[0].attention(&x[1], &x[2], usual().offset(200).window(50)))?;
    check(shapes, |x| x[1].rotary(&ids(290, 1000, x[0].device())?, RotaryOptions::default()))
}

#[test]
fn what_is_not_finite_reaches_only_the_queries_and_keys_that_see_it() -> Result<()> {
    let shapes: [&[usize]; 5] = [&[2, 110, 8], &[1, 120, 8], &[1, 120, 20], &[110, 120], &[2, 110, 20]];
    for (spoiled, bad) in (0..5).flat_map(|at| [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].map(|bad| (at, bad))) {
        let run = |device: &Device| -> Result<Vec<Tensor>> {
            let make = |(at, shape): (usize, &&[usize])| {
                let mut values = Vec::from_iter((0..shape.iter().product()).map(|i: usize| ((i + at) as f32).sin()));
                if at == spoiled {
                    values[50 * shape[shape.len() - 1] + 40 % shape[shape.len() - 1]] = bad;
                }
                Tensor::new(*shape, values, device)
            };
            let mut x = shapes.iter().enumerate().map(make).collect::<Result<Vec<_>>>()?;
            let (grad, options) = (x.remove(4), || AttentionOptions::default().offset(0).window(30));
            let (y, pullback) = vjp(|x: Vec<Tensor>| x[0].attention(&x[1], &x[2], options().mask(&x[3])), x)?;
            Ok([pullback.call(&grad)?, vec![y]].concat())
        };
        for (got, want) in run(&Device::new(with_threads(3))?)?.iter().zip(run(&Device::host())?) {
            for (got, want) in floats(got).into_iter().zip(floats(&want)) {
                let is_right = if want.is_finite() { (got - want).abs() < 1e-5 } else { !got.is_finite() };
                assert!(is_right, "{got} for {want}, with {bad} in input {spoiled}");
            }
        }
    }
    Ok(())
}

#[test]
fn attention_survives_scores_past_f32_and_a_hidden_nan_among_many_keys() -> Result<()> {
    let (device, usual) = (Device::cpu(), AttentionOptions::default);
    let column = |values: Vec<f32>| Tensor::new([values.len(), 1], values, &device);
    let y = column(vec![1e20])?.attention(&column(vec![1e20, 0.0])?, &column(vec![1.0, 2.0])?, usual())?;
    assert_eq!(floats(&y), [1.0]);
    let values = column([vec![f32::NAN], vec![0.1; 1_000_000]].concat())?;
    let is_seen = values.eq(&values)?.transpose(0, 1)?;
    let y = column(vec![0.0])?.attention(&values.zeros_like()?, &values, usual().mask(&is_seen))?;
    assert!(y.all_close(0.1, 1e-5, 0.0)?, "{y}");
    Ok(())
}

#[test]
fn sorts_and_bags_are_right_with_any_number_of_threads() -> Result<()> {
    for (axis, dtype) in [(0, DType::F32), (1, DType::F16), (1, DType::I64)] {
        check(&[&[300, 210]], |x| Ok((&x[0] * 50)?.cast(dtype)?.sort(axis, Order::Ascending)?.1))?;
        check(&[&[300, 210]], |x| Ok((&x[0] * 50)?.cast(dtype)?.top_k(7, axis)?.1))?;
    }
    let bags = |table: &Tensor, options: BagOptions| {
        table.embedding_bag(&ids(999, 400, table.device())?, &Tensor::arange(0, 999, 3, table.device())?, options)
    };
    check(&[&[400, 150], &[999]], |x| bags(&x[0], BagOptions::from(BagMode::Sum).weights(&x[1]).padding_index(4)))?;
    check(&[&[150, 400]], |x| bags(&x[0].transpose(0, 1)?, BagMode::Max.into()))?;
    check(&[&[150, 400]], |x| x[0].transpose(0, 1)?.gather(&ids(9, 400, x[0].device())?, 0))
}

#[test]
fn lines_are_right_with_any_number_of_threads() -> Result<()> {
    check(&[&[300, 210], &[210], &[210]], |x| x[0].layer_norm(&x[1], &x[2], 1e-5)? + x[0].rms_norm(&x[1], 1e-5))?;
    check(&[&[5, 12, 33, 35], &[12], &[12]], |x| {
        x[0].group_norm(&x[1], &x[2], 3, 1e-5)? + x[0].batch_norm(&x[1], &x[2], 1e-5)?.0
    })?;
    for axis in [0, 1, 2] {
        check(&[&[3, 700, 41]], |x| x[0].softmax(axis)? + x[0].log_softmax(axis))?;
        check(&[&[3, 700, 41]], |x| x[0].sum(axis)? + x[0].min(axis)? + x[0].logsumexp(axis)? + x[0].var(axis, 1)?)?;
        check(&[&[3, 700, 41]], |x| x[0].argmax(axis)? + x[0].gt(0)?.cast(DType::I32)?.sum(axis))?;
    }
    check(&[&[100_001]], |x| x[0].mean(..)? + x[0].max(..)? + x[0].logsumexp(..)? + x[0].var(.., 0)?)?;
    check(&[&[130, 500]], |x| cross_entropy(&x[0], &ids(130, 500, x[0].device())?, Reduction::Mean))
}

#[test]
fn maps_and_copies_are_right_with_any_number_of_threads() -> Result<()> {
    check(&[&[301, 199], &[199], &[199, 301]], |x| {
        let y = ((&x[0] * 9)? + &x[1] - x[2].transpose(0, 1)?)?;
        let terms =
            [y.gelu()?, y.gelu_tanh()?, y.silu()?, y.tanh()?, y.erf()?, y.exp()?.log()?, y.gt(0)?.select(&y, 1)?];
        Tensor::add_n(&terms)
    })?;
    check(&[&[301, 199]], |x| {
        Tensor::concat(&[x[0].narrow(5..90, 1)?, x[0].flip(0)?], 1)?.transpose(0, 1)?.contiguous()
    })?;
    for axis in [0, 1] {
        check(&[&[301, 199]], |x| x[0].gather(&ids(999, 199, x[0].device())?, axis))?;
    }
    check(&[&[999, 130]], |x| x[0].segment_sum(&ids(999, 400, x[0].device())?, 400))
}

#[test]
fn draws_are_right_with_any_number_of_threads() -> Result<()> {
    check(&[&[100_001]], |x| {
        let random = Generator::new(2, x[0].device())?;
        random.bernoulli(x[0].shape(), 0.3)?.select(&x[0], random.normal(x[0].shape(), 1.0, 2.0, DType::F32)?)
    })
}

#[test]
fn a_replay_reuses_its_memory_and_a_view_takes_none() -> Result<()> {
    let device = Device::new(with_threads(1))?;
    let (x, f) = (Tensor::new([200, 200], vec![1f32; 40_000], &device)?, jit(|x: Tensor| x.matmul(&x)?.relu()?.sum(0)));
    (0..2).try_for_each(|_| f.call(x.clone()).map(drop))?;
    let before = device.counters_with_host_memory();
    assert_eq!(floats(&f.call(x.clone())?), [40_000.0; 200]);
    let _view = x.transpose(0, 1)?.narrow(1..9, 0)?.broadcast_to([50, 8, 200])?;
    assert_eq!(
        (device.counters_with_host_memory().allocations, device.counters_with_host_memory().live_bytes),
        (before.allocations, before.live_bytes)
    );
    device.trim();
    assert_eq!(device.counters_with_host_memory().reserved_bytes, before.live_bytes);
    Ok(())
}

fn peak_bytes(device: &Device) -> u64 {
    device.counters_with_host_memory().peak_bytes
}

#[test]
fn a_cache_grows_in_place_and_a_window_wraps_in_place() -> Result<()> {
    let device = Device::cpu();
    let cache = KvCache::new([1, 2, 256, 64], DType::F32, &device)?.window(256)?;
    let (held, step) = (peak_bytes(&device), |x: Tensor| cache.attend(&x.zeros_like()?, &x, &x));
    let compiled = jit(step);
    for token in 0..300u16 {
        let x = Tensor::full([1, 2, 1, 64], f32::from(token), &device)?;
        let y = if token % 2 == 0 { step(x)? } else { compiled.call(x)? };
        assert!(y.all_close(f32::from(token + token.saturating_sub(255)) / 2.0, 1e-5, 0.0)?, "{y}");
    }
    assert!(peak_bytes(&device) < held * 5 / 4, "{} of {held}", peak_bytes(&device));
    Ok(())
}

/// A table, and a step that moves three of its rows.
fn sparse_training(rows: usize, device: &Device) -> Result<(Parameter, impl Fn() -> Result<()>)> {
    let table = Parameter::new(Tensor::new([rows, 16], vec![1f32; rows * 16], device)?)?;
    let (optimizer, own) = (Optimizer::new(&table, Adam::new(0.25))?, table.clone());
    let (ids, gradient) = (Tensor::new([3], [2, 0, 2], device)?, Tensor::full([3, 16], 1f32, device)?);
    Ok((table, move || optimizer.sparse_step(&Gradients::default(), &[RowGradient::new(&own, &ids, &gradient)?])))
}

#[test]
fn a_sparse_step_writes_its_rows_in_place() -> Result<()> {
    let device = Device::cpu();
    let (table, step) = sparse_training(1 << 16, &device)?;
    step()?;
    device.trim();
    let held = device.counters_with_host_memory().reserved_bytes;
    let compiled = jit(|()| step());
    step()?;
    let eagerly = device.counters_with_host_memory().reserved_bytes;
    compiled.call(())?;
    device.trim();
    compiled.call(())?;
    let most = eagerly.max(device.counters_with_host_memory().reserved_bytes);
    assert!(most < held * 11 / 10, "{most} of {held}");
    let want = Tensor::new([3, 1], [0f32, 1.0, 0.0], &device)?;
    assert!(table.value().narrow(0..3, 0)?.all_close(&want, 0.0, 1e-4)?);
    Ok(())
}

const COPY: &str = "@group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn main() { y[0] = x[0]; }";

#[test]
fn a_replay_that_fails_puts_back_the_rows_that_it_wrote() -> Result<()> {
    let (device, fails) = (Device::cpu(), Arc::new(AtomicBool::new(false)));
    let switch = fails.clone();
    let last = ShaderOp::new("last", COPY)?
        .reference(move |x| Ok(vec![x[0].reshape([if switch.load(Ordering::Relaxed) { 2 } else { 1 }])?]));
    let ((table, update), cache) =
        (sparse_training(4, &device)?, KvCache::new([1, 1, 4, 1], DType::F32, &device)?.window(4)?);
    let attend = |x: &Tensor| cache.attend(&x.zeros_like()?, x, x);
    let step = jit(|x: Tensor| {
        update()?;
        last.call(&[&(attend(&x)? + table.value().sum(..))?], &[(&[1], DType::F32)], [1, 1, 1])
    });
    let token = |value: f32| Tensor::full([1, 1, 1, 1], value, &device);
    [1.0, 2.0, 3.0, 4.0].into_iter().try_for_each(|value| step.call(token(value)?).map(drop))?;
    let before = floats(&table.value());
    fails.store(true, Ordering::Relaxed);
    assert!(step.call(token(100.0)?).is_err());
    assert_eq!(floats(&table.value()), before);
    cache.rewind(3)?;
    assert_eq!(floats(&attend(&token(6.0)?)?), [3.0]);
    Ok(())
}

#[test]
fn a_table_that_is_read_during_a_replay_has_its_rows_from_before() -> Result<()> {
    let (device, seen) = (Device::cpu(), Arc::new(Mutex::new(Vec::new())));
    let ((table, update), own) = (sparse_training(4, &device)?, seen.clone());
    let watched = table.clone();
    let last = ShaderOp::new("last", COPY)?.reference(move |x| {
        let read = std::thread::scope(|scope| scope.spawn(|| floats(&watched.value())).join());
        *own.lock().unwrap() = read.unwrap();
        Ok(x.to_vec())
    });
    let step = jit(|()| update().and_then(|()| last.call(&[&table.value().sum(..)?], &[(&[], DType::F32)], [1, 1, 1])));
    (0..2).try_for_each(|_| step.call(()).map(drop))?;
    let before = floats(&table.value());
    step.call(())?;
    assert_eq!(*seen.lock().unwrap(), before);
    assert!((floats(&table.value())[0] - 0.25).abs() < 1e-4);
    Ok(())
}

#[test]
fn the_device_says_what_it_is_and_refuses_a_bad_number_of_threads() -> Result<()> {
    let device = Device::new(with_threads(3))?;
    assert_eq!((device.name(), device.kind()), ("cpu [3 threads]", DeviceKind::Host));
    for threads in [0, 1025] {
        assert_refused(Device::new(with_threads(threads)), ErrorKind::Argument, "device", "from 1 to 1024");
    }
    Ok(())
}
