//! The CPU device, at sizes that its threads share and that have several blocks of each loop.

use wspore::nn::KvCache;
use wspore::nn::loss::{Reduction, cross_entropy};
use wspore::{
    Align, AttentionOptions, Conv3dOptions, ConvOptions, DType, Device, DeviceKind, DeviceOptions, ErrorKind,
    Generator, PadMode, PoolOptions, Quantization, Quantized, Result, RotaryOptions, Tensor, jit, vjp,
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

#[test]
fn a_cache_grows_in_place() -> Result<()> {
    let device = Device::cpu();
    let cache = KvCache::new([1, 2, 4096, 64], DType::F32, &device)?;
    let (held, step) =
        (device.counters_with_host_memory().live_bytes, |x: Tensor| cache.attend(&x.zeros_like()?, &x, &x));
    let compiled = jit(step);
    for token in 0..6u8 {
        let x = Tensor::full([1, 2, 1, 64], f32::from(token), &device)?;
        let y = if token < 3 { step(x)? } else { compiled.call(x)? };
        assert!(y.all_close(f32::from(token) / 2.0, 1e-6, 0.0)?, "{y}");
    }
    assert!(device.counters_with_host_memory().peak_bytes < held * 5 / 4, "{:?}", device.counters_with_host_memory());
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
