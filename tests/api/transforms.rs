//! `jvp`, `jacobian`, `hessian` and `custom_vjp`, and second derivatives where formulas are apt to break.

use wspore::nn::loss::{CrossEntropyOptions, cross_entropy};
use wspore::prelude::*;
use wspore::{AttentionOptions, ElementwiseOp, PoolOptions};

use crate::{assert_close, assert_refused, device, floats, vector};

type OnTensor<'a> = &'a dyn Fn(Tensor) -> Result<Tensor>;

#[test]
fn a_jacobian_and_a_hessian_have_a_block_for_each_pair_of_tensors() -> Result<()> {
    let device = device();
    let (m, v) = (tensor!([[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]], &device)?, vector([1.0, -1.0, 2.0], &device));
    let f = |(m, v): (Tensor, Option<Tensor>)| Ok((m.matmul(&v.unwrap())?, vec![m.sum(..)?, m.argmax(0)?]));
    let ((product_by_m, product_by_v), others) = jacobian(f)((m.clone(), Some(v.clone())))?;
    assert_close(&product_by_v.unwrap(), &m, "by the vector");
    assert_close(&product_by_m, &(Tensor::eye(2, 2, DType::F32, &device)?.unsqueeze(2)? * &v)?, "by the matrix");
    assert_close(&others[0].0, &m.ones_like()?, "of the sum");
    assert_close(&others[1].0, &Tensor::full([3, 2, 3], 0f32, &device)?, "of integers");

    let [[mm, mv], [vm, vv]] = hessian(|[m, v]: [Tensor; 2]| m.matmul(&v.square()?)?.sum(..))([m, v])?;
    assert_close(&mm, &Tensor::full([2, 3, 2, 3], 0f32, &device)?, "twice by the matrix");
    assert_eq!(floats(&vv), [10.0, 0.0, 0.0, 0.0, 14.0, 0.0, 0.0, 0.0, 18.0]);
    assert_eq!(floats(&mv.i(1)?), [2.0, 0.0, 0.0, 0.0, -2.0, 0.0, 0.0, 0.0, 4.0]);
    assert_close(&vm, &mv.permute([2, 0, 1])?, "the two mixed blocks");
    Ok(())
}

#[test]
fn a_hessian_takes_a_struct_and_a_result_of_any_shape() -> Result<()> {
    struct Point {
        x: Tensor,
        power: f32,
    }
    wspore::tree!(Point { x, power: _ });
    let blocks = hessian(|p: Point| p.x.pow(p.power))(Point { x: vector([1.0, 2.0], &device()), power: 3.0 })?;
    assert_eq!((blocks.len(), blocks[0].x.shape()), (1, &[2, 2, 2][..]));
    let want = [6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 12.0];
    assert_close(&blocks[0].x.flatten(0)?, &vector(want, &Device::host()), "cubes");
    let none = jacobian(|x: Tensor| x.narrow(..0, 0))(vector([1.0, 2.0], &device()))?;
    assert_eq!(none.shape(), [0, 2]);
    Ok(())
}

#[test]
fn tangents_must_match_the_arguments() {
    let (x, f) = (vector([1.0, 2.0], &device()), |x: Vec<Tensor>| x[0].sin());
    let along = |tangents| jvp(f, vec![x.clone()], tangents);
    assert_refused(along(vec![]), ErrorKind::Shape, "jvp", "not nested");
    assert_refused(along(vec![x.sum(..).unwrap()]), ErrorKind::Shape, "jvp", "argument 0");
    assert_refused(along(vec![x.cast(DType::F16).unwrap()]), ErrorKind::DType, "jvp", "argument 0");
    assert_refused(along(vec![vector([1.0, 2.0], &Device::host())]), ErrorKind::Device, "jvp", "argument 0");
}

#[test]
fn the_hessian_of_a_product_is_right_at_zeros() -> Result<()> {
    let h = hessian(|x: Tensor| x.prod(..))(vector([0.0, 2.0, 0.0], &device()))?;
    assert_eq!(floats(&h), [0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn what_is_masked_or_flat_has_second_derivatives_of_zero_and_not_nan() -> Result<()> {
    let device = device();
    let x = tensor!([[1f32, 1.0], [1.0, 1.0]], &device)?;
    let nothing = tensor!([[f32::NEG_INFINITY; 2]; 2], &device)?;
    let ignored = tensor!([-100, -100], &device)?;
    let padding_alone = PoolOptions::default().dilation(3).padding(1).stride(1);
    let cases: [(&str, OnTensor); 6] = [
        ("std", &|x| x.std(.., 0)),
        ("norm", &|x| (x - 1.0)?.norm(..)),
        ("an added mask", &|x| x.attention(&x, &x, AttentionOptions::default().mask(&nothing))),
        ("an offset", &|x| x.attention(&x, &x, AttentionOptions::default().offset(-2))),
        ("ignored labels", &|x| cross_entropy(&x, &ignored, Reduction::Mean)),
        ("a pool", &|x| x.reshape([1, 1, 2, 2])?.max_pool2d(2, padding_alone)),
    ];
    for (name, f) in cases {
        assert!(floats(&hessian(f)(x.clone())?).iter().all(|&h| h == 0.0), "{name}");
        assert!(floats(&jvp(f, x.clone(), x.clone())?.1).iter().all(|&slope| slope == 0.0), "{name}");
    }
    Ok(())
}

#[test]
fn the_logits_of_an_ignored_sample_never_reach_a_second_derivative() -> Result<()> {
    let device = device();
    let (x, labels) = (tensor!([[f32::NEG_INFINITY; 2], [0.0; 2]], &device)?, tensor!([-100, 0], &device)?);
    let h = hessian(|x: Tensor| cross_entropy(&x, &labels, Reduction::Mean))(x)?;
    assert_eq!(floats(&h), [[0.0; 4], [0.0; 4], [0.0, 0.0, 0.25, -0.25], [0.0, 0.0, -0.25, 0.25]].concat());
    assert_eq!(jacobian(Ok::<Tensor, _>)(labels)?.to_vec::<i32>()?, [0; 4]);
    Ok(())
}

#[test]
fn a_rule_may_capture_a_mask_under_any_transform() -> Result<()> {
    let clipped = |x: Tensor| {
        let is_inside = x.abs()?.lt(1.0)?;
        custom_vjp(|x: Tensor| x.round(), move |_, _, grad| is_inside.select(grad, 0.0), x)
    };
    let recomputed = |x| recompute(clipped, x);
    let x = tensor!([[0.2f32, 3.0], [-2.0, -0.7]], &device())?;
    let slopes: [OnTensor; 5] = [
        &vmap(grad(clipped)),
        &grad(vmap(vmap(clipped))),
        &grad(vmap(recomputed)),
        &grad(|x| recompute(vmap(clipped), x)),
        &|x| jacobian(vmap(clipped))(x)?.sum([0, 1]),
    ];
    slopes.into_iter().try_for_each(|f| f(x.clone()).map(|slopes| assert_eq!(floats(&slopes), [1.0, 0.0, 0.0, 1.0])))
}

#[test]
fn a_bad_label_is_reported_by_every_derivative() -> Result<()> {
    let device = device();
    let (x, labels) = (tensor!([[1f32, 2.0]], &device)?, tensor!([2], &device)?);
    for reduction in [Reduction::Mean, Reduction::Sum, Reduction::None] {
        let options = CrossEntropyOptions::from(reduction);
        let loss = |x: Tensor| cross_entropy(&x, &labels, options);
        let per_sample = vmap(grad(loss))(x.unsqueeze(0)?)?;
        for derivative in [hessian(loss)(x.clone())?, jvp(loss, x.clone(), x.clone())?.1, per_sample] {
            assert_eq!(derivative.to_bytes().map_err(|error| error.kind()), Err(ErrorKind::Index), "{reduction:?}");
        }
    }
    Ok(())
}

#[test]
fn a_users_op_has_a_jvp_and_gets_a_second_derivative_from_a_rule() -> Result<()> {
    let wgsl = "fn forward(x: f32) -> f32 { return x * x * x; } fn backward(g: f32, x: f32) -> f32 { return 3.0 * g * x * x; }";
    let cube = ElementwiseOp::new("cube", wgsl)?
        .reference("forward", |x| x[0].powi(3))?
        .reference("backward", |x| 3.0 * x[0] * x[1] * x[1])?;
    let (x, f) = (vector([2.0], &device()), |x: Tensor| cube.call(&[x]));
    assert_eq!(floats(&jvp(f, x.clone(), x.clone())?.1), [24.0]);
    assert_refused(hessian(f)(x.clone()), ErrorKind::Gradient, "cube_backward", "no backward function");
    let ruled = |x| custom_vjp(f, |x, _, grad| (x.square()? * 3.0)? * grad, x);
    assert_eq!(floats(&hessian(ruled)(x)?), [12.0]);
    Ok(())
}

#[test]
fn a_fixed_point_is_differentiated_by_its_equation_to_any_order() -> Result<()> {
    let newton = |a: Tensor| (0..20).try_fold(a.ones_like()?, |y, _| (&y + &a / &y)? * 0.5);
    let root = |a| custom_vjp(newton, |_, y, grad| grad / (y * 2.0), a);
    let a = vector([4.0], &device());
    assert_close(&grad(root)(a.clone())?, &vector([0.25], a.device()), "first");
    assert_close(&grad(grad(root))(a.clone())?, &vector([-1.0 / 32.0], a.device()), "second");
    assert_close(&grad(grad(grad(root)))(a.clone())?, &vector([3.0 / 256.0], a.device()), "third");
    Ok(())
}

#[test]
fn a_rule_gets_zeros_for_an_unused_result_and_may_ignore_integers() -> Result<()> {
    let device = device();
    let (x, ids) = (vector([1.0, 2.0], &device), tensor!([1, 0], &device)?);
    let reversed = |x| {
        let forward = |(x, ids): (Tensor, Tensor)| Ok([x.gather(&ids, 0)?, x]);
        let [swapped, _] = custom_vjp(forward, |_, _, [a, b]| Ok(((b - &a)?, a)), (x, ids.clone()))?;
        swapped * vector([1.0, 10.0], &device)
    };
    assert_eq!(floats(&grad(reversed)(x)?), [-1.0, -10.0]);
    Ok(())
}

#[test]
fn a_rule_that_could_lose_a_gradient_is_an_error() -> Result<()> {
    let x = vector([1.0, 2.0], &device());
    let through = |f: OnTensor, x: Tensor| custom_vjp(f, |_, _, grad| Ok(grad), x);
    let captures = |x: Tensor| through(&|y| (y * &x)?.round(), x.clone());
    let returns = |x: Tensor| through(&|_| Ok(x.clone()), x.clone());
    let inside = |x: Tensor| recompute(|x: Tensor| captures(x.sin()?), x);
    for f in [&captures as &dyn Fn(_) -> _, &returns, &inside, &vmap(captures)] {
        let error = grad(f)(x.clone()).unwrap_err();
        assert!(error.kind() == ErrorKind::Gradient && error.message().contains("forward captures"), "{error}");
    }
    let weight = Parameter::new(x.clone())?;
    let of_weight = weight.value_and_grad(|weight| through(&|y| y * weight, x.clone())?.sum(..));
    assert!(of_weight.unwrap_err().message().contains("pass it as an argument"));
    assert_eq!(floats(&grad(|x: Tensor| through(&|y| y * x.stop_gradient(), x.clone()))(x.clone())?), [1.0, 1.0]);

    let misshapen = grad(|x| custom_vjp(Ok, |_, _, grad: Tensor| grad.sum(..), x))(x.clone());
    assert_refused(misshapen, ErrorKind::Gradient, "custom_vjp", "argument 0");
    let too_few = grad(|x| custom_vjp(Ok, |_, _, _: Vec<Tensor>| Ok(Vec::new()), x))(vec![x]);
    assert_refused(too_few, ErrorKind::Gradient, "custom_vjp", "not nested");
    Ok(())
}

#[test]
fn a_panic_closes_every_level() -> Result<()> {
    let x = vector([1.0, 2.0], &device());
    let nested = grad(vmap(|x| recompute(|_: Tensor| -> Result<Tensor> { panic!("on purpose") }, x)));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| nested(x.clone()))).is_err());
    let compiled = jit(|x: Tensor| x * 2.0);
    assert_eq!(floats(&compiled.call(x.clone())?), [2.0, 4.0]);
    assert_eq!(x.device().counters().recordings, 1);
    Ok(())
}
