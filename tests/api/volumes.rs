//! Convolution, pooling and resizing of volumes, and windows of any length.

use wspore::{
    Align, Conv3dOptions, ConvOptions, DType, Device, ErrorKind, Pool3dOptions, PoolOptions, ResizeOptions, Result,
    Tensor, vjp,
};

use crate::linalg::{matches_host, whole};
use crate::{assert_close, assert_refused, device, floats};

/// Checks `run` and its gradient against the host. The inputs have many ties, and the seed is positive, so that a
/// missing term cannot cancel.
#[track_caller]
fn agrees_with_host(device: &Device, shape: &[usize], run: impl Fn(Tensor) -> Result<Tensor>) -> Result<()> {
    let results = |device: &Device| {
        let (y, pullback) = vjp(&run, (whole(shape, device)? + 1)?)?;
        Ok([pullback.call(&(whole(y.shape(), device)? + 4)?)?, y])
    };
    let ([slope, y], [want_slope, want_y]) = (results(device)?, results(&Device::host())?);
    assert_close(&y, &want_y, "the result");
    assert_close(&(slope * 1e4)?, &(want_slope * 1e4)?, "the gradient");
    Ok(())
}

#[test]
fn conv3d_is_right_in_tiles_with_phases() -> Result<()> {
    let options = Conv3dOptions::default().stride([3, 1, 2]).dilation([2, 1, 2]).padding([[2, 0], [1, 1], [0, 3]]);
    matches_host(&[[&[2, 17, 7, 4, 6], &[18, 17, 3, 2, 2]]], |x, weight| x.conv3d(weight, options))
}

#[test]
fn a_pool_reads_a_long_signal_whole() -> Result<()> {
    let (device, signal) = (device(), [1, 1, 1, 300_000]);
    agrees_with_host(&device, &signal, |x| x.adaptive_avg_pool2d(1))?;
    agrees_with_host(&device, &signal, |x| x.adaptive_max_pool2d(1))?;
    agrees_with_host(&device, &[1, 2, 70_001, 1], |x| x.adaptive_avg_pool2d([3, 2]))?;
    let options = PoolOptions::default().stride([1, 30_000]).padding([0, 9_000]).count_padding(false);
    agrees_with_host(&device, &[1, 1, 1, 100_000], |x| x.avg_pool2d([1, 70_000], options))
}

#[test]
fn a_max_pool_finds_a_winner_in_any_part_of_a_large_window() -> Result<()> {
    let (device, count) = (device(), 300 * 300 * 3);
    for (at, peak) in [(0, 1.0), (123_456, f32::NAN), (count - 1, 1.0)] {
        let mut values = vec![0f32; count];
        values[at] = peak;
        let x = Tensor::new([1, 1, 300, 300, 3], values, &device)?;
        let sliding = |x: Tensor| x.max_pool3d([300, 300, 3], Pool3dOptions::default());
        for (y, pullback) in [vjp(sliding, x.clone())?, vjp(|x: Tensor| x.adaptive_max_pool3d(1), x.clone())?] {
            assert_eq!(format!("{:?}", floats(&y)), format!("{:?}", [peak]));
            assert_eq!(floats(&pullback.call(&y.ones_like()?)?).iter().position(|&slope| slope == 1.0), Some(at));
        }
    }
    Ok(())
}

#[test]
fn indices_of_a_large_window_name_the_first_of_equal_values() -> Result<()> {
    let mut values = vec![0f32; 2 * 3 * 2000];
    for at in [2000 + 1999, 2 * 2000 + 5, 6000 + 300, 6000 + 1500] {
        values[at] = 1.0;
    }
    let x = Tensor::new([1, 2, 3, 2000], values, &device())?;
    let (_, indices) = x.max_pool2d_with_indices([3, 1999], PoolOptions::default().stride(1))?;
    assert_eq!(indices.to_vec::<i32>()?, [4005, 3999, 300, 300]);
    Ok(())
}

#[test]
fn the_gradient_of_a_great_enlargement_is_complete() -> Result<()> {
    let device = device();
    for options in [ResizeOptions::nearest(), ResizeOptions::linear(), ResizeOptions::cubic()] {
        agrees_with_host(&device, &[1, 1, 1, 1], |x| x.resize([1, 100_000], options))?;
    }
    agrees_with_host(&device, &[1, 1, 1, 1], |x| x.adaptive_max_pool2d([300, 300]))
}

#[test]
fn antialiasing_weighs_every_pixel_of_a_long_axis() -> Result<()> {
    let device = device();
    let options = ResizeOptions::linear().antialias(true);
    agrees_with_host(&device, &[1, 1, 2, 70_000], |x| x.resize([3, 2], options))?;
    let flat = Tensor::new([1, 1, 2, 70_000], vec![3f32; 140_000], &device)?.resize([3, 2], options)?;
    assert_close(&flat, &flat.full_like(3)?, "a flat image");
    Ok(())
}

#[test]
fn positions_between_long_axes_are_exact() -> Result<()> {
    let device = device();
    agrees_with_host(&device, &[1, 1, 1, 100_003], |x| x.resize_bilinear([1, 70_001], Align::Edges))?;
    let ramp = Tensor::arange(0, 100_003, 1, &device)?.reshape([1, 1, 1, 100_003])?;
    let want = (0..70_001i64).map(|at| (at * 100_003 / 70_001) as i32);
    assert!(ramp.resize_nearest([1, 70_001])?.to_vec::<i32>()?.into_iter().eq(want));
    Ok(())
}

#[test]
fn padding_and_dilation_cost_nothing_however_wide() -> Result<()> {
    let (device, wide) = (device(), PoolOptions::default().padding(1 << 28));
    agrees_with_host(&device, &[1, 1, 3, 4], |x| x.max_pool2d((1 << 29) + 1, wide))?;
    let distant = PoolOptions::default().stride(1).dilation([1, 100_000]);
    agrees_with_host(&device, &[1, 1, 1, 200_000], |x| x.max_pool2d([1, 2], distant))
}

#[test]
fn fold_counts_the_patches_that_hold_each_pixel() -> Result<()> {
    let patches = Tensor::ones([1, 33 * 33, 33 * 33], DType::F32, &device())?;
    let along = |at: usize| (at + 1).min(65 - at) as f32;
    let want: Vec<_> = (0..65 * 65).map(|at| along(at / 65) * along(at % 65)).collect();
    assert_eq!(floats(&patches.fold(65, 33, ConvOptions::default())?), want);
    Ok(())
}

#[test]
fn a_product_with_the_patches_is_the_convolution() -> Result<()> {
    let host = Device::host();
    let (x, weight) = (whole(&[2, 3, 6, 7], &host)?, whole(&[4, 3, 2, 3], &host)?);
    let options = ConvOptions::default().stride([2, 1]).dilation([1, 2]).padding([[0, 1], [2, 0]]);
    let patches = x.to_device(&device())?.unfold([2, 3], options)?.to_device(&host)?;
    assert_eq!(floats(&weight.flatten(1)?.matmul(&patches)?), floats(&x.conv2d(&weight, options)?));
    Ok(())
}

#[test]
fn a_resize_to_the_same_size_keeps_an_infinity_to_itself() -> Result<()> {
    let values = [1.0, f32::INFINITY, 2.0, 3.0];
    assert_eq!(floats(&Tensor::new([1, 1, 1, 4], values, &device())?.resize_bicubic([1, 4], Align::Edges)?), values);
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_name_the_op_and_the_reason() -> Result<()> {
    use ErrorKind::{Argument, Limit, Shape};
    let device = device();
    let (x, image) = (whole(&[1, 2, 3, 3, 3], &device)?, whole(&[1, 2, 3, 3], &device)?);
    let (row, integers) = (whole(&[1, 1, 4], &device)?, Tensor::full([1, 1, 2, 2], 1, &device)?);
    let (conv3d, conv, pool) = (Conv3dOptions::default(), ConvOptions::default(), Pool3dOptions::default());
    let (nearest, smooth) = (ResizeOptions::nearest(), ResizeOptions::cubic().antialias(true));
    let cases = [
        ("conv3d", Shape, "depth, height, width", image.conv3d(&x, conv3d)),
        ("conv3d", Shape, "needs rank 5", x.conv3d(&image, conv3d)),
        ("conv3d", Limit, "past the limit", x.conv3d(&x, conv3d.padding(1 << 12))),
        ("conv_transpose3d", Shape, "needs 1 channels", x.conv_transpose3d(&x, conv3d)),
        ("conv_transpose1d", Argument, "two axes", row.conv_transpose1d(&row, conv.output_padding([1, 0]))),
        ("max_pool3d", Limit, "past the limit", x.max_pool3d(usize::MAX, pool)),
        ("avg_pool3d", Argument, "[2, 1, 1]", x.avg_pool3d(1, pool.dilation([2, 1, 1]))),
        ("adaptive_max_pool3d", Shape, "depth", image.adaptive_max_pool3d(1)),
        ("adaptive_max_pool2d", Limit, "past the limit", image.adaptive_max_pool2d(usize::MAX)),
        ("adaptive_avg_pool3d", Limit, "past the limit", x.adaptive_avg_pool3d(1 << 20)),
        ("resize", Argument, "1, 2 or 3 axes", x.resize([2; 4], nearest)),
        ("resize", Shape, "length", image.resize([2], nearest)),
        ("resize", Argument, "antialiasing", image.resize([2, 2], nearest.antialias(true))),
        ("resize", ErrorKind::DType, "i32", integers.resize([1, 1], smooth)),
        ("resize", Limit, "past the limit", image.resize([usize::MAX; 2], smooth)),
        ("unfold", Argument, "groups", image.unfold(2, conv.groups(2))),
        ("unfold", Limit, "past the limit", image.unfold(1 << 20, conv.padding(1 << 20))),
        ("fold", Shape, "channels * 4, 4", row.fold(3, 2, conv)),
        ("fold", Argument, "is empty", row.fold([0, 4], 1, conv)),
        ("fold", Limit, "past the limit", row.fold(usize::MAX, 1, conv)),
        ("local_response_norm", Argument, "finite", x.local_response_norm(3, f32::NAN, 0.75, 1.0)),
        ("local_response_norm", Limit, "past the limit", x.local_response_norm(usize::MAX, 1.0, 0.75, 1.0)),
        ("local_response_norm", ErrorKind::DType, "i32", integers.local_response_norm(3, 1.0, 0.75, 1.0)),
    ];
    for (op, kind, reason, result) in cases {
        assert_refused(result, kind, op, reason);
    }
    Ok(())
}
