//! Special functions at the places that random cases never meet.

use wspore::{DType, ErrorKind, Result, Tensor, f16, grad};

use crate::{assert_refused, device, floats, vector};

#[test]
fn whole_powers_of_two_and_ten_are_exact() -> Result<()> {
    let device = device();
    let whole = Vec::from_iter((-126..128).map(|power| power as f32));
    let powers = Tensor::new([whole.len()], &whole[..], &device)?.exp2()?;
    assert_eq!(floats(&powers), Vec::from_iter((-126..128).map(|power| 2f64.powi(power) as f32)));
    assert_eq!(floats(&powers.log2()?), whole);
    let tens = Vec::from_iter((0..=38).map(|power| 10f64.powi(power) as f32));
    assert_eq!(floats(&Tensor::new([tens.len()], tens, &device)?.log10()?), whole[126..=164]);
    Ok(())
}

#[test]
fn derivatives_of_lgamma_are_the_polygamma_functions() -> Result<()> {
    fn derivative(x: &Tensor, order: usize) -> Result<Tensor> {
        if order == 0 { x.lgamma() } else { grad(|x: Tensor| derivative(&x, order - 1))(x.clone()) }
    }
    let x = vector([-2.25, 0.125, 1.0, 30.0], &device());
    // From mpmath.
    let polygammas: [[f32; 4]; 5] = [
        [4.15858e+00, -8.38849e+00, -5.77216e-01, 3.38444e+00],
        [1.93794e+01, 6.53881e+01, 1.64493e+00, 3.38951e-02],
        [1.23897e+02, -1.02575e+03, -2.40411e+00, -1.14877e-03],
        [1.55846e+03, 2.45801e+04, 6.49394e+00, 7.78600e-05],
        [2.44815e+04, -7.86446e+05, -2.48863e+01, -7.91494e-06],
    ];
    for (order, want) in polygammas.into_iter().enumerate() {
        let got = derivative(&x, order + 1)?;
        assert!(got.all_close(vector(want, x.device()), 2e-5, 0.0)?, "order {order}: {got}");
    }
    Ok(())
}

#[test]
fn gradients_of_xlogy_and_hypot_are_zero_at_the_origin() -> Result<()> {
    let zero = vector([0.0], &device());
    let both = |x: Tensor| x.xlogy(&x)? + x.hypot(&x);
    assert_eq!(floats(&grad(both)(zero.clone())?), [0.0]);
    assert_eq!(floats(&grad(grad(both))(zero)?), [0.0]);
    Ok(())
}

#[test]
fn logaddexp_of_equal_infinities_shares_its_gradient() -> Result<()> {
    let x = vector([f32::NEG_INFINITY, 0.0], &device());
    assert_eq!(floats(&grad(|x: Tensor| x.logaddexp(f32::NEG_INFINITY))(x)?), [0.5, 1.0]);
    Ok(())
}

#[test]
fn nan_to_num_never_rounds_a_finite_number_to_infinity() -> Result<()> {
    let x = vector([f32::INFINITY, f32::NEG_INFINITY], &device()).cast(DType::F16)?;
    assert_eq!(x.nan_to_num(0.0, f32::MAX, f32::NEG_INFINITY)?.to_vec::<f16>()?, [f16::MAX, f16::NEG_INFINITY]);
    Ok(())
}

#[test]
fn prelu_takes_one_slope_or_one_for_each_channel() -> Result<()> {
    let device = device();
    let (x, one, two) = (vector([-2.0, 2.0], &device), vector([0.5], &device), vector([0.5, 3.0], &device));
    let scalar = x.at(0, 0)?.prelu(&one)?;
    assert_eq!((scalar.rank(), floats(&scalar)), (0, vec![-1.0]));
    assert_eq!(floats(&x.neg()?.reshape([1, 2, 1])?.prelu(&two)?), [2.0, -6.0]);
    assert_refused(x.prelu(&two), ErrorKind::Shape, "prelu", "axis 1");
    assert_refused(x.reshape([1, 2])?.prelu(&two.reshape([1, 2])?), ErrorKind::Shape, "prelu", "axis 1");
    assert_eq!(x.prelu(&one.cast(DType::F16)?).unwrap_err().kind(), ErrorKind::DType);
    Ok(())
}
