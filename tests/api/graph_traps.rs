//! The traps of a recording compiler, one test each.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use wspore::nn::{Cell, Dropout, Embedding, Linear, Module};
use wspore::optim::{Optimizer, Sgd};
use wspore::{DType, Device, ErrorKind, Generator, Parameter, Result, Switch, Tensor, grad, jit};

use crate::{device, floats, has_adapter, vector};

#[track_caller]
fn assert_calls(device: &Device, recordings: u64, replays: u64, fallbacks: u64) {
    let counters = device.counters();
    assert_eq!((counters.recordings, counters.replays, counters.fallbacks), (recordings, replays, fallbacks));
}

#[test]
fn an_earlier_result_survives_the_next_replay() -> Result<()> {
    let (device, f) = (device(), jit(|x: Tensor| (x * 2.0)?.exp()?.log()?.round()));
    let mut results = Vec::new();
    for value in [1.0, 2.0, 3.0, 4.0] {
        results.push(f.call(vector([value], &device))?);
        assert_eq!(floats(&results[results.len() - 1]), [2.0 * value]);
    }
    assert_eq!(results.iter().flat_map(floats).collect::<Vec<_>>(), [2.0, 4.0, 6.0, 8.0]);
    assert_calls(&device, 1, 3, 0);
    Ok(())
}

#[test]
fn two_replays_before_one_read_both_count() -> Result<()> {
    let device = device();
    let total = Parameter::new(vector([0.0], &device))?;
    let add = jit(|x: Tensor| total.assign(&(total.value() + x)?).map(|()| total.value()));
    let results = [1.0, 10.0, 100.0].map(|value| add.call(vector([value], &device)).unwrap());
    assert_eq!(results.iter().rev().flat_map(floats).collect::<Vec<_>>(), [111.0, 11.0, 1.0]);
    Ok(())
}

#[test]
fn an_input_is_returned_as_an_output() -> Result<()> {
    let (device, f) = (device(), jit(|(x, y): (Tensor, Tensor)| Ok((y.clone(), x.flip([0])?, y))));
    for value in [1.0, 5.0] {
        let (a, b, c) = f.call((vector([value, 0.0], &device), vector([-value], &device)))?;
        assert_eq!([a, b, c].iter().flat_map(floats).collect::<Vec<_>>(), [-value, 0.0, value, -value]);
    }
    assert_calls(&device, 1, 1, 0);
    Ok(())
}

#[test]
fn the_same_tensor_passed_twice_is_not_taken_for_one_argument() -> Result<()> {
    let (device, f) = (device(), jit(|(x, y): (Tensor, Tensor)| x - y * 2.0));
    let (x, y) = (vector([1.0], &device), vector([10.0], &device));
    assert_eq!(floats(&f.call((x.clone(), x.clone()))?), [-1.0]);
    assert_eq!(floats(&f.call((x, y.clone()))?), [-19.0]);
    assert_eq!(floats(&f.call((y.clone(), y))?), [-10.0]);
    assert_calls(&device, 1, 2, 0);
    Ok(())
}

#[test]
fn a_captured_tensor_stays_captured_though_it_was_also_the_argument() -> Result<()> {
    let device = device();
    let captured = vector([3.0, 4.0, 5.0], &device).flip([0])?;
    let f = jit(|x: Tensor| x * &captured);
    assert_eq!(floats(&f.call(captured.clone())?), [25.0, 16.0, 9.0]);
    assert_eq!(floats(&f.call(vector([1.0, 2.0, 3.0], &device))?), [5.0, 8.0, 9.0]);
    assert_calls(&device, 1, 1, 0);
    Ok(())
}

#[test]
fn a_view_may_replace_a_dense_argument() -> Result<()> {
    let (device, f) = (device(), jit(|x: Tensor| x + 1.0));
    let all = vector([1.0, 2.0, 3.0, 4.0, 5.0], &device);
    assert_eq!(floats(&f.call(all.narrow(..2, 0)?)?), [2.0, 3.0]);
    assert_eq!(floats(&f.call(all.narrow(3..5, 0)?)?), [5.0, 6.0]);
    assert_eq!(floats(&f.call(all.narrow(2..3, 0)?.broadcast_to([2])?)?), [4.0, 4.0]);
    assert_calls(&device, 1, 2, 0);
    Ok(())
}

#[test]
fn a_parameter_assigned_between_calls_is_read_again() -> Result<()> {
    let device = device();
    let weight = Parameter::new(vector([2.0], &device))?;
    let f = jit(|x: Tensor| x * weight.value());
    assert_eq!(floats(&f.call(vector([3.0], &device))?), [6.0]);
    weight.assign(&vector([5.0], &device))?;
    assert_eq!(floats(&f.call(vector([3.0], &device))?), [15.0]);
    assert_calls(&device, 1, 1, 0);
    Ok(())
}

#[test]
fn parameters_swap_their_values() -> Result<()> {
    let device = device();
    let (a, b) = (Parameter::new(vector([1.0], &device))?, Parameter::new(vector([2.0], &device))?);
    let swap = jit(|()| {
        let old = a.value();
        a.assign(&b.value()).and_then(|()| b.assign(&old))
    });
    (0..3).try_for_each(|_| swap.call(()))?;
    assert_eq!((floats(&a.value()), floats(&b.value())), (vec![2.0], vec![1.0]));
    Ok(())
}

#[test]
fn tied_weights_get_one_summed_gradient_and_one_update() -> Result<()> {
    let device = device();
    let table = Embedding::new(1, 1, &Generator::new(0, &device)?)?;
    table.weight.assign(&vector([8.0], &device).reshape([1, 1])?)?;
    let head = Linear::from_parameters(table.weight.clone(), None);
    let net: [&dyn Module; 2] = [&table, &head];
    assert_eq!(net.parameters().len(), 1);
    let optimizer = Optimizer::new(&net, Sgd::new(0.25))?;
    // The loss is w², so each step halves w.
    let step =
        jit(|index: Tensor| optimizer.step(&net.value_and_grad(|_| head.construct(&table.construct(&index)?))?.1));
    (0..3).try_for_each(|_| step.call(Tensor::full([1], 0, &device)?))?;
    assert_eq!(floats(&head.weight.value()), [1.0]);
    Ok(())
}

#[test]
fn a_switch_to_eval_mode_records_again_and_both_plans_are_kept() -> Result<()> {
    let device = device();
    let dropout = Dropout::new(0.5, &Generator::new(0, &device)?)?;
    let f = jit(|x: Tensor| dropout.construct(&x));
    for training in [true, false, true, false] {
        dropout.set_training(training);
        let values = floats(&f.call(Tensor::full([64], 1f32, &device)?)?);
        assert!(values.iter().all(|&value| if training { value == 0.0 || value == 2.0 } else { value == 1.0 }));
    }
    assert_calls(&device, 2, 2, 0);
    Ok(())
}

#[test]
fn a_switch_set_inside_is_set_by_each_replay() -> Result<()> {
    let (device, switch) = (device(), Switch::new(false));
    let f = jit(|x: Tensor| {
        switch.set(true);
        if switch.get() { x + 1.0 } else { Ok(x) }
    });
    for _ in 0..2 {
        switch.set(false);
        assert_eq!((floats(&f.call(vector([1.0], &device))?), switch.get()), (vec![2.0], true));
    }
    assert_calls(&device, 1, 1, 0);
    Ok(())
}

#[test]
fn a_frozen_parameter_stops_training_at_once() -> Result<()> {
    let device = device();
    let net = [Parameter::new(vector([0.0], &device))?, Parameter::new(vector([0.0], &device))?];
    let optimizer = Optimizer::new(&net, Sgd::new(1.0))?;
    let step = jit(|()| optimizer.step(&net.value_and_grad(|[a, b]| a.value() + b.value())?.1));
    for trainable in [true, true, false, false, true] {
        net[1].set_trainable(trainable);
        step.call(())?;
    }
    assert_eq!((floats(&net[0].value()), floats(&net[1].value())), (vec![-5.0], vec![-3.0]));
    assert_calls(&device, 2, 3, 0);
    Ok(())
}

#[test]
fn each_replay_draws_the_fresh_numbers_that_eager_mode_would() -> Result<()> {
    let device = device();
    let (random, twin) = (Generator::new(7, &device)?, Generator::new(7, &device)?);
    let draw = |random: &Generator| {
        Ok([random.uniform([4], 0.0..1.0, DType::F32)?, random.uniform([4], 0.0..1.0, DType::F32)?])
    };
    let f = jit(|()| draw(&random));
    let mut seen = Vec::new();
    for _ in 0..3 {
        for (got, want) in f.call(())?.iter().zip(draw(&twin)?) {
            assert!(floats(got) == floats(&want) && !seen.contains(&floats(got)));
            seen.push(floats(got));
        }
    }
    assert_calls(&device, 1, 2, 0);
    Ok(())
}

#[test]
fn a_changed_learning_rate_is_followed_without_recording() -> Result<()> {
    let device = device();
    let weight = Parameter::new(vector([0.0], &device))?;
    let optimizer = Optimizer::new(&weight, Sgd::new(1.0))?;
    let step = jit(|()| optimizer.step(&weight.value_and_grad(|weight| Ok(weight.value()))?.1));
    for rate in [1.0, 10.0, 100.0] {
        optimizer.set_learning_rate(rate)?;
        step.call(())?;
    }
    assert_eq!(floats(&weight.value()), [-111.0]);
    assert_calls(&device, 1, 2, 0);
    Ok(())
}

#[test]
fn state_made_on_first_use_is_not_made_again() -> Result<()> {
    let (device, lasting) = (device(), OnceLock::new());
    let f = jit(|x: Tensor| {
        let sums = [
            lasting.get_or_init(|| Parameter::new(x.zeros_like().unwrap()).unwrap()),
            &Parameter::new(x.zeros_like()?)?,
        ];
        sums.iter().try_for_each(|sum| sum.assign(&(sum.value() + &x)?))?;
        Ok(sums.map(Parameter::value))
    });
    for count in [1.0, 2.0, 3.0, 4.0] {
        assert_eq!(f.call(vector([1.0], &device))?.each_ref().map(floats), [[count], [1.0]]);
    }
    assert_calls(&device, 2, 2, 0);
    Ok(())
}

#[test]
fn jit_works_inside_grad_and_grad_inside_jit() -> Result<()> {
    let (device, cube) = (device(), jit(|x: Tensor| &x * &x * &x));
    let slope = grad(|x| cube.call(x));
    let compiled_slope = jit(&slope);
    for x in [2.0, 3.0, 4.0] {
        assert_eq!(floats(&cube.call(vector([x], &device))?), [x * x * x]);
        assert_eq!(floats(&slope(vector([x], &device))?), [3.0 * x * x]);
        assert_eq!(floats(&compiled_slope.call(vector([x], &device))?), [3.0 * x * x]);
    }
    assert_calls(&device, 2, 4, 0);
    Ok(())
}

#[test]
fn an_error_or_a_panic_during_recording_leaves_nothing_behind() -> Result<()> {
    let (device, calls) = (device(), AtomicUsize::new(0));
    let f = jit(|x: Tensor| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => (x + 1.0)?.reshape([5]),
        1 => std::panic::resume_unwind(Box::new(())),
        _ => x + 2.0,
    });
    let call = std::panic::AssertUnwindSafe(|| f.call(vector([1.0], &device)));
    assert_eq!(call.0().unwrap_err().kind(), ErrorKind::Shape);
    assert!(std::panic::catch_unwind(|| (*call)()).is_err());
    assert_eq!((floats(&call.0()?), floats(&call.0()?)), (vec![3.0], vec![3.0]));
    assert_calls(&device, 1, 1, 0);
    Ok(())
}

#[test]
fn a_bad_index_during_replay_spoils_only_what_depends_on_it_and_the_model_survives() -> Result<()> {
    let device = device();
    let table = Parameter::new(vector([1.0, 2.0], &device))?;
    let optimizer = Optimizer::new(&table, Sgd::new(1.0))?;
    let step = jit(|index: Tensor| {
        let (loss, gradients) = table.value_and_grad(|table| table.value().gather(&index, 0))?;
        optimizer.step(&gradients)?;
        Ok((loss, (index + 1)?))
    });
    let run = |index: i32| step.call(Tensor::full([1], index, &device)?);
    assert_eq!(floats(&run(0)?.0), [1.0]);
    let (loss, unrelated) = run(2)?;
    assert_eq!(unrelated.to_vec::<i32>()?, [3]);
    for _ in 0..2 {
        assert_eq!(
            loss.to_vec::<f32>().unwrap_err().to_string(),
            "gather: index 2 is out of range for axis 0 of size 2"
        );
    }
    // The backward pass met the index too, and the loss has reported it for both.
    assert_eq!(floats(&run(1)?.0), [2.0]);
    assert_eq!(floats(&table.value()), [0.0, 1.0]);

    // Unread, a bad batch shows in the next thing read.
    run(-3)?;
    assert_eq!(run(0)?.0.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(floats(&run(1)?.0), [1.0]);
    Ok(())
}

#[test]
fn a_host_read_falls_back_to_eager_or_is_an_error_when_strict() -> Result<()> {
    let device = device();
    let branch = |x: Tensor| if x.item::<f32>()? > 0.0 { x * 2.0 } else { x * 3.0 };
    let f = jit(branch);
    assert_eq!([1.0, -1.0].map(|x| floats(&f.call(vector([x], &device)).unwrap())), [[2.0], [-3.0]]);
    assert_calls(&device, 0, 0, 2);
    let error = jit(|x: Tensor| x.nonzero()).strict(true).call(vector([1.0], &device)).unwrap_err();
    assert_eq!((error.kind(), error.op()), (ErrorKind::Graph, "nonzero"));
    Ok(())
}

#[test]
fn threads_share_a_compiled_function_and_lose_no_step() -> Result<()> {
    let device = device();
    let count = Parameter::new(vector([0.0], &device))?;
    let f = jit(|x: Tensor| count.assign(&(count.value() + 1.0)?).and_then(|()| &x * &x));
    std::thread::scope(|scope| {
        for thread in 0..4u8 {
            let (f, device) = (&f, &device);
            scope.spawn(move || {
                for x in (0..25).map(|call| f32::from(25 * thread + call)) {
                    assert_eq!(floats(&f.call(vector([x], device)).unwrap()), [x * x]);
                }
            });
        }
    });
    assert_eq!(floats(&count.value()), [100.0]);
    assert_calls(&device, 1, 99, 0);
    Ok(())
}

#[test]
fn an_op_on_another_thread_is_an_error_and_not_a_frozen_value_or_a_zero() {
    let (device, kept) = (device(), Mutex::new(None));
    let elsewhere = |x: Tensor| {
        *kept.lock().unwrap() = Some(x.clone());
        std::thread::spawn(move || x * 2.0).join().unwrap()
    };
    assert_eq!(jit(elsewhere).call(vector([1.0], &device)).unwrap_err().kind(), ErrorKind::Graph);
    assert_eq!(grad(elsewhere)(vector([1.0], &device)).unwrap_err().kind(), ErrorKind::Graph);
    let afterwards = kept.into_inner().unwrap().unwrap();
    assert_eq!(floats(&std::thread::spawn(move || afterwards * 2.0).join().unwrap().unwrap()), [2.0]);
}

#[test]
fn a_fused_chain_keeps_its_order_and_its_roundings() -> Result<()> {
    let device = device();
    let lost = jit(|(a, b): (Tensor, Tensor)| &a + &b - &a - &b);
    // Joined into one fused multiply-add, this would give the product's rounding error.
    let joined = jit(|(a, b): (Tensor, Tensor)| &a * &a - b);
    let root = 1.0 + f32::EPSILON;
    for _ in 0..2 {
        assert_eq!(floats(&lost.call((vector([1e8], &device), vector([1.0], &device)))?), [-1.0]);
        assert_eq!(floats(&joined.call((vector([root], &device), vector([root * root], &device)))?), [0.0]);
    }
    assert_eq!(device.counters().replays, 2);
    Ok(())
}

#[test]
fn calls_are_merged_only_if_their_float_attributes_have_the_same_bits() -> Result<()> {
    let device = device();
    let (x, weight) = (vector([1.0, 1.0], &device), vector([1.0, 1.0], &device));
    let f = jit(|x: Tensor| [0.0, 3.0, 3.0].iter().map(|&eps| x.rms_norm(&weight, eps)).collect::<Result<Vec<_>>>());
    f.call(x.clone())?;
    let before = device.counters().dispatches;
    let results: Vec<_> = f.call(x)?.iter().map(|y| (floats(y)[0] * 100.0).round()).collect();
    assert_eq!(results, [100.0, 50.0, 50.0]);
    assert_eq!(device.counters().dispatches - before, if has_adapter(&device) { 2 } else { 0 });
    Ok(())
}
