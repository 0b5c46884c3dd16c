//! Matmul, convolution, pooling and resizing.

use wspore::{
    Align, ConvOptions, DType, Device, DeviceOptions, ErrorKind, PoolOptions, Result, Tensor, Tiles, grad, vjp,
};

use crate::{device, has_adapter};

/// Small whole numbers, whose sums are exact in any order.
pub fn whole(shape: &[usize], device: &Device) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| f32::from(rng.i8(-3..=3))).collect::<Vec<_>>(), device)
}

/// Checks that `run` and its gradients give what the host does, with the kernels of both kinds of adapter.
pub fn matches_host(shapes: &[[&[usize]; 2]], run: impl Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<()> {
    let results = |device: &Device| -> Result<Vec<Vec<f32>>> {
        let mut values = Vec::new();
        for [a, b] in shapes {
            let (y, pullback) = vjp(|(a, b): (Tensor, Tensor)| run(&a, &b), (whole(a, device)?, whole(b, device)?))?;
            let (da, db) = pullback.call(&whole(y.shape(), device)?)?;
            values.extend([y.to_vec()?, da.to_vec()?, db.to_vec()?]);
        }
        Ok(values)
    };
    let want = results(&Device::host())?;
    for tiles in [Tiles::Software, Tiles::Hardware] {
        let got = results(&Device::new(DeviceOptions::default().tiles(tiles).poison(true))?)?;
        for (at, (got, want)) in got.iter().zip(&want).enumerate() {
            assert!(got == want, "result {} of {:?} differs with {tiles:?} tiles", at % 3, shapes[at / 3]);
        }
    }
    Ok(())
}

#[test]
fn matmul_is_right_in_the_largest_tiles() -> Result<()> {
    matches_host(&[[&[32, 129, 9], &[32, 9, 131]]], Tensor::matmul)
}

#[test]
fn matmul_is_right_past_the_loop_cap() -> Result<()> {
    matches_host(&[[&[1, 300_001], &[300_001, 1]], [&[17, 70_001], &[70_001, 9]]], Tensor::matmul)
}

#[test]
fn factors_of_whole_quads_are_right_in_every_orientation() -> Result<()> {
    matches_host(&[[&[37, 2052], &[2052, 36]]], Tensor::matmul)?;
    matches_host(&[[&[3, 41, 24], &[44, 24]]], |x, weight| x.matmul(&weight.transpose(0, 1)?))?;
    matches_host(&[[&[70_001, 12], &[70_001, 12]]], |x, y| x.transpose(0, 1)?.matmul(y))?;
    matches_host(&[[&[24, 40], &[33, 24]]], |x, y| x.transpose(0, 1)?.matmul(&y.transpose(0, 1)?))
}

#[test]
fn an_infinity_is_not_multiplied_by_the_padding_of_a_block() -> Result<()> {
    let x = Tensor::full([5, 12], f32::INFINITY, &device())?;
    assert_eq!(x.transpose(0, 1)?.matmul(&x)?.to_vec::<f32>()?, [f32::INFINITY; 144]);
    Ok(())
}

#[test]
fn the_gradient_of_a_transposed_weight_needs_no_copy_to_lie_as_the_weight_does() -> Result<()> {
    let device = device();
    let x = whole(&[20, 30], &device)?;
    let slope = grad(|weight: Tensor| x.matmul(&weight.transpose(0, 1)?))(whole(&[40, 30], &device)?)?;
    let before = device.counters().dispatches;
    slope.contiguous()?;
    assert_eq!(device.counters().dispatches, before);
    Ok(())
}

#[test]
fn one_row_meets_a_matrix_in_either_orientation() -> Result<()> {
    matches_host(&[[&[1, 700], &[700, 301]]], Tensor::matmul)?;
    matches_host(&[[&[1, 700], &[301, 700]]], |x, table| x.matmul(&table.permute([1, 0])?))
}

#[test]
fn convolutions_are_right_with_phases_groups_and_long_sums() -> Result<()> {
    let strided = ConvOptions::default().stride([4, 3]).dilation([2, 2]).padding([[3, 0], [1, 5]]);
    matches_host(&[[&[2, 20, 21, 23], &[19, 20, 3, 4]]], |x, weight| x.conv2d(weight, strided))?;
    let depthwise = ConvOptions::default().padding(1).groups(2);
    matches_host(&[[&[1, 2, 270, 260], &[2, 1, 3, 3]]], |x, weight| x.conv2d(weight, depthwise))
}

#[test]
fn matmul_runs_in_chunks_when_pages_would_not_do() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true).binding_bytes(4096))?;
    let run = |device| {
        whole(&[3, 1, 90], device)?.matmul(&whole(&[3, 200, 90], device)?.permute([0, 2, 1])?)?.to_vec::<f32>()
    };
    let host = Device::host();
    assert_eq!(run(&device)?, run(&host)?);
    Ok(())
}

#[test]
fn a_split_sum_has_the_same_bits_on_every_run() -> Result<()> {
    let x = (whole(&[2, 100_000], &device())? * 0.1)?;
    let run = || x.matmul(&x.permute([1, 0])?)?.to_bytes();
    assert_eq!(run()?, run()?);
    Ok(())
}

#[test]
fn transposed_operands_and_shared_matrices_take_one_dispatch() -> Result<()> {
    let device = device();
    let (a, b) = (whole(&[6, 20, 30], &device)?, whole(&[40, 30], &device)?.permute([1, 0])?);
    let before = device.counters().dispatches;
    a.matmul(&b)?.to_bytes()?;
    assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)));
    Ok(())
}

#[test]
fn the_gradient_of_a_shared_matrix_is_not_held_for_each_batch() -> Result<()> {
    let device = device();
    let (x, weight) = (whole(&[256, 1, 128], &device)?, whole(&[128, 128], &device)?);
    let (y, pullback) = vjp(|weight: Tensor| x.matmul(&weight), weight)?;
    assert_eq!(pullback.call(&y)?.to_vec::<f32>()?.len(), 128 * 128);
    assert!(device.counters().peak_bytes < 256 * 128 * 128, "{:?}", device.counters());
    Ok(())
}

#[test]
fn an_infinity_is_not_multiplied_by_the_padding_of_a_tile() -> Result<()> {
    let device = device();
    let a = Tensor::full([20, 3], f32::INFINITY, &device)?;
    assert_eq!(a.matmul(&Tensor::full([3, 40], f32::INFINITY, &device)?)?.to_vec::<f32>()?, [f32::INFINITY; 800]);
    Ok(())
}

#[test]
fn max_pool_passes_nan_and_gives_a_tie_to_the_first() -> Result<()> {
    let device = device();
    let lowest = f32::NEG_INFINITY;
    let x = Tensor::new([1, 1, 1, 8], [2.0, 2.0, f32::NAN, 1.0, 1.0, f32::NAN, lowest, lowest], &device)?;
    let (y, pullback) = vjp(|x: Tensor| x.max_pool2d([1, 2], PoolOptions::default()), x)?;
    assert_eq!(format!("{:?}", y.to_vec::<f32>()?), "[2.0, NaN, NaN, -inf]");
    let dx = pullback.call(&Tensor::full(y.shape(), 1f32, &device)?)?;
    assert_eq!(dx.to_vec::<f32>()?, [1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn a_window_past_the_loop_cap_is_complete() -> Result<()> {
    let device = device();
    let mut values = vec![0f32; 512 * 256];
    values[512 * 256 - 1] = 131_072.0;
    let x = Tensor::new([1, 1, 512, 256], values, &device)?;
    assert_eq!(x.avg_pool2d([512, 256], PoolOptions::default())?.to_vec::<f32>()?, [1.0]);
    assert_eq!(x.max_pool2d([512, 256], PoolOptions::default())?.to_vec::<f32>()?, [131_072.0]);
    let row = x.reshape([1, 1, 1, 131_072])?.avg_pool2d([1, 131_072], PoolOptions::default());
    assert_eq!(row?.to_vec::<f32>()?, [1.0]);
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_name_the_op() -> Result<()> {
    use ErrorKind::{Argument, Limit, Shape};
    let device = device();
    let (x, w, row) = (whole(&[1, 2, 4, 4], &device)?, whole(&[2, 2, 3, 3], &device)?, whole(&[1, 1, 4], &device)?);
    let integers = Tensor::full([1, 1, 2, 2], 1, &device)?;
    let flags = Tensor::from_bytes([1], DType::Bool, &[1], &device)?;
    let (conv, pool) = (ConvOptions::default(), PoolOptions::default());
    let cases = [
        ("matmul", Shape, x.matmul(&whole(&[], &device)?)),
        ("matmul", Shape, x.matmul(&whole(&[3, 4, 4], &device)?)),
        ("matmul", ErrorKind::DType, flags.matmul(&flags)),
        ("conv2d", Argument, x.conv2d(&w, conv.stride(0))),
        ("conv2d", Argument, x.conv2d(&w, conv.groups(0))),
        ("conv2d", Argument, x.conv2d(&w, conv.output_padding(1))),
        ("conv2d", Shape, x.conv2d(&w, conv.groups(usize::MAX))),
        ("conv2d", Shape, x.conv2d(&w, conv.dilation(2))),
        ("conv2d", Shape, row.conv2d(&w, conv)),
        ("conv2d", Limit, x.conv2d(&w, conv.padding(usize::MAX))),
        ("conv2d", Limit, x.conv2d(&w, conv.padding(1 << 20))),
        ("conv2d", ErrorKind::DType, integers.conv2d(&integers, conv)),
        ("conv1d", Argument, row.conv1d(&row, conv.padding([2, 0]))),
        ("conv_transpose2d", Argument, x.conv_transpose2d(&w, conv.output_padding(usize::MAX))),
        ("conv_transpose2d", Shape, x.conv_transpose2d(&w, conv.padding(3))),
        ("conv_transpose2d", Limit, x.conv_transpose2d(&w, conv.stride(1 << 30))),
        ("max_pool2d", Argument, x.max_pool2d(0, pool)),
        ("max_pool2d", Argument, x.max_pool2d(2, pool.padding(2))),
        ("max_pool2d", Shape, x.max_pool2d(5, pool)),
        ("max_pool2d", Limit, x.max_pool2d(usize::MAX, pool)),
        ("avg_pool2d", Argument, x.avg_pool2d(2, pool.dilation(2))),
        ("resize_nearest", Argument, x.resize_nearest([0, 1])),
        ("resize_nearest", Limit, x.resize_nearest(usize::MAX)),
        ("resize_bilinear", ErrorKind::DType, integers.resize_bilinear(4, Align::Edges)),
    ];
    for (op, kind, result) in cases {
        let error = result.unwrap_err();
        assert_eq!((error.op(), error.kind()), (op, kind), "{error}");
    }
    Ok(())
}

#[test]
fn f16_products_use_cooperative_matrices_only_when_asked_and_sum_in_f32() -> wspore::Result<()> {
    // The last has twice the lanes that lavapipe's subgroups need, as where a driver picks a smaller size than it might.
    for (is_asked, lanes) in [(false, "LANES = 32u"), (true, "LANES = 32u"), (true, "LANES = 64u")] {
        let options = wspore::DeviceOptions::default().cooperative(is_asked).spoil("LANES = 32u", lanes);
        let device = wspore::Device::new(options.verify(true).poison(true))?;
        let random = wspore::Generator::new(0, &device)?;
        let square = random.uniform([2, 72, 72], -1.0..1.0, DType::F16)?;
        for (a, b) in [(1, 1), (2, 1), (1, 2), (2, 2)].into_iter().filter(|_| is_asked) {
            square.transpose(1, a)?.matmul(&square.transpose(1, b)?)?;
        }
        for (a, b) in [([2, 128, 64], [2, 64, 128]), ([3, 70, 50], [1, 50, 130]), ([1, 48, 5000], [1, 5000, 48])] {
            // In f16 a sum of these would stall at 2,048. Verification compares with the host.
            random.uniform(a, 0.9..1.1, DType::F16)?.matmul(&random.uniform(b, 0.9..1.1, DType::F16)?.flip(1)?)?;
        }
        let has_them = device
            .wgpu()
            .is_some_and(|(raw, _)| raw.features().contains(wspore::wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX));
        assert_eq!(device.shaders().iter().any(|shader| shader.name == "product_cooperative"), is_asked && has_them);
        println!("cooperative matrices on {device}: {has_them}");
    }
    Ok(())
}
