//! Fake quantisation and batch-norm folding, by MindSpore's formulas. Its CPU has none of these kernels.

use wspore::{DType, ErrorKind, FakeQuantOptions, Generator, Result, Tensor, grad, jit, tensor, vjp};

use crate::{assert_close, assert_refused, device, floats, vector};

const INF: f32 = f32::INFINITY;

fn bits(bits: u32) -> FakeQuantOptions {
    FakeQuantOptions::default().bits(bits)
}

#[test]
fn the_range_is_nudged_to_hold_zero_and_passes_the_gradient_only_within() -> Result<()> {
    let device = device();
    // The options, the range, and that nudged. Every step is a quarter.
    let rows = [
        (bits(8), [-10.0, 53.75], [-10.0, 53.75]),
        (bits(8), [-0.0625, 63.6875], [0.0, 63.75]),
        (bits(8), [-0.125, 63.625], [-0.25, 63.5]),
        (bits(8), [2.0, 65.75], [0.0, 63.75]),
        (bits(8).narrow_range(true), [-0.125, 63.375], [-0.25, 63.25]),
        (bits(4), [-5.0, -1.25], [-3.75, 0.0]),
        (bits(4).symmetric(true), [-0.5, 1.875], [-2.0, 1.75]),
        (bits(4).symmetric(true).narrow_range(true), [-1.75, 0.5], [-1.75, 1.75]),
        (bits(16), [0.0, 16383.75], [0.0, 16383.75]),
    ];
    for (options, range, [low, high]) in rows {
        let [min, max] = range.map(|end| vector([end], &device));
        let x = vector([-INF, low - 0.01, low, low + 0.12, low + 0.125, high, high + 0.01, INF], &device);
        let (y, pullback) = vjp(|x: Tensor| x.fake_quant(&min, &max, options), x.clone())?;
        assert_eq!(floats(&y), [low, low, low, low, low + 0.25, high, high, high], "{options:?} {range:?}");
        assert_eq!(floats(&pullback.call(&x.full_like(3.0)?)?), [0.0, 0.0, 3.0, 3.0, 3.0, 3.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn each_channel_has_a_range_of_its_own_and_hides_no_nan() -> Result<()> {
    let device = device();
    let (min, max) = (vector([0.0, -6.0, 0.0, 0.0, f32::NAN], &device), vector([3.0, 0.0, 0.0, INF, 1.0], &device));
    let x = vector([-2.75, 1.25, f32::NAN], &device).broadcast_to([5, 3])?;
    let y = x.fake_quant(&min, &max, bits(2).per_channel(0))?.nan_to_num(9.0, INF, -INF)?;
    assert_eq!(floats(&y), [[0.0, 1.0, 9.0], [-2.0, 0.0, 9.0], [0.0, 0.0, 9.0], [9.0; 3], [9.0; 3]].concat());
    Ok(())
}

#[test]
fn a_range_moves_towards_the_extremes_and_keeps_zero() -> Result<()> {
    let device = device();
    let x = tensor!([[[1f32, 9.0], [-8.0, -4.0]], [[2.0, 3.0], [-6.0, -5.0]]], &device)?;
    let ends = |(min, max): (Tensor, Tensor)| [floats(&min), floats(&max)].concat();
    let (min, max) = (vector([-1.0, -4.0], &device), vector([1.0, 1.0], &device));
    assert_eq!(ends(x.update_range(&min, &max, 0.25, bits(8).per_channel(1))?), [-0.5, -5.0, 3.0, 0.0]);
    assert_eq!(ends(x.update_range(&vector([INF], &device), &vector([-INF], &device), 1.0, bits(8))?), [-8.0, 9.0]);
    Ok(())
}

#[test]
fn ranges_and_options_that_make_no_grid_are_errors() -> Result<()> {
    let device = device();
    let (x, one, zero) = (vector([1.0, 2.0], &device), vector([1.0], &device), vector([0.0], &device));
    let (argument, shape) = (ErrorKind::Argument, ErrorKind::Shape);
    assert_refused(x.fake_quant(&one, &zero, bits(8))?.to_vec::<f32>(), argument, "fake_quant", "above its max");
    assert_refused(x.fake_quant(&zero, &one, bits(32)), argument, "fake_quant", "bits");
    assert_refused(x.fake_quant(&zero, &one, bits(8).per_channel(1)), argument, "fake_quant", "axis");
    assert_refused(x.fake_quant(&zero, &one, bits(8).per_channel(0)), shape, "fake_quant", "min must be a vector");
    assert_refused(x.fake_quant(&zero, &x, bits(8)), shape, "fake_quant", "max must be one");
    assert_refused(x.cast(DType::I32)?.fake_quant(&zero, &one, bits(8)), ErrorKind::DType, "fake_quant", "i32");
    assert_refused(x.update_range(&zero, &one, f32::NAN, bits(8)), argument, "update_range", "momentum");
    assert_refused(x.narrow(..0, 0)?.update_range(&zero, &one, 1.0, bits(8)), shape, "update_range", "");
    let (row, flag) = (x.unsqueeze(0)?, tensor!(false, &device)?);
    assert_refused(row.batch_norm_fold(&x, &x, &flag, 0.1, 0.0), shape, "batch_norm_fold", "more than one");
    assert_refused(row.batch_norm_fold(&x, &x, &one, 0.1, 0.0), ErrorKind::DType, "batch_norm_fold", "bool");
    assert_refused(row.correction_mul(&x, &x, 0), shape, "correction_mul", "vector");
    Ok(())
}

#[test]
fn a_folded_layer_is_the_layer_with_its_batch_norm_until_a_replay_freezes_it() -> Result<()> {
    const EPS: f32 = 1e-3;
    let random = Generator::new(0, &device())?;
    let draw = |shape: &[usize]| random.uniform(shape, 0.5..2.0, DType::F32);
    let (x, weight, seed) = (draw(&[8, 4])?, draw(&[4, 4])?, draw(&[8, 4])?);
    let (scale, shift, mean, variance) = (draw(&[4])?, draw(&[4])?, draw(&[4])?, draw(&[4])?);
    let folded = |weight: &Tensor, is_frozen: &Tensor| {
        let (fold, mean, variance) = x.matmul(weight)?.batch_norm_fold(&mean, &variance, is_frozen, 0.1, EPS)?;
        let y = x.matmul(&weight.correction_mul(&scale, &fold.running_std, 1)?)?;
        Ok((y.batch_norm_correct(&scale, &shift, &fold, is_frozen)?, fold, mean, variance))
    };
    let compiled = jit(|is_frozen: Tensor| folded(&weight, &is_frozen)).strict(true);
    let (z, flag) = (x.matmul(&weight)?, |value: bool| tensor!(value, random.device()));

    let (y, fold, next_mean, next_variance) = compiled.call(flag(false)?)?;
    assert_close(&y, &z.batch_norm(&scale, &shift, EPS)?.0, "training");
    assert_close(&fold.batch_std, &(z.var(0, 0)? + EPS)?.sqrt()?, "the batch's deviation");
    assert_close(&next_mean, &((&mean * 0.9)? + z.mean(0)? * 0.1)?, "the next mean");
    assert_close(&next_variance, &((&variance * 0.9)? + z.var(0, 1)? * 0.1)?, "the next variance");
    let got = grad(|weight: Tensor| folded(&weight, &flag(false)?)?.0 * &seed)(weight.clone())?;
    let want = grad(|weight: Tensor| x.matmul(&weight)?.batch_norm(&scale, &shift, EPS)?.0 * &seed)(weight.clone())?;
    assert_close(&got, &want, "the gradient");

    let (y, fold, next_mean, next_variance) = compiled.call(flag(true)?)?;
    assert_close(&y, &z.batch_norm_with(&scale, &shift, &mean, &variance, EPS)?, "frozen");
    assert_eq!([floats(&fold.batch_mean), floats(&fold.batch_std)], [[0.0; 4], [1.0; 4]]);
    assert_eq!([floats(&next_mean), floats(&next_variance)], [floats(&mean), floats(&variance)]);
    Ok(())
}
