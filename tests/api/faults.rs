//! Each fault is brought about, and work goes on afterwards.

use wspore::{DType, Device, DeviceOptions, ErrorKind, Parameter, Result, Tensor, jit, vjp};

use crate::{device, floats, has_adapter, vector};

#[test]
fn a_budget_empties_the_pool_first_and_then_gives_an_error_with_the_sizes() -> Result<()> {
    let device = Device::new(DeviceOptions::default().memory_budget(3 << 20))?;
    let megabytes = |count: usize| Tensor::full([count << 18], 1f32, &device);
    drop((megabytes(1)?, megabytes(1)?, megabytes(1)?));
    let kept = megabytes(2)?;
    assert!(device.counters().reserved_bytes <= 3 << 20);
    if has_adapter(&device) {
        let error = (&kept + 1.0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert_eq!(
            error.to_string(),
            "add: no room for 2097152 bytes beside the 2097152 in use, within the budget of 3145728"
        );
    }
    assert_eq!(kept.sum(..)?.item::<f32>()?, (2 << 18) as f32);
    drop(kept);
    device.trim();
    assert_eq!((device.counters().live_bytes, device.counters().reserved_bytes), (0, 0));
    Ok(())
}

#[test]
fn a_replay_that_runs_out_of_memory_changes_no_parameter() -> Result<()> {
    let device = Device::new(DeviceOptions::default().memory_budget(3 << 20))?;
    let state = Parameter::new(Tensor::full([1 << 18], 0f32, &device)?)?;
    let step = jit(|()| state.assign(&(state.value() + 1.0)?));
    step.call(())?;
    // The old value is held, so the step needs room for a new one.
    let ballast = (state.value(), state.value().neg()?, state.value().exp()?);
    let failed = step.call(()).is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
    assert_eq!(failed, has_adapter(&device));
    drop(ballast);
    step.call(())?;
    assert_eq!(floats(&state.value())[0], if failed { 2.0 } else { 3.0 });
    Ok(())
}

#[test]
fn after_device_loss_every_call_fails_and_a_new_device_works() -> Result<()> {
    let lost = device();
    let (f, done) = (jit(|x: Tensor| x * 2.0), vector([1.0], &lost));
    assert_eq!(floats(&f.call(done.clone())?), [2.0]);
    let queued = done.gather(&Tensor::full([1], 0, &lost)?, 0)?;
    if let Some((raw, _)) = lost.wgpu() {
        raw.destroy();
        let outcomes = [
            queued.to_bytes().map(drop),
            done.to_bytes().map(drop),
            (&done + 1.0).map(drop),
            done.reshape([1, 1]).map(drop),
            f.call(done.clone()).map(drop),
            Tensor::new([1], [1], &lost).map(drop),
            Tensor::full([1 << 20], 1, &lost).map(drop),
            lost.synchronize(),
        ];
        assert_eq!(outcomes.map(|outcome| outcome.map_err(|error| error.kind())), [Err(ErrorKind::DeviceLost); 8]);
    }
    assert_eq!(floats(&f.call(vector([4.0], &device()))?), [8.0]);
    Ok(())
}

#[test]
fn a_size_that_overflows_is_refused_before_any_allocation() -> Result<()> {
    let device = device();
    let one = vector([1.0], &device);
    let (long, before) = (one.broadcast_to([1 << 20])?, device.counters().allocations);
    for outcome in [
        Tensor::zeros([1 << 32, 1 << 32], DType::U8, &device),
        Tensor::zeros([usize::MAX, 2, 0], DType::U8, &device),
        Tensor::new([1 << 63, 2], [0u8; 0], &device),
        Tensor::zeros([1; 9], DType::U8, &device),
        one.broadcast_to([1 << 31]),
        long.unsqueeze(1)? + &long,
        long.tile([usize::MAX]),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Limit);
    }
    assert_eq!(device.counters().allocations, before);
    Ok(())
}

#[test]
fn a_tensor_past_the_buffer_size_is_an_error_that_names_the_limit() -> Result<()> {
    let device = Device::new(DeviceOptions::default().baseline(true))?;
    if has_adapter(&device) {
        let error = Tensor::zeros([1 << 27], DType::F32, &device).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.message().ends_with("buffer size of 268435456"), "{error}");
    }
    assert_eq!(floats(&vector([1.0], &device)), [1.0]);
    Ok(())
}

#[test]
fn long_work_is_split_over_submits() -> Result<()> {
    let device = device();
    if device.kind() == wspore::DeviceKind::Software {
        let x = Tensor::full([1400, 1400], 1f32, &device)?;
        device.synchronize()?;
        let before = device.counters().submits;
        let product = x.matmul(&x)?;
        assert!(device.counters().submits > before, "nothing was submitted before the read");
        assert!(floats(&product).iter().all(|&sum| sum == 1400.0));
    }
    Ok(())
}

#[test]
fn a_chain_of_a_million_ops_is_walked_back_and_dropped_on_a_small_stack() {
    let chain = || -> Result<()> {
        let x = vector([1.0], &Device::host());
        let (_, pullback) = vjp(|x: Tensor| (0..1_000_000).try_fold(x, |x, _| x.reshape([1])), x.clone())?;
        assert_eq!(floats(&pullback.call(&x)?), [1.0]);
        Ok(())
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap().join().unwrap().unwrap();
}

#[test]
fn a_late_error_goes_with_what_was_computed_from_it_and_nothing_else() -> Result<()> {
    let device = device();
    let x = vector([1.0, 2.0], &device);
    let bad = x.gather_nd(&Tensor::new([1, 1], [u64::MAX], &device)?)?;
    let (derived, unrelated) = ((bad.exp()? + &x)?, x.gather(&Tensor::full([1], 1, &device)?, 0)?);
    assert_eq!(floats(&unrelated), [2.0]);
    let elsewhere = std::thread::spawn(move || derived.to_vec::<f32>()).join().unwrap().unwrap_err();
    assert_eq!(elsewhere.to_string(), "gather_nd: index 18446744073709551615 is out of range for axis 0 of size 2");
    assert_eq!(bad.to_vec::<f32>().unwrap_err(), elsewhere);
    assert!(bad.to_string().contains("out of range"));

    let parameter =
        Parameter::new(x.scatter_nd(&Tensor::new([1, 1], [-3], &device)?, &unrelated, wspore::Combine::Add)?)?;
    assert_eq!(parameter.value().to_vec::<f32>().unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(floats(&parameter.value()), [1.0, 2.0]);
    Ok(())
}

#[test]
fn tensors_on_different_devices_are_refused_until_one_is_moved() -> Result<()> {
    let (first, second) = (device(), device());
    let (x, y) = (vector([1.0], &first), vector([2.0], &second));
    let error = (&x + &y).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Device && error.op() == "add" && error.message().contains(first.name()),
        "{error}"
    );
    assert_eq!(Parameter::new(x.clone())?.assign(&y).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(floats(&(&x + y.to_device(&first))?), [3.0]);
    Ok(())
}
