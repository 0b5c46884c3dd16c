//! Solvers and factorisations on hard matrices, at real sizes.

use wspore::{DType, Device, DeviceOptions, ErrorKind, Generator, Result, Tensor, Tiles, Triangle, autocast, grad};
use wspore::{jacobian, tensor};

use crate::{assert_close, assert_refused, device, floats};

fn t(x: &Tensor) -> Tensor {
    x.transpose(-2, -1).unwrap()
}

/// The greatest Frobenius norm of a matrix of `got - want`, over that of `want`. Both are scaled first, so any size serves.
fn error(got: &Tensor, want: &Tensor) -> Result<f32> {
    let peak = want.abs()?.max(..)?.item::<f32>()?.max(f32::MIN_POSITIVE);
    let norm = |x: &Tensor| (x / peak)?.norm([-2, -1]);
    (norm(&(got - want)?)? / norm(want)?.maximum(1e-20)?)?.max(..)?.item()
}

#[track_caller]
fn assert_rebuilds(what: &str, got: Result<Tensor>, want: &Tensor) {
    let error = error(&got.unwrap(), want).unwrap();
    println!("{what} of {:?}: {error:.1e}", want.shape());
    assert!(error < 1e-4, "{what} of {:?} is off by {error}", want.shape());
}

#[track_caller]
fn assert_orthonormal(what: &str, columns: &Tensor) {
    let side = columns.shape()[columns.rank() - 1];
    let identity = Tensor::eye(side, side, DType::F32, columns.device()).unwrap();
    let worst: f32 = (t(columns).matmul(columns) - identity).and_then(|x| x.abs()?.max(..)?.item()).unwrap();
    println!("{what}: {worst:.1e} from orthonormal");
    assert!(worst < 1e-4, "{what} is {worst} from orthonormal");
}

fn check_general(name: &str, a: &Tensor) -> Result<()> {
    let (l, u, rows) = a.lu()?;
    let permuted = a.gather_elements(&rows.unsqueeze(-1)?.broadcast_to(a.shape())?, -2)?;
    assert_rebuilds(&format!("{name}: lu"), l.matmul(&u), &permuted);
    let (q, r) = a.qr()?;
    assert_rebuilds(&format!("{name}: qr"), q.matmul(&r), a);
    assert_orthonormal(&format!("{name}: q"), &q);
    assert!(r.diagonal(0, [-2, -1])?.ge(0.0)?.all(..)?.item::<bool>()?, "{name}");
    let (u, s, vt) = a.svd()?;
    assert_rebuilds(&format!("{name}: svd"), (&u * s.unsqueeze(-2)?)?.matmul(&vt), a);
    assert_orthonormal(&format!("{name}: u"), &u);
    assert_orthonormal(&format!("{name}: v"), &t(&vt));
    assert!(floats(&s).chunks(s.shape()[s.rank() - 1]).all(|s| s.is_sorted_by(|a, b| a >= b && *b >= 0.0)), "{name}");
    Ok(())
}

fn check_symmetric(name: &str, a: &Tensor) -> Result<()> {
    let a = (a.tril(0)? + t(&a.tril(-1)?))?;
    let (values, vectors) = a.eigh()?;
    assert_rebuilds(&format!("{name}: eigh"), (&vectors * values.unsqueeze(-2)?)?.matmul(&t(&vectors)), &a);
    assert_orthonormal(&format!("{name}: eigenvectors"), &vectors);
    assert!(floats(&values).chunks(a.shape()[a.rank() - 1]).all(<[f32]>::is_sorted), "{name}");
    Ok(())
}

fn normal(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    Generator::new(seed, device)?.normal(shape, 0.0, 1.0, DType::F32)
}

fn check_hard_matrices(side: usize, device: &Device) -> Result<()> {
    let n = side as f32;
    let made = |element: &dyn Fn(f32, f32) -> f32| {
        let elements: Vec<_> = (0..side * side).map(|at| element((at / side) as f32, (at % side) as f32)).collect();
        Tensor::new([side, side], elements, device)
    };
    let random = normal(&[side, side], 1, device)?;
    let [left, right] = [&random, &t(&random)].map(|x| x.qr().unwrap().0);
    type Spectrum<'a> = &'a dyn Fn(f32) -> f32;
    let with = |spectrum: Spectrum, right: &Tensor| (&left * made(&|_, j| spectrum(j))?)?.matmul(&t(right));
    let spectra: [(&str, Spectrum); 4] = [
        ("a condition of 1e12", &|j| 1e-12f32.powf(j / n)),
        ("a third of the rank", &|j| if 3.0 * j < n { 1.0 + j } else { 0.0 }),
        ("two clusters", &|j| if j % 2.0 == 0.0 { 1.0 + 1e-7 * j } else { -1.0 }),
        ("one value that dwarfs the rest", &|j| if j == 0.0 { 1.0 } else { 3e-4 * (1.0 + j / n) }),
    ];
    for (name, spectrum) in spectra {
        check_general(name, &with(spectrum, &right)?)?;
        check_symmetric(name, &with(spectrum, &left)?)?;
    }
    let wilkinson = |i: f32, j: f32| if i == j { (i % 21.0 - 10.0).abs() } else { f32::from((i - j).abs() == 1.0) };
    for (name, a) in [
        ("random", random.clone()),
        ("huge", (&random * 1e30)?),
        ("tiny", (&random * 1e-28)?),
        ("Hilbert's", made(&|i, j| 1.0 / (i + j + 1.0))?),
        ("Wilkinson's, glued", made(&wilkinson)?),
        ("ones", made(&|_, _| 1.0)?),
        ("zeros", made(&|_, _| 0.0)?),
        ("a shift", made(&|i, j| f32::from(i == j + 1.0))?),
    ] {
        check_general(name, &a)?;
        check_symmetric(name, &a)?;
    }
    let definite = with(&|j| 1e-5f32.powf(j / n), &left)?;
    let l = definite.cholesky()?;
    assert_rebuilds("cholesky", l.matmul(&t(&l)), &definite);
    Ok(())
}

#[test]
fn hard_matrices_are_rebuilt() -> Result<()> {
    [4, 7, 70].into_iter().try_for_each(|side| check_hard_matrices(side, &device()))
}

#[test]
#[ignore = "takes minutes on a software adapter"]
fn hard_matrices_of_side_512_are_rebuilt() -> Result<()> {
    check_hard_matrices(512, &device())
}

#[test]
#[ignore = "takes a minute on a software adapter"]
fn one_matrix_of_side_1024_is_factored_and_solved() -> Result<()> {
    check_all(&normal(&[1024, 1024], 2, &device())?)
}

#[test]
#[ignore = "takes a minute on a software adapter"]
fn the_longest_side_stays_within_the_cap_on_loops() -> Result<()> {
    let a = normal(&[1 << 21, 3], 3, &device())?;
    check_general("tall", &a)?;
    check_general("wide", &t(&a))
}

fn check_all(a: &Tensor) -> Result<()> {
    check_general("random", a)?;
    check_symmetric("random", a)?;
    // The residual is measured against the terms of its sums, as a backward error is.
    let x = a.inv()?;
    let identity = a.ones_like()?.tril(0)?.triu(0)?;
    let scale = a.abs()?.matmul(&x.abs()?)?;
    assert_rebuilds("inv", (a.matmul(&x)? - &identity)? + &scale, &scale);
    let definite = (a.matmul(&t(a))? + identity)?;
    let l = definite.cholesky()?;
    assert_rebuilds("cholesky", l.matmul(&t(&l)), &definite);
    Ok(())
}

#[test]
fn ten_thousand_small_matrices_take_as_many_dispatches_as_one() -> Result<()> {
    let device = device();
    let a = normal(&[10_000, 4, 4], 4, &device)?;
    check_all(&a)?;
    let dispatches = |a: &Tensor| {
        let before = device.counters().dispatches;
        a.solve(a)?.svd().map(|_| device.counters().dispatches - before)
    };
    assert_eq!(dispatches(&a)?, dispatches(&a.narrow(..2, 0)?.contiguous()?)?);
    Ok(())
}

#[test]
fn long_sides_take_whole_workgroups() -> Result<()> {
    let device = Device::new(DeviceOptions::default().tiles(Tiles::Hardware))?;
    let a = normal(&[2, 3000, 18], 5, &device)?;
    check_general("tall", &a)?;
    check_general("wide", &t(&a))
}

#[test]
fn the_gradient_of_a_singular_determinant_is_the_adjugate() -> Result<()> {
    let device = device();
    let slope = grad(|a: Tensor| a.det());
    let a = tensor!([[0f32, 2.0, 3.0], [0.0, 4.0, 1.0], [0.0, 1.0, 5.0]], &device)?;
    assert_close(&slope(a)?, &tensor!([[19f32, 0.0, 0.0], [-7.0, 0.0, 0.0], [-10.0, 0.0, 0.0]], &device)?, "rank 2");
    let zeros = Tensor::zeros([3, 3], DType::F32, &device)?;
    assert_close(&slope(zeros.clone())?, &zeros, "rank 0");
    Ok(())
}

#[test]
fn values_have_a_gradient_where_they_repeat() -> Result<()> {
    let device = device();
    let identity = Tensor::eye(6, 6, DType::F32, &device)?;
    assert_close(&grad(|a: Tensor| a.eigh()?.0.sum(..))(identity.clone())?, &identity, "the trace");
    let ones = Tensor::ones([7, 5], DType::F32, &device)?;
    assert_close(&grad(|a: Tensor| a.svd()?.1.square()?.sum(..)? * 0.5)(ones.clone())?, &ones, "the squared norm");
    Ok(())
}

#[test]
fn a_shared_matrix_is_not_copied_for_each_right_side() -> Result<()> {
    let device = device();
    let a = (Tensor::eye(100, 100, DType::F32, &device)? * 2.0)?;
    // So many copies would be past the limit on a tensor's elements.
    let b = Tensor::zeros([1_000_000, 100, 0], DType::F32, &device)?;
    assert_eq!(a.solve(&b)?.shape(), b.shape());
    let by_b = jacobian(|b: Tensor| a.solve(&b))(Tensor::ones([100], DType::F32, &device)?)?;
    assert_close(&by_b, &(&a * 0.25)?, "the Jacobian");
    assert_eq!(device.counters().vmap_loops, 0);
    Ok(())
}

#[test]
fn autocast_keeps_factorisations_in_f32() -> Result<()> {
    let a = normal(&[3, 5], 6, &device())?;
    let (q, r) = autocast(DType::F16, || a.qr())?;
    assert_rebuilds("qr", q.matmul(&r), &a);
    let x = autocast(DType::F16, || q.cast(DType::F16)?.solve(&a))?;
    assert_eq!(x.dtype(), DType::F32);
    Ok(())
}

#[test]
fn errors_name_the_op_and_the_matrix() -> Result<()> {
    let device = device();
    let a = tensor!([[[1f32, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 4.0]]], &device)?;
    let read = |x: Result<Tensor>| x?.to_vec::<f32>();
    assert_refused(read(a.inv()), ErrorKind::Argument, "inv", "matrix 1 is singular");
    assert_refused(read(grad(|b: Tensor| a.solve(&b)?.sum(..))(a.clone())), ErrorKind::Argument, "solve", "matrix 1");
    assert_refused(read(a.cholesky()), ErrorKind::Argument, "cholesky", "matrix 1 is not positive definite");
    let infinite = (normal(&[9, 9], 7, &device)? / 0.0)?;
    assert_refused(read(infinite.svd().map(|x| x.1)), ErrorKind::Argument, "svd", "matrix 0 holds NaN or an infinity");
    assert_refused(read(infinite.eigh().map(|x| x.1)), ErrorKind::Argument, "eigh", "matrix 0 holds NaN");
    assert_refused(a.solve(&a.sum(..)?), ErrorKind::Shape, "solve", "do not fit a right side of []");
    assert_refused(
        a.solve_triangular(&a.cast(DType::F16)?, Triangle::Lower),
        ErrorKind::DType,
        "solve_triangular",
        "f16",
    );
    assert_refused(Tensor::zeros([1 << 22, 2], DType::F32, &device)?.qr(), ErrorKind::Limit, "qr", "past the limit");
    Ok(())
}
