//! `grid_sample`, `affine_grid`, `crop_and_resize` and `roi_align`.

use fastrand::Rng;
use wspore::{
    Align, CropOptions, DType, Device, ErrorKind, GridSampleOptions, Result, RoiAlignOptions, SampleMode,
    SamplePadding, Tensor, autocast, grad, tensor,
};

use super::{HOST, assert_as_on_the_host, uniform};
use crate::{assert_close, assert_refused, device, floats, vector};

/// The images that MindSpore 2 was given on its CPU.
fn squares(device: &Device) -> Result<Tensor> {
    Tensor::new([2, 1, 3, 4], Vec::from_iter((0..24).map(|k| (k * k % 17) as f32)), device)
}

#[test]
fn crops_are_mindspores() -> Result<()> {
    let device = device();
    let theirs = tensor!([[0f32, 0.0, 1.0, 1.0], [0.9, 0.8, 0.2, -0.3], [0.25, 0.1, 1.2, 0.5]], &device)?;
    let (boxes, images) = (theirs.gather(&tensor!([1, 0, 3, 2], &device)?, 1)?, tensor!([1, 0, 1], &device)?);
    let crop = |mode, size: [usize; 2]| {
        let options = CropOptions::default().mode(mode).extrapolation(-7.0);
        squares(&device)?.crop_and_resize(&boxes, &images, size, options)?.flatten(0)
    };
    let bilinear = [8., 12.5, 4., 9., 12., 2., 9.28, 12.4, -7., 6.48, 4.45, -7., 5.55, 7.65, 6.5, -7., -7., -7.];
    let nearest = [8., 9., 4., 9., 8., 2., 15., 13., -7., 4., 1., -7., 1., 0., 1., -7., -7., -7.];
    assert_close(&crop(SampleMode::Linear, [2, 3])?, &vector(bilinear, &device), "bilinear");
    assert_close(&crop(SampleMode::Linear, [1, 1])?, &vector([0.5, 10.3, 6.94], &device), "the middle");
    assert_eq!(floats(&crop(SampleMode::Nearest, [2, 3])?), nearest);
    assert_eq!(floats(&crop(SampleMode::Nearest, [1, 1])?), [1.0, 8.0, 0.0]);
    Ok(())
}

#[test]
fn a_crop_of_the_whole_image_never_extrapolates() -> Result<()> {
    let device = device();
    let (x, whole) = (Tensor::full([1, 1, 12, 30], 1f32, &device)?, tensor!([[0f32, 0.0, 1.0, 1.0]], &device)?);
    for size in 2..40 {
        let crop = x.crop_and_resize(&whole, &tensor!([0], &device)?, size, CropOptions::default())?;
        assert_close(&crop, &crop.ones_like()?, "a crop of ones");
    }
    Ok(())
}

#[test]
fn roi_align_is_mindspores_in_both_end_modes() -> Result<()> {
    let device = device();
    let (boxes, images) = (tensor!([[1f32, 0.5, 5.0, 3.0], [2.0, 2.0, 2.5, 2.5]], &device)?, tensor!([1, 0], &device)?);
    let options = RoiAlignOptions::default().scale(0.5).samples(2);
    let pool = |boxes: &Tensor, options| squares(&device)?.roi_align(boxes, &images, 2, options)?.flatten(0);
    let plain = [6.320312, 4.75, 2.851562, 2.5625, 8.25, 6.25, 11.75, 11.75];
    assert_close(&pool(&boxes, options)?, &vector(plain, &device), "end mode 0");
    let moved = ((boxes + vector([0.0, 0.0, 1.0, 1.0], &device))? + 1.0)?;
    let longer = [4.501953, 3.6875, 7.783203, 4.164062, 8.09375, 6.40625, 10.53125, 9.96875];
    assert_close(&pool(&moved, options.aligned(true))?, &vector(longer, &device), "end mode 1");
    Ok(())
}

#[test]
fn roi_align_reads_and_spreads_past_the_loop_cap() -> Result<()> {
    let (host, mut rng) = (HOST.clone(), Rng::with_seed(1));
    let mut check = |shape: &[usize], boxes: Tensor, size: [usize; 2], samples, what| {
        let images = Tensor::full([boxes.shape()[0]], 0, &host)?;
        let options = RoiAlignOptions::default().samples(samples).aligned(true);
        let inputs = [uniform(shape, [0.0, 1.0], &mut rng), boxes, images];
        assert_as_on_the_host(&inputs, what, &|x| x[0].roi_align(&x[1], &x[2], size, options))
    };
    let whole = tensor!([[-3.1f32, 0.2, 299.3, 261.7]], &host)?;
    check(&[1, 1, 260, 300], whole.clone(), [1, 1], 0, "a bin of 78,000 pixels")?;
    check(&[1, 1, 260, 300], whole, [2, 1], 3, "sparse samples")?;
    let tiny = uniform(&[1500, 4], [1.0, 1.9], &mut Rng::with_seed(2));
    check(&[1, 1, 3, 3], tiny, [7, 7], 1, "73,500 bins on one pixel")
}

#[test]
fn roi_align_takes_huge_boxes_and_passes_nan_on() -> Result<()> {
    let device = device();
    let boxes = tensor!([[-3e4f32, -3e4, 3e4, 3e4], [0.0, 0.0, 1e30, 1e30], [0.0, f32::NAN, 1.0, 1.0]], &device)?;
    let (x, images) = (Tensor::full([1, 1, 2, 2], 1e8f32, &device)?, Tensor::full([3], 0, &device)?);
    let pooled = floats(&x.roi_align(&boxes, &images, 1, RoiAlignOptions::default())?);
    // Three samples a side lie within a pixel of the image.
    assert!((pooled[0] - 0.25).abs() < 1e-3 && pooled[1] == 0.0 && pooled[2].is_nan(), "{pooled:?}");
    Ok(())
}

#[test]
fn a_pixel_that_every_place_reads_gets_its_whole_gradient() -> Result<()> {
    let device = device();
    let (x, far) = (Tensor::full([1, 1, 2, 2], 0f32, &device)?, Tensor::full([1, 300, 250, 2], 5f32, &device)?);
    let options = GridSampleOptions::default().mode(SampleMode::Nearest).padding(SamplePadding::Edge);
    assert_eq!(floats(&grad(|x: Tensor| x.grid_sample(&far, options)?.sum(..))(x)?), [0.0, 0.0, 0.0, 75_000.0]);
    Ok(())
}

#[test]
fn a_large_gradient_is_scattered_in_parts_that_miss_no_tap() -> Result<()> {
    let (device, [channels, points]) = (device(), [256, 260]);
    let (x, middle) =
        (Tensor::full([1, channels, 4, 4, 4], 0f32, &device)?, Tensor::full([1, 1, 1, points, 3], 0f32, &device)?);
    let options = GridSampleOptions::default().mode(SampleMode::Cubic);
    let gradient = grad(|x: Tensor| x.grid_sample(&middle, options)?.sum(..))(x)?;
    let halfway = [-0.09375, 0.59375, 0.59375, -0.09375];
    let want =
        Vec::from_iter((0..64).map(|at| halfway[at / 16] * halfway[at / 4 % 4] * halfway[at % 4] * points as f32));
    assert_close(&gradient.at(-1, 1)?.flatten(0)?, &Tensor::new([64], want, &device)?, "the last channel");
    Ok(())
}

#[test]
fn a_place_that_is_nan_gives_nan_and_an_infinite_one_is_outside() -> Result<()> {
    let device = device();
    let x = tensor!([[[[1f32, 2.0], [3.0, 4.0]]]], &device)?;
    let grid = tensor!([[[[f32::NAN, 9.0], [f32::INFINITY, f32::NEG_INFINITY]]]], &device)?;
    for mode in [SampleMode::Nearest, SampleMode::Linear, SampleMode::Cubic] {
        for (padding, outside) in [(SamplePadding::Zeros, 0.0), (SamplePadding::Edge, 2.0)] {
            let y = floats(&x.grid_sample(&grid, GridSampleOptions::default().mode(mode).padding(padding))?);
            assert!(y[0].is_nan() && y[1] == outside, "{mode:?} with {padding:?}: {y:?}");
        }
    }
    Ok(())
}

#[test]
fn autocast_keeps_a_grid_in_f32() -> Result<()> {
    let device = device();
    let (x, identity) = (squares(&device)?, tensor!([[1f32, 0.0, 0.0], [0.0, 1.0, 0.0]], &device)?);
    let y = autocast(DType::BF16, || {
        let grid = identity.broadcast_to([2, 2, 3])?.affine_grid([3, 4], Align::Edges)?;
        x.cast(DType::BF16)?.grid_sample(&grid, GridSampleOptions::default())
    })?;
    assert_close(&y, &x, "the identity");
    Ok(())
}

#[test]
fn warps_and_crops_refuse_what_they_cannot_read() -> Result<()> {
    let device = device();
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &device);
    let (x, boxes, first) = (zeros(&[1, 1, 2, 2])?, zeros(&[1, 4])?, tensor!([0], &device)?);
    let warp = |x: &Tensor, grid: &Tensor| x.grid_sample(grid, GridSampleOptions::default());
    assert_refused(warp(&zeros(&[1, 1, 0, 2])?, &x), ErrorKind::Shape, "grid_sample", "with a pixel");
    assert_refused(warp(&x, &x.cast(DType::F16)?), ErrorKind::DType, "grid_sample", "f16");
    let origins = GridSampleOptions::default().align(Align::Origins);
    assert_refused(x.grid_sample(&x, origins), ErrorKind::Argument, "grid_sample", "edges or corners");
    let affine = |size: [usize; 2]| zeros(&[1, 2, 3])?.affine_grid(size, Align::Edges);
    assert_refused(affine([0, 1]), ErrorKind::Argument, "affine_grid", "positive");
    assert_refused(affine([usize::MAX, 2]), ErrorKind::Limit, "affine_grid", "limit");

    let crop = |x: &Tensor, images: &Tensor, size| x.crop_and_resize(&boxes, images, size, CropOptions::default());
    assert_refused(crop(&x, &first, 0), ErrorKind::Argument, "crop_and_resize", "positive");
    assert_refused(crop(&x, &first, usize::MAX), ErrorKind::Limit, "crop_and_resize", "limit");
    assert_refused(crop(&x, &zeros(&[1])?, 1), ErrorKind::DType, "crop_and_resize", "integers");
    assert_refused(crop(&x, &tensor!([-1], &device)?, 1)?.to_bytes(), ErrorKind::Index, "crop_and_resize", "-1");
    assert_refused(crop(&zeros(&[0, 1, 2, 2])?, &first, 1)?.to_bytes(), ErrorKind::Index, "crop_and_resize", "size 0");

    let (pool, options) = (|options| x.roi_align(&boxes, &first, 1, options), RoiAlignOptions::default());
    assert_refused(pool(options.scale(f32::NAN)), ErrorKind::Argument, "roi_align", "finite");
    assert_refused(pool(options.samples(usize::MAX)), ErrorKind::Argument, "roi_align", "samples");
    Ok(())
}
