//! The rules of `grad` and `vjp` that hold for every op.

use wspore::{DType, ErrorKind, Result, Tensor, grad, jit, vjp};

use crate::{device, floats, vector};

#[test]
fn gradients_are_nested_as_the_arguments_are() -> Result<()> {
    let device = device();
    let (x, count) = (vector([2.0], &device), Tensor::full([1], 5, &device)?);
    type Arguments = (Vec<Tensor>, [Tensor; 2], Option<Tensor>);
    let f = |(list, [unused, count], absent): Arguments| {
        Ok((vec![(&list[0] * &x)?, (&list[1] * count.cast(DType::F32))?], absent, unused.sign()?))
    };
    let (list, [unused, count], absent) = grad(f)((vec![x.clone(), x.clone()], [x.clone(), count], None))?;
    // The captured `x` is a constant, though it is also both arguments.
    assert_eq!([&list[0], &list[1], &unused].map(floats), [[2.0], [5.0], [0.0]]);
    assert_eq!((count.to_vec::<i32>()?, absent.is_none()), (vec![0], true));
    Ok(())
}

#[test]
fn a_pullback_is_reusable_and_checks_its_seeds() -> Result<()> {
    let device = device();
    let (_, pullback) = vjp(|x: Tensor| Ok(vec![x.square()?]), vector([3.0], &device))?;
    for seed in [1.0, 10.0] {
        assert_eq!(floats(&pullback.call(&vec![vector([seed], &device)])?), [6.0 * seed]);
    }
    let kind = |seeds| pullback.call(&seeds).unwrap_err().kind();
    assert_eq!((kind(vec![]), kind(vec![vector([1.0, 1.0], &device)])), (ErrorKind::Shape, ErrorKind::Shape));
    assert_eq!(kind(vec![Tensor::full([1], 1, &device)?]), ErrorKind::DType);
    Ok(())
}

#[test]
fn a_hessian_vector_product_runs_through_a_gather_a_matmul_and_a_sum() -> Result<()> {
    let device = device();
    let (matrix, picks) = (vector([1.0, 2.0, 3.0, 4.0], &device).reshape([2, 2])?, Tensor::new([2], [1, 1], &device)?);
    // f = (3 x₁)³ + (7 x₁)³ = 370 x₁³, whose Hessian has only 2220 x₁.
    let f = |x: Tensor| matrix.matmul(&x.gather(&picks, 0)?)?.pow(3.0)?.sum(..);
    let product = jit(|(x, v): (Tensor, Tensor)| grad(|x: Tensor| grad(f)(x)? * &v)(x));
    for x in [0.5, 2.0] {
        let got = floats(&product.call((vector([9.0, x], &device), vector([5.0, 0.1], &device)))?);
        approx::assert_relative_eq!(got[..], [0.0, 222.0 * x], max_relative = 1e-4);
    }
    Ok(())
}

#[test]
fn nested_gradients_keep_their_variables_apart() -> Result<()> {
    // d/dx (x * d/dy (x + y)) is 1, and would be 2 if the inner gradient took x for y.
    let f = |x: Tensor| &x * grad(|y: Tensor| &x + y)(x.clone());
    assert_eq!(floats(&grad(f)(vector([1.0], &device()))?), [1.0]);
    Ok(())
}
