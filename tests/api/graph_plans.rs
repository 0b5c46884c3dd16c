//! What fusion, the memory plan and the plan cache achieve, by the counters.

use fastrand::Rng;
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module, Sequential};
use wspore::optim::{Adam, Optimizer};
use wspore::{DType, Device, DeviceOptions, Generator, KeepAxes, Result, Slice, Tensor, jit, value_and_grad};

use crate::{device, floats, has_adapter, vector};

/// The dispatches of a replay of `f`. None run on the host, which gives `None`.
fn dispatches(inputs: &[Tensor], f: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Option<u64> {
    let (device, compiled) = (inputs[0].device(), jit(|inputs: Vec<Tensor>| f(&inputs)));
    let want = compiled.call(inputs.to_vec()).unwrap();
    let before = device.counters().dispatches;
    let got = compiled.call(inputs.to_vec()).unwrap();
    let count = device.counters().dispatches - before;
    assert_close(&got, &want, "a replay");
    has_adapter(device).then_some(count)
}

#[track_caller]
fn assert_close(got: &[Tensor], want: &[Tensor], what: &str) {
    assert_eq!(got.len(), want.len());
    let read = |tensor: &Tensor| floats(&tensor.cast(DType::F32).unwrap());
    for (got, want) in got.iter().zip(want) {
        assert_eq!(got.shape(), want.shape(), "{what}");
        for (got, want) in read(got).into_iter().zip(read(want)) {
            assert!((got - want).abs() <= 1e-4 + 1e-3 * want.abs(), "{what} gives {got}, not {want}");
        }
    }
}

#[test]
fn a_group_has_several_outputs_and_broadcast_or_strided_inputs() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let inputs = [[5, 7], [7, 5], [1, 7]].map(|shape| random.normal(shape, 0.0, 1.0, DType::F32).unwrap());
    let count = dispatches(&inputs, |x| {
        let sum = (&x[0] * x[1].transpose(0, 1) + &x[2])?;
        Ok(vec![(sum.tanh()? * &x[0])?.reshape([35])?.exp()?, sum])
    });
    assert!(count.is_none_or(|count| count == 1), "{count:?}");
    Ok(())
}

#[test]
fn dead_and_repeated_work_is_dropped() {
    let count = dispatches(&[vector([1.0, 2.0], &device())], |x| {
        x[0].softmax(0)?;
        Ok(vec![((&x[0] * 2.0)?.cumsum(0)? + (&x[0] * 2.0)?.cumsum(0))?])
    });
    let once = dispatches(&[vector([1.0, 2.0], &device())], |x| Ok(vec![((&x[0] * 2.0)?.cumsum(0)? * 2.0)?]));
    assert_eq!(count, once);
}

#[test]
fn a_group_stops_at_the_binding_limit_counting_distinct_buffers() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true))?;
    let inputs: Vec<_> = (0..20u8).map(|value| vector([value.into(); 20], &device)).collect();
    let many = dispatches(&inputs, |x| Ok(vec![Tensor::add_n(x)?]));
    let views = dispatches(&inputs[1..2], |x| Ok(vec![Tensor::add_n(&x[0].chunk(20, 0)?)?]));
    assert!(many.is_none() || (many, views) == (Some(4), Some(1)), "{many:?} and {views:?}");
    Ok(())
}

#[test]
fn a_thousand_dependent_adds_take_few_dispatches() {
    let count = dispatches(&[vector([1.0; 16], &device())], |x| {
        Ok(vec![(0..1000).try_fold(x[0].clone(), |sum, _| sum + &x[0])?])
    });
    assert!(count.is_none_or(|count| count <= 20), "{count:?}");
}

#[test]
fn narrow_types_round_and_wrap_between_fused_steps() -> Result<()> {
    let device = device();
    let f = jit(|(half, byte): (Tensor, Tensor)| Ok((((half + 1.0)? + 1.0)?.cast(DType::F32)?, ((byte + 100)? / 2)?)));
    for _ in 0..2 {
        let (half, byte) = f.call((vector([2048.0], &device).cast(DType::F16)?, Tensor::full([1], 200u8, &device)?))?;
        assert_eq!((floats(&half), byte.to_vec::<u8>()?), (vec![2048.0], vec![22]));
    }
    Ok(())
}

#[test]
fn intermediates_share_buffers_by_lifetime() -> Result<()> {
    let device = device();
    let f = jit(|x: Tensor| (0..40).try_fold(x, |x, _| x.flip([0])? + 1.0));
    let x = Tensor::full([1 << 16], 0f32, &device)?;
    f.call(x.clone())?;
    assert_eq!(floats(&f.call(x)?)[0], 40.0);
    assert!(device.counters().peak_bytes <= 4 * (4 << 16), "{:?}", device.counters());
    Ok(())
}

#[test]
fn a_training_step_settles_into_no_new_buffers_pipelines_or_bind_groups() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let net =
        Sequential::new().then(Linear::new(12, 16, &random)?).map(Tensor::relu).then(Linear::new(16, 3, &random)?);
    let optimizer = Optimizer::new(&net, Adam::new(1e-2))?;
    let step = jit(|(x, labels): (Tensor, Tensor)| {
        let (loss, gradients) =
            net.value_and_grad(|net| loss::cross_entropy(&net.construct(&x)?, &labels, Reduction::Mean))?;
        optimizer.step(&gradients).map(|()| loss)
    });
    let batch =
        |size| Ok((random.normal([size, 12], 0.0, 1.0, DType::F32)?, random.integers([size], 0..3, DType::I32)?));
    let batches = [batch(20)?, batch(33)?];
    let run = |steps| (0..steps).try_for_each(|taken| step.call(batches[taken % 2].clone()).map(drop));

    run(1)?;
    let pipelines = device.counters().pipelines;
    run(10)?;
    let early = device.counters();
    run(990)?;
    let late = device.counters();
    assert_eq!(late.pipelines, pipelines, "a new batch size built a pipeline");
    assert_eq!((late.reserved_bytes, late.allocations, late.recordings), (early.reserved_bytes, early.allocations, 2));
    assert!(late.dispatches - early.dispatches <= 25 * 990);
    assert!(
        late.bind_groups - early.bind_groups <= (late.dispatches - early.dispatches) / 20,
        "{early:?} then {late:?}"
    );
    assert!(step.call(batches[0].clone())?.item::<f32>()? < 0.1);
    Ok(())
}

#[test]
fn the_cache_drops_the_least_recently_used_plan() -> Result<()> {
    let (device, f) = (device(), jit(|x: Tensor| x + 1.0).capacity(2));
    for (size, recordings) in [(1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)] {
        f.call(Tensor::full([size], 0f32, &device)?)?;
        assert_eq!(device.counters().recordings, recordings);
    }
    Ok(())
}

/// A chain of math, views and reductions on square values, which is the same for the same seed.
fn random_program(seed: u64, mut values: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..rng.usize(5..40) {
        let (x, y) = (&values[values.len() - 1 - rng.usize(..3)], &values[rng.usize(..values.len())]);
        let side = values[0].shape()[0];
        values.push(match rng.u8(..14) {
            0 => x.tanh(),
            1 => x.sin(),
            2 => x.sigmoid(),
            3 | 4 => x + y,
            5 => x - y * 0.5,
            6 | 7 => x.tanh()? * y,
            8 => x.transpose(0, 1),
            9 => x.slice(Slice::new(None, None, -1)),
            10 => x.mean(KeepAxes(rng.isize(0..2))),
            11 => x.flatten(0)?.cos()?.reshape(x.shape()),
            12 => x.broadcast_to([side, side])?.softmax(-1)?.matmul(&y.broadcast_to([side, side])?),
            _ => Tensor::concat(&[x, &(x * 2.0)?], 0)?.narrow(1..=x.shape()[0], 0),
        }?);
    }
    Ok(vec![values[rng.usize(..values.len())].clone(), values[values.len() - 1].clone()])
}

#[test]
fn random_programs_agree_fused_unfused_and_on_the_host() -> Result<()> {
    let host = Device::host();
    let devices = [DeviceOptions::default(), DeviceOptions::default().baseline(true)]
        .map(|options| Device::new(options.poison(true)).unwrap());
    for seed in 0..16 {
        let (random, side, device) = (Generator::new(seed, &host)?, 2 + seed as usize % 7, &devices[seed as usize % 2]);
        let both_ways = |inputs: Vec<Tensor>| {
            let (outputs, gradients) = value_and_grad(|inputs| random_program(seed, inputs))(inputs)?;
            Ok([outputs, gradients].concat())
        };
        let (fused, unfused) = (jit(both_ways), jit(both_ways).fuse(false));
        for _ in 0..2 {
            let shapes = [[side, side], [1, side], [side, 1], [side, side]].repeat(3);
            let inputs =
                shapes.iter().map(|shape| random.uniform(shape, -1.0..1.0, DType::F32)).collect::<Result<Vec<_>>>()?;
            let moved = inputs.iter().map(|input| input.to_device(device)).collect::<Result<Vec<_>>>()?;
            let want = both_ways(inputs)?;
            assert_close(&fused.call(moved.clone())?, &want, &format!("seed {seed}, fused,"));
            assert_close(&unfused.call(moved)?, &want, &format!("seed {seed}, unfused,"));
        }
    }
    assert_eq!(devices[0].counters().replays, 16);
    Ok(())
}

#[test]
fn small_values_that_live_long_pin_no_large_buffers() -> Result<()> {
    let device = device();
    let f = jit(|x: Tensor| Tensor::stack(&(0..32).map(|k| (&x + k)?.sum(..)).collect::<Result<Vec<_>>>()?, 0));
    let x = Tensor::full([1 << 16], 0f32, &device)?;
    f.call(x.clone())?;
    assert_eq!(floats(&f.call(x)?)[31], (31 << 16) as f32);
    assert!(device.counters().peak_bytes <= 4 * (4 << 16), "{:?}", device.counters());
    Ok(())
}

#[test]
fn an_argument_too_large_to_make_dense_works_on_every_call() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true))?;
    let (f, folder) = (|x: Tensor| x.narrow(..1, 0)? + 1.0, tempfile::tempdir().unwrap());
    let f = jit(f).save_graphs(folder.path());
    for value in [1.0, 2.0] {
        assert_eq!(floats(&f.call(vector([value], &device).broadcast_to([(1 << 26) + 1])?)?), [value + 1.0]);
    }
    Ok(())
}
