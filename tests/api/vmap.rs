//! What `vmap` costs and refuses. The property tests compare every op under it with a loop.

use std::cell::RefCell;

use wspore::nn::{BatchNorm, Dropout, Linear, Sequential};
use wspore::prelude::*;
use wspore::{AttentionOptions, Combine, ConvOptions, PoolOptions, RotaryOptions};

use crate::{assert_close, assert_refused, device, floats, vector};

/// Takes floats and indices.
type OnSample<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;

fn dispatches<T>(device: &Device, call: impl FnOnce() -> Result<T>) -> Result<u64> {
    let before = device.counters().dispatches;
    call()?;
    device.synchronize()?;
    Ok(device.counters().dispatches - before)
}

#[test]
fn a_batch_takes_the_dispatches_of_one_sample() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let draw = |shape: &[usize]| random.normal(shape, 0.0, 1.0, DType::F32);
    let (xs, all_ids) = (draw(&[6, 1, 4, 4, 4])?, random.integers([6, 1, 4, 4, 4], 0..4, DType::I32)?);
    let (row, matrix, kernel) = (draw(&[4])?, draw(&[4, 4])?, draw(&[4, 4, 3, 3])?);
    let positions = Tensor::arange(0, 4, 1, &device)?;
    let cases: &[(&str, OnSample)] = &[
        ("maps", &|x, _| (x * &row)?.tanh()?.tril(0)),
        ("views", &|x, _| x.transpose(1, 3)?.flip(2)?.i((0, 1..))?.broadcast_to([2, 3, 4, 4])),
        ("joins", &|x, _| Tensor::concat(&[x, x], 2)?.pad([[0, 0], [1, 1], [0, 2], [1, 0]], 0)),
        ("reductions", &|x, _| x.var([1, 3], 0)?.logsumexp(..)),
        ("a product with a weight", &|x, _| x.matmul(&matrix)),
        ("a product of samples", &|x, _| x.matmul(x)),
        ("a convolution", &|x, _| x.conv2d(&kernel, ConvOptions::default())),
        ("a convolution of samples", &|x, _| x.conv2d(x, ConvOptions::default())),
        ("pools", &|x, _| x.max_pool2d(2, PoolOptions::default())?.resize_nearest(5)),
        ("softmax", &|x, _| x.softmax(1)),
        ("layer_norm", &|x, _| x.layer_norm(&row, &row, 1e-5)),
        ("rms_norm of samples", &|x, _| x.rms_norm(x, 1e-5)),
        ("group_norm", &|x, _| x.group_norm(&row, &row, 2, 1e-5)),
        ("batch_norm", &|x, _| Ok(x.batch_norm(&row, &row, 1e-5)?.0)),
        ("attention", &|x, _| x.attention(x, x, AttentionOptions::default().mask(&matrix))),
        ("rotary", &|x, _| x.rotary(&positions, RotaryOptions::default())),
        ("an embedding", &|_, ids| matrix.gather(ids, 0)),
        ("shared indices", &|x, _| x.gather(&positions, 2)),
        ("gather_elements", &|x, ids| x.gather_elements(ids, 2)),
        ("a scatter", &|x, ids| x.scatter_elements(ids, x, 3, Combine::Replace)),
        ("a scatter of sums", &|x, ids| x.scatter_elements(ids, x, 3, Combine::Add)),
        ("top_k", &|x, _| Ok(x.cumsum(3)?.top_k(2, 3)?.0)),
    ];
    let sample = (xs.i(0)?.contiguous()?, all_ids.i(0)?.contiguous()?);
    for (name, f) in cases {
        let one = dispatches(&device, || f(&sample.0, &sample.1))?;
        let all = dispatches(&device, || vmap(|(x, ids)| f(&x, &ids))((xs.clone(), all_ids.clone())))?;
        assert_eq!((all, device.counters().vmap_loops), (one, 0), "{name}");
    }
    Ok(())
}

#[test]
fn per_sample_gradients_take_as_many_dispatches_for_64_samples_as_for_8() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let net =
        Sequential::new().then(Linear::new(20, 32, &random)?).map(Tensor::relu).then(Linear::new(32, 5, &random)?);
    let of_sample = |(x, label): (Tensor, Tensor)| {
        Ok(net.value_and_grad(|net| loss::cross_entropy(&net.construct(&x)?, &label, Reduction::Mean))?.1)
    };
    let compiled = jit(vmap(of_sample)).strict(true);
    let counts = |size: usize| {
        let batch = (random.normal([size, 20], 0.0, 1.0, DType::F32)?, random.integers([size], 0..5, DType::I32)?);
        let eager = dispatches(&device, || compiled.call(batch.clone()))?;
        let last = of_sample((batch.0.i(-1)?, batch.1.i(-1)?))?;
        for ((_, all), (_, one)) in compiled.call(batch.clone())?.iter().zip(last.iter()) {
            assert_close(&all.i(-1)?, one, "the last sample");
        }
        Ok([eager, dispatches(&device, || compiled.call(batch))?])
    };
    assert_eq!(counts(8)?, counts(64)?);
    assert_eq!(device.counters().vmap_loops, 0);
    Ok(())
}

#[test]
fn an_op_with_no_rule_loops_and_is_counted() -> Result<()> {
    let device = device();
    let xs = tensor!([[3f32, -1.0, 4.0], [-2.0, -5.0, 6.0]], &device)?;
    let positive = vmap(|x: Tensor| x.masked_select_sized(&x.gt(0)?, 2));
    let (kept, counts) = positive(xs.clone())?;
    assert_eq!((floats(&kept), counts.to_vec::<i32>()?), (vec![3.0, 4.0, 6.0, 0.0], vec![2, 1]));
    assert_eq!(device.counters().vmap_loops, 1);
    assert_eq!(floats(&grad(&positive)(xs.clone())?), [1.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    assert_eq!(positive(xs.narrow(..0, 0)?)?.0.shape(), [0, 2]);

    let dealt = |x: Tensor| Ok(x.dynamic_partition_sized(&x.gt(0)?.cast(DType::I32)?, [2, 2])?.0);
    assert_eq!(floats(&vmap(dealt)(xs.clone())?[0]), [-1.0, 0.0, -2.0, -5.0]);
    assert_eq!(floats(&vmap(|x: Tensor| Ok(x.abs()?.unique_sized(3)?.0.values))(xs)?), [1.0, 3.0, 4.0, 2.0, 5.0, 6.0]);
    Ok(())
}

#[test]
fn each_argument_has_an_axis_of_its_own_and_maps_nest() -> Result<()> {
    let device = device();
    let (a, b) = (
        tensor!([[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]], &device)?,
        tensor!([[1f32, 0.0, 2.0], [0.5, 1.0, 0.0]], &device)?,
    );
    let dot = |(x, y): (Tensor, Tensor)| (x * y)?.sum(..);
    let product = vmap_along(vmap_along(dot, [None, Some(-1)]), [Some(0), None])((a.clone(), b.clone()))?;
    assert_close(&product, &a.matmul(&b)?, "a product of dots");
    assert_eq!(floats(&vmap(|_: Tensor| b.i(0))(a)?), [1.0, 0.0, 2.0].repeat(3));
    Ok(())
}

#[test]
fn an_ensemble_of_norms_nests_in_a_batch_of_inputs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let (xs, ws) = (random.normal([2, 3, 4, 2], 0.0, 1.0, DType::F32)?, random.uniform([3, 4], 0.5..1.5, DType::F32)?);
    let norms: [fn(&Tensor, &Tensor) -> Result<Tensor>; 4] = [
        |x, w| x.transpose(1, 2)?.layer_norm(w, w, 0.1),
        |x, w| x.group_norm(w, w, 2, 0.1),
        |x, w| Ok(x.batch_norm(w, w, 0.1)?.0),
        |x, w| x.batch_norm_with(w, w, w, w, 0.1),
    ];
    for norm in norms {
        let f = grad(|(x, w): (Tensor, Tensor)| norm(&x, &w)?.sin());
        let (by_x, by_w) = ([Some(0), None], [None, Some(0)]);
        let weights_inside = vmap_along(vmap_along(&f, by_w), by_x)((xs.clone(), ws.clone()))?;
        let weights_outside = vmap_along(vmap_along(&f, by_x), by_w)((xs.clone(), ws.clone()))?;
        let want = f((xs.i(1)?, ws.i(2)?))?;
        for (got, at) in [(weights_inside, (1, 2)), (weights_outside, (2, 1))] {
            assert_close(&got.0.i(at)?, &want.0, "by the input");
            assert_close(&got.1.i(at)?, &want.1, "by the weight");
        }
    }
    Ok(())
}

#[test]
fn a_bad_index_in_one_sample_never_reaches_into_another() -> Result<()> {
    let device = device();
    let (xs, ids) = (tensor!([[1f32, 2.0], [3.0, 4.0]], &device)?, tensor!([[2], [0]], &device)?);
    let picked = vmap(|(x, ids): (Tensor, Tensor)| x.gather(&ids, 0))((xs, ids))?;
    assert_refused(picked.to_bytes(), ErrorKind::Index, "gather", "index 2 is out of range for axis 0 of size 2");
    Ok(())
}

#[test]
fn an_update_that_is_refused_changes_nothing() -> Result<()> {
    let device = device();
    let net = Linear::new(2, 1, &Generator::new(0, &device)?)?;
    let (optimizer, sums) = (Optimizer::new(&net, optim::Adam::new(0.1))?, optim::Accumulator::new(&net)?);
    let state = || (&net, &optimizer, &sums).named_state().iter().map(|(_, state)| state.value().to_bytes()).collect();
    let before: Result<Vec<_>> = state();
    let (xs, of_sample) = (Tensor::full([3, 2], 1f32, &device)?, |x| net.value_and_grad(|net| net.construct(&x)));
    assert_refused(vmap(|x| optimizer.step(&of_sample(x)?.1))(xs.clone()), ErrorKind::Transform, "step", "cannot hold");
    assert_refused(vmap(|x| sums.add(&of_sample(x)?.1))(xs), ErrorKind::Transform, "Accumulator", "cannot hold");
    assert_eq!(state(), before);
    Ok(())
}

#[test]
fn what_cannot_work_says_why() -> Result<()> {
    let device = device();
    let xs = Tensor::full([2, 3, 4], 1f32, &device)?;
    let refused = |f: &dyn Fn(Tensor) -> Result<Tensor>, op, reason| {
        assert_refused(vmap(f)(xs.clone()), ErrorKind::Transform, op, reason);
    };
    refused(&|x| &x * x.sum(..)?.item::<f32>()?, "item", "the host cannot read it");
    refused(&|x| x.nonzero(), "nonzero", "`_sized`");
    refused(&|x| x.to_device(&Device::host()), "to_device", "the host cannot read it");
    refused(&|x| x.to_buffer().map(|_| x), "to_buffer", "the host cannot read it");
    let (norm, dropout) = (BatchNorm::new(4, &device)?, Dropout::new(0.5, &Generator::new(0, &device)?)?);
    (&norm, &dropout).set_training(true);
    refused(&|x| norm.construct(&x), "BatchNorm", "eval mode");
    refused(&|x| dropout.construct(&x), "Dropout", "all samples would get one draw");
    assert_eq!(floats(&norm.running_mean.value()), [0.0; 4]);

    let escaped = RefCell::new(None);
    vmap(|x: Tensor| Ok(escaped.replace(Some(x))))(xs.clone())?;
    let escaped = escaped.take().unwrap();
    assert_refused(escaped.sin(), ErrorKind::Transform, "sin", "after that");
    let compiled = jit(|x: Tensor| x.sin());
    compiled.call(xs.i(0)?.contiguous()?)?;
    assert_eq!(compiled.call(escaped).unwrap_err().kind(), ErrorKind::Transform);
    refused(&|x| std::thread::scope(|scope| scope.spawn(|| x.sin()).join().unwrap()), "sin", "another thread");

    let pair = (xs.clone(), vector([1.0; 3], &device));
    assert_refused(vmap(Ok)(pair.clone()), ErrorKind::Shape, "vmap", "tensor 1 has 3 samples");
    assert_refused(vmap_along(Ok, [Some(0)])(pair.clone()), ErrorKind::Argument, "vmap", "2 tensors");
    assert_refused(vmap_along(Ok, [None, None])(pair.clone()), ErrorKind::Argument, "vmap", "no tensor has an axis");
    assert_refused(vmap_along(Ok, [None, Some(1)])(pair), ErrorKind::Argument, "vmap", "no axis 1");
    assert_refused(
        vmap(|x: Tensor| x.reshape([1, 1, 1, 1, 1, 1, 3, 4]))(xs.clone()),
        ErrorKind::Limit,
        "reshape",
        "adds an axis",
    );
    assert_refused(vmap(|x: Tensor| x.matmul(&x))(xs), ErrorKind::Shape, "matmul", "[3, 4] and [3, 4]");
    Ok(())
}
