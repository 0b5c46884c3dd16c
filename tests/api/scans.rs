//! Running products, exponentials and extremes: lines of many runs, zeros and infinities.

use wspore::{DType, Device, ErrorKind, Result, Tensor, grad, vjp};

use crate::index::both_tilings;
use crate::{assert_close, assert_refused, device, floats, vector};

/// Three levels of runs with software tiles, and two with hardware tiles.
const LONG: usize = 70_000;

type Scan = fn(&Tensor) -> Result<Tensor>;

/// The result, and the gradient of its sum.
fn with_gradient(op: Scan, x: &[f32], device: &Device) -> Result<[Tensor; 2]> {
    let (y, pullback) = vjp(|x: Tensor| op(&x), Tensor::new([x.len()], x, device)?)?;
    Ok([y.clone(), pullback.call(&y.ones_like()?)?])
}

#[test]
fn long_scans_and_their_gradients_agree_with_the_host() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(3);
    let x = Vec::from_iter((0..LONG).map(|_| 1.0 + (rng.f32() - 0.5) / 64.0));
    let ops: [(&str, Scan); 3] =
        [("cumprod", |x| x.cumprod(0)), ("logcumsumexp", |x| x.logcumsumexp(0)), ("cummin", |x| Ok(x.cummin(0)?.0))];
    let devices = both_tilings();
    for (name, op) in ops {
        let want = with_gradient(op, &x, &Device::host())?;
        for device in &devices {
            with_gradient(op, &x, device)?.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, name));
        }
    }
    Ok(())
}

#[test]
fn logcumsumexp_of_a_million_equal_elements_keeps_its_digits() -> Result<()> {
    const COUNT: usize = 1 << 20;
    let [y, slopes] = with_gradient(|x| x.logcumsumexp(0), &vec![3.0; COUNT], &device())?.map(|x| floats(&x));
    // Element i gets 1 / n of each result n from its own on.
    let mut tail = 0.0;
    for at in (0..COUNT).rev() {
        let count = (at + 1) as f64;
        tail += count.recip();
        approx::assert_relative_eq!(f64::from(y[at]), 3.0 + count.ln(), max_relative = 1e-6);
        approx::assert_relative_eq!(f64::from(slopes[at]), tail, max_relative = 1e-4);
    }
    Ok(())
}

#[test]
fn a_zero_holds_against_factors_whose_own_product_overflows() -> Result<()> {
    let x = [&[3.0, 0.0][..], &[2.0; 20_000]].concat();
    for device in both_tilings() {
        let [y, slopes] = with_gradient(|x| x.cumprod(0), &x, &device)?.map(|x| floats(&x));
        assert!(y[0] == 3.0 && y[1..].iter().all(|&y| y == 0.0));
        assert!(slopes[..2] == [1.0, f32::INFINITY] && slopes[2..].iter().all(|&slope| slope == 0.0));
    }
    Ok(())
}

#[test]
fn cumprod_comes_back_from_beyond_the_range_of_f32() -> Result<()> {
    let (big, small) = (2f32.powi(100), 2f32.powi(-100));
    let y = vector([big, -big, small, small, small, small, big], &device()).cumprod(0)?;
    assert_eq!(floats(&y), [big, f32::NEG_INFINITY, -big, -1.0, -small, 0.0, -small]);
    Ok(())
}

#[test]
fn infinities_that_a_loss_ignores_leave_gradients_finite() -> Result<()> {
    let (device, infinity) = (device(), f32::INFINITY);
    let of_product = grad(|x: Tensor| x.cumprod(0)?.slice(..2))(vector([2.0, 3.0, infinity, 5.0], &device))?;
    assert_eq!(floats(&of_product), [4.0, 2.0, 0.0, 0.0]);
    let masked = vector([-infinity, -infinity, 1.0, -infinity, 1.0, infinity], &device);
    let of_sum = grad(|x: Tensor| x.logcumsumexp(0)?.slice(..5))(masked)?;
    assert_close(&of_sum, &vector([0.0, 0.0, 2.5, 0.0, 0.5, 0.0], &device), "logcumsumexp");
    Ok(())
}

#[test]
fn second_derivatives_of_cumprod_are_right_at_zeros() -> Result<()> {
    let last = |x: Tensor| x.cumprod(0)?.at(-1, 0);
    let curvature = grad(|x: Tensor| grad(last)(x)?.at(0, 0))(vector([0.0, 0.0, 5.0], &device()))?;
    assert_eq!(floats(&curvature), [0.0, 5.0, 0.0]);
    Ok(())
}

#[test]
fn the_last_of_equal_extremes_wins_across_runs_and_nan_holds() -> Result<()> {
    let mut x = vec![1f32; 20_000];
    (x[9000], x[17_000]) = (f32::NAN, f32::NAN);
    let want = Vec::from_iter((0..20_000).map(|at| if at < 17_000 { at.min(9000) } else { 17_000 }));
    for device in both_tilings() {
        assert!(Tensor::new([x.len()], &x, &device)?.cummax(0)?.1.to_vec::<i32>()? == want);
    }
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_name_the_scan() -> Result<()> {
    let x = vector([1.0], &Device::host());
    assert_refused(x.cumprod(isize::MIN), ErrorKind::Argument, "cumprod", "out of range");
    assert_refused(x.cast(DType::Bool)?.cumprod(0), ErrorKind::DType, "cumprod", "not bool");
    assert_refused(x.cast(DType::F64)?.cummax(0), ErrorKind::DType, "cummax", "f64");
    assert_refused(x.reshape([])?.logcumsumexp(0), ErrorKind::Argument, "logcumsumexp", "rank 0");
    Ok(())
}
