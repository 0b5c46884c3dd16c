//! The traps of a recording compiler, one test each.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex, OnceLock};

use wspore::nn::{Cell, Dropout, Embedding, Gradients, KvCache, Linear, Module};
use wspore::optim::{Adam, Optimizer, Sgd};
use wspore::{Combine, DType, Device, DeviceOptions, ErrorKind, Generator, KeepAxes, Mode, Parameter, Result, Slice};
use wspore::{Switch, Tensor, grad, jit, vjp};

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

// Aliasing: an update in place must never show in a tensor that someone else holds.

/// Enough for several workgroups, so that one can overwrite what another has yet to read.
const SIDE: usize = 48;

/// A square of distinct whole numbers from `start`, whose sums are exact.
fn ramp(start: usize, device: &Device) -> Result<Tensor> {
    Tensor::new([SIDE, SIDE], counting(start), device)
}

fn counting(start: usize) -> Vec<f32> {
    (start..start + SIDE * SIDE).map(|value| value as f32).collect()
}

#[track_caller]
fn assert_ramp(tensor: &Tensor, start: usize) {
    assert_same(&floats(tensor), &counting(start), "the ramp");
}

#[track_caller]
fn assert_same(got: &[f32], want: &[f32], what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    if let Some(at) = (0..got.len()).find(|&at| got[at] != want[at]) {
        panic!("{what}: element {at} is {}, and should be {}", got[at], want[at]);
    }
}

fn increment(parameter: &Parameter) -> Result<()> {
    parameter.assign(&(parameter.value() + 1.0)?)
}

/// Runs `test` eagerly and compiled, with operands of several pages, and with a verifier that reads inputs again.
fn in_each_form(test: impl Fn(&Device, Mode) -> Result<()>) -> Result<()> {
    let poisoned = || DeviceOptions::default().poison(true);
    let forms = [
        ("eager", poisoned(), Mode::Eager),
        ("compiled", poisoned(), Mode::Graph),
        ("paged", poisoned().binding_bytes(8192), Mode::Graph),
        ("verified", poisoned().verify(true), Mode::Graph),
    ];
    forms.into_iter().try_for_each(|(name, options, mode)| {
        // Shown only if the test fails.
        println!("{name}");
        test(&Device::new(options)?, mode)
    })
}

#[test]
fn a_parameter_s_old_value_or_a_view_of_it_is_kept_across_a_step() -> Result<()> {
    type Keep = fn(Tensor) -> Result<Tensor>;
    let keeps: [(&str, Keep); 9] = [
        ("the value", Ok),
        ("contiguous", |x| x.contiguous()),
        ("a cast to its own type", |x| x.cast(DType::F32)),
        ("stop_gradient", |x| x.stop_gradient()),
        ("to its own device", |x| x.to_device(x.device())),
        ("a reshape", |x| x.flatten(0)),
        ("a transpose", |x| x.transpose(0, 1)),
        ("the first row", |x| x.narrow(..1, 0)),
        ("a broadcast column", |x| x.narrow(5..6, 1)?.broadcast_to([SIDE, SIDE])),
    ];
    in_each_form(|device, mode| {
        for (name, keep) in keeps {
            let weight = Parameter::new(ramp(0, device)?)?;
            let step = jit(|()| increment(&weight)).mode(mode);
            // One plan meets both a buffer that is shared and one that is not.
            let mut kept = Vec::new();
            for taken in 0..6 {
                if taken % 3 != 1 {
                    kept.push((taken, keep(weight.value())?));
                }
                step.call(())?;
            }
            for (taken, kept) in kept {
                assert_same(&floats(&kept), &floats(&keep(ramp(taken, &Device::host())?)?), name);
            }
            assert_ramp(&weight.value(), 6);
        }
        Ok(())
    })
}

#[test]
fn an_optimizer_leaves_kept_weights_moments_and_gradients_alone() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let optimizer = Optimizer::new(&weight, Adam::new(0.5))?;
        let gradients = Gradients::from_iter([(weight.clone(), ramp(1, device)?)]);
        let step = jit(|gradients: Gradients| optimizer.step(&gradients)).mode(mode);
        let mut held = optimizer.named_state();
        held.retain(|(_, state)| state.shape() == weight.shape());
        held.push(("weight".into(), weight.clone()));
        assert_eq!(held.len(), 3);
        for (name, parameter) in held.iter().cycle().take(6) {
            let kept = parameter.value().transpose(0, 1)?;
            let before = floats(&kept);
            step.call(gradients.clone())?;
            assert_same(&floats(&kept), &before, name);
            assert!(floats(&parameter.value().transpose(0, 1)?) != before, "{name} did not move");
        }
        assert_ramp(gradients.get(&weight).unwrap(), 1);
        Ok(())
    })
}

#[test]
fn a_gradient_may_be_a_view_of_a_parameter_that_the_same_step_updates() -> Result<()> {
    let run = |device: &Device, mode| {
        let net = [Parameter::new(ramp(0, device)?)?, Parameter::new(ramp(7, device)?)?];
        let optimizer = Optimizer::new(&net, Sgd::new(1.0).momentum(0.5))?;
        let step = jit(|()| {
            let gradients = [net[1].value().transpose(0, 1)?, net[0].value()];
            optimizer.step(&net.iter().cloned().zip(gradients).collect())
        });
        let step = step.mode(mode);
        (0..3).try_for_each(|_| step.call(()))?;
        Ok(net.iter().flat_map(|parameter| floats(&parameter.value())).collect::<Vec<_>>())
    };
    let want = run(&Device::host(), Mode::Eager)?;
    in_each_form(|device, mode| run(device, mode).map(|got| assert_same(&got, &want, "the parameters")))
}

#[test]
fn a_pullback_taken_before_a_step_uses_the_weights_of_its_own_time() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let step = jit(|()| increment(&weight)).mode(mode);
        for taken in 0..3 {
            let (y, pullback) = vjp(|x: Tensor| x * weight.value(), ramp(0, device)?)?;
            step.call(())?;
            assert_ramp(&pullback.call(&y.ones_like()?)?, taken);
        }
        Ok(())
    })
}

#[test]
fn a_parameter_assigned_between_forward_and_backward_gives_the_old_value_s_gradient() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let slope = jit(grad(|x: Tensor| {
            let y = (x * weight.value())?;
            increment(&weight).map(|()| y)
        }));
        let slope = slope.mode(mode);
        for taken in 0..3 {
            assert_ramp(&slope.call(ramp(0, device)?)?, taken);
        }
        assert_ramp(&weight.value(), 3);
        Ok(())
    })
}

#[test]
fn one_parameter_under_two_names_takes_both_updates() -> Result<()> {
    in_each_form(|device, mode| {
        let (tied, other) = (Parameter::new(ramp(0, device)?)?, Parameter::new(ramp(100, device)?)?);
        let step = jit(|pair: [Parameter; 2]| pair.iter().try_for_each(increment)).mode(mode);
        for second in [&tied, &tied, &other, &other, &tied] {
            step.call([tied.clone(), second.clone()])?;
        }
        assert_ramp(&tied.value(), 8);
        assert_ramp(&other.value(), 102);
        Ok(())
    })
}

#[test]
fn parameters_that_share_a_buffer_are_updated_apart() -> Result<()> {
    in_each_form(|device, mode| {
        let first = Parameter::new(ramp(0, device)?)?;
        let second = Parameter::new(first.value())?;
        let one = jit(|()| increment(&first)).mode(mode);
        let both = jit(|()| increment(&first).and_then(|()| second.assign(&(second.value() + 10.0)?))).mode(mode);
        // Here the plan itself leaves one buffer in both.
        let join = jit(|()| increment(&first).and_then(|()| second.assign(&first.value()))).mode(mode);
        for start in [0, 4, 8] {
            both.call(())?;
            assert_ramp(&first.value(), start + 1);
            assert_ramp(&second.value(), start + 10);
            join.call(())?;
            one.call(())?;
            assert_ramp(&first.value(), start + 3);
            assert_ramp(&second.value(), start + 2);
            join.call(())?;
        }
        Ok(())
    })
}

#[test]
fn parameters_cut_from_one_tensor_change_neither_it_nor_each_other() -> Result<()> {
    in_each_form(|device, mode| {
        let net = [Parameter::new(ramp(0, device)?)?, Parameter::new(ramp(0, device)?)?];
        let step = jit(|()| net.iter().try_for_each(increment)).mode(mode);
        for is_kept in [true, true, false] {
            let whole = Tensor::concat(&[ramp(0, device)?, ramp(50, device)?], 0)?;
            net.iter().zip(whole.chunk(2, 0)?).try_for_each(|(parameter, half)| parameter.assign(&half))?;
            let kept = is_kept.then_some(whole);
            step.call(())?;
            assert_ramp(&net[0].value(), 1);
            assert_ramp(&net[1].value(), 51);
            if let Some(whole) = kept {
                assert_same(&floats(&whole), &[counting(0), counting(50)].concat(), "the whole");
            }
        }
        Ok(())
    })
}

#[test]
fn a_tensor_passed_twice_is_not_updated_under_its_other_name() -> Result<()> {
    in_each_form(|device, mode| {
        let f = jit(|(x, y): (Tensor, Tensor)| {
            let cleared = x.slice_assign(Slice::new(1, None, 1), 0.0)?;
            Ok(((x + 1.0)?, cleared.sum(..)?, y.flip([0])?.cumsum(0)?.at(-1, 0)?.sum(..)?))
        });
        let f = f.mode(mode);
        for start in 0..3 {
            let x = ramp(start, device)?;
            // The caller keeps no handle, so the two arguments are the buffer's only owners.
            let (next, first_row, all) = f.call((x.clone(), x))?;
            assert_ramp(&next, start + 1);
            assert_eq!(first_row.item::<f32>()?, counting(start)[..SIDE].iter().sum::<f32>());
            assert_eq!(all.item::<f32>()?, counting(start).iter().sum::<f32>());
        }
        Ok(())
    })
}

#[test]
fn a_parameter_s_value_may_be_an_argument_of_the_step_that_updates_it() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let step = jit(|x: Tensor| {
            increment(&weight)?;
            // This depends on the new value, so it reads the argument after the update.
            x + (weight.value().min(..)? * 100.0)
        });
        let step = step.mode(mode);
        for taken in 0..3 {
            assert_ramp(&step.call(weight.value())?, taken + 100 * (taken + 1));
        }
        assert_ramp(&weight.value(), 3);
        Ok(())
    })
}

#[test]
fn a_returned_value_of_a_parameter_survives_later_steps() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let old = jit(|()| {
            let old = weight.value();
            increment(&weight).and_then(|()| old.transpose(0, 1))
        });
        let new = jit(|()| increment(&weight).map(|()| weight.value()));
        let (old, new) = (old.mode(mode), new.mode(mode));
        let olds = (0..3).map(|_| old.call(())?.transpose(0, 1)).collect::<Result<Vec<_>>>()?;
        let news = (0..3).map(|_| new.call(())).collect::<Result<Vec<_>>>()?;
        olds.iter().zip(0..).chain(news.iter().zip(4..)).for_each(|(value, start)| assert_ramp(value, start));
        Ok(())
    })
}

#[test]
fn a_captured_value_of_a_parameter_stays_as_it_was_captured() -> Result<()> {
    in_each_form(|device, mode| {
        let weight = Parameter::new(ramp(0, device)?)?;
        let (captured, weight) = (weight.value(), &weight);
        let step = jit(move |()| increment(weight).and_then(|()| &captured + weight.value().min(..))).mode(mode);
        for taken in 1..=3 {
            assert_ramp(&step.call(())?, taken);
        }
        Ok(())
    })
}

#[test]
fn a_constant_or_an_argument_given_to_a_parameter_is_not_updated_with_it() -> Result<()> {
    in_each_form(|device, mode| {
        let (weight, argument) = (Parameter::new(ramp(0, device)?)?, ramp(20, device)?);
        // Only the recording holds this upload.
        let reset = jit(|()| weight.assign(&ramp(10, device)?)).mode(mode);
        let set = jit(|x: Tensor| weight.assign(&x)).mode(mode);
        let step = jit(|()| increment(&weight)).mode(mode);
        for _ in 0..3 {
            reset.call(()).and_then(|()| step.call(()))?;
            assert_ramp(&weight.value(), 11);
            set.call(argument.clone()).and_then(|()| step.call(()))?;
            assert_ramp(&weight.value(), 21);
        }
        assert_ramp(&argument, 20);
        Ok(())
    })
}

#[test]
fn parameters_swap_their_values_while_updating_them() -> Result<()> {
    in_each_form(|device, mode| {
        let (a, b) = (Parameter::new(ramp(0, device)?)?, Parameter::new(ramp(100, device)?)?);
        let swap = jit(|()| {
            let old = a.value();
            a.assign(&(b.value() + 1.0)?).and_then(|()| b.assign(&old))
        });
        let swap = swap.mode(mode);
        for (new_a, new_b) in [(101, 0), (1, 101), (102, 1), (2, 102)] {
            swap.call(())?;
            assert_ramp(&a.value(), new_a);
            assert_ramp(&b.value(), new_b);
        }
        Ok(())
    })
}

#[test]
fn an_update_may_read_its_parameter_at_other_positions() -> Result<()> {
    type Update = fn(&Tensor) -> Result<Tensor>;
    fn backwards(x: &Tensor) -> Result<Tensor> {
        Tensor::arange(SIDE as i32 - 1, -1, -1, x.device())?.unsqueeze(1)
    }
    let updates: [(&str, Update); 12] = [
        ("transposed", |x| x - x.transpose(0, 1)? * 2.0),
        ("only transposed", |x| x.transpose(0, 1)),
        ("flipped", |x| x.flip([0, 1])? + 1.0),
        ("rolled", |x| x + x.roll(1, 0)),
        ("its first row broadcast", |x| x + x.narrow(..1, 0)),
        ("its first element broadcast", |x| x + x.narrow(..1, 0)?.narrow(..1, 1)),
        ("reduced", |x| x + x.max(KeepAxes(0))),
        ("shifted down", |x| x.slice_assign(Slice::new(1, None, 1), x.narrow(..SIDE - 1, 0)?)),
        ("shifted up", |x| x.slice_assign(Slice::new(None, -1, 1), x.narrow(1.., 0)?)),
        ("scattered onto itself", |x| x.scatter_nd(&backwards(x)?, x, Combine::Add)),
        ("gathered", |x| x.gather_nd(&backwards(x)?)? + 1.0),
        ("read after a slice is written", |x| x.slice_assign(Slice::new(None, 9, 1), 0.0)?.flip([0])? + x),
    ];
    let run = |update: Update, device: &Device, mode| {
        let weight = Parameter::new(ramp(1, device)?)?;
        let step = jit(|()| {
            // The old value is out of scope before the assignment, as it is in an optimizer.
            let new = update(&weight.value())?;
            weight.assign(&new)
        });
        let step = step.mode(mode);
        (0..3).try_for_each(|_| step.call(())).map(|()| floats(&weight.value()))
    };
    in_each_form(|device, mode| {
        for (name, update) in updates {
            assert_same(&run(update, device, mode)?, &run(update, &Device::host(), Mode::Eager)?, name);
        }
        Ok(())
    })
}

#[test]
fn a_buffer_shared_with_the_application_is_never_written() -> Result<()> {
    if !has_adapter(&device()) {
        return Ok(());
    }
    in_each_form(|device, mode| {
        let view = |buffer| Tensor::from_buffer([SIDE, SIDE], DType::F32, buffer, device);
        let weight = Parameter::new(ramp(0, device)?)?;
        let optimizer = Optimizer::new(&weight, Sgd::new(1.0))?;
        let descend = |()| optimizer.step(&weight.value_and_grad(|weight| weight.value().neg()?.sum(..))?.1);
        let (add, descend) = (jit(|()| increment(&weight)).mode(mode), jit(descend).mode(mode));
        let steps: [&dyn Fn() -> Result<()>; 2] = [&|| add.call(()), &|| descend.call(())];

        let (theirs, mut given) = (ramp(0, device)?.to_buffer()?, Vec::new());
        for step in steps.iter().cycle().take(6) {
            // No tensor but the parameter's holds either buffer during its step.
            weight.assign(&view(&theirs)?)?;
            step()?;
            given.push(weight.value().to_buffer()?);
            step()?;
            assert_ramp(&weight.value(), 2);
        }
        assert_ramp(&view(&theirs)?, 0);
        given.iter().try_for_each(|buffer| view(buffer).map(|given| assert_ramp(&given, 1)))
    })
}

/// How often a ramp from zero has been incremented. One that is partly updated fails.
#[track_caller]
fn increments(tensor: &Tensor) -> usize {
    let values = floats(tensor);
    assert_same(&values, &counting(values[0] as usize), "a ramp");
    values[0] as usize
}

#[test]
fn a_reader_on_another_thread_sees_whole_values_that_never_change() -> Result<()> {
    in_each_form(|device, mode| {
        let (weight, start) = (Parameter::new(ramp(0, device)?)?, Barrier::new(2));
        let optimizer = Optimizer::new(&weight, Sgd::new(1.0))?;
        let gradients = Gradients::from_iter([(weight.clone(), Tensor::full([SIDE, SIDE], -1f32, device)?)]);
        let step = jit(|()| optimizer.step(&gradients)).mode(mode);
        std::thread::scope(|scope| {
            let trainer = scope.spawn(|| {
                start.wait();
                (0..100).try_for_each(|_| step.call(()))
            });
            start.wait();
            let mut latest = 0;
            while !trainer.is_finished() {
                let value = weight.value();
                let seen = increments(&value);
                assert!(seen >= latest, "step {seen} was seen after step {latest}");
                assert_eq!(increments(&value), seen);
                drop(value);
                // This op may still be queued when the step takes the buffer.
                let later = (weight.value() + 0.0)?;
                latest = increments(&later);
                assert!(latest >= seen, "step {latest} was seen after step {seen}");
            }
            trainer.join().unwrap()
        })?;
        assert_ramp(&weight.value(), 100);
        Ok(())
    })
}

#[test]
fn two_threads_that_assign_the_same_parameters_in_opposite_orders_both_finish() -> Result<()> {
    let device = Device::new(DeviceOptions::default().poison(true))?;
    let (a, b) = (Parameter::new(ramp(0, &device)?)?, Parameter::new(ramp(0, &device)?)?);
    let start = &Barrier::new(2);
    std::thread::scope(|scope| {
        let threads = [[&a, &b], [&b, &a]].map(|order| {
            scope.spawn(move || {
                let step = jit(|()| order.into_iter().try_for_each(increment));
                start.wait();
                (0..500).try_for_each(|_| step.call(()))
            })
        });
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    // Different functions do not take turns, so an update may be lost, but never torn or taken twice.
    assert!([a, b].iter().all(|parameter| (1..=1000).contains(&increments(&parameter.value()))));
    assert_calls(&device, 2, 998, 0);
    Ok(())
}

#[test]
fn a_kept_state_of_a_cache_does_not_see_later_tokens() -> Result<()> {
    in_each_form(|device, mode| {
        let cache = KvCache::new([1, 1, 8, 4], DType::F32, device)?;
        let attend = jit(|(key, value): (Tensor, Tensor)| cache.attend(&key.zeros_like()?, &key, &value)).mode(mode);
        let mut kept = Vec::new();
        for token in 0..6u8 {
            if token % 2 == 0 {
                kept.extend(cache.named_state().iter().map(|(_, state)| (state.value(), contents([state]))));
            }
            let [key, value] = [-1.0, 2.0 * f32::from(token)].map(|fill| Tensor::full([1, 1, 1, 4], fill, device));
            // A query of zeros takes the mean of the values, which start out in one buffer with the keys.
            let mean = floats(&attend.call((key?, value?))?);
            assert!(mean.iter().all(|mean| (mean - f32::from(token)).abs() < 1e-4), "token {token} gives {mean:?}");
        }
        kept.iter().try_for_each(|(value, then)| value.to_bytes().map(|now| assert_eq!(now, then[0])))
    })
}

fn contents<'a>(parameters: impl IntoIterator<Item = &'a Parameter>) -> Vec<Vec<u8>> {
    parameters.into_iter().map(|parameter| parameter.value().to_bytes().unwrap()).collect()
}

fn state_of(module: &dyn Module) -> Vec<Parameter> {
    module.named_state().into_iter().map(|(_, state)| state).collect()
}

/// Everything that a step changes, and the step.
type Stepper = (Vec<Parameter>, Box<dyn Fn(()) -> Result<()>>);

/// After `warm` steps, fills the budget and frees it piece by piece, so that the next step fails at each of its
/// allocations in turn. No failure may change anything, and the step must end as it does with room to spare.
fn check_running_out(build: impl Fn(&Device) -> Result<Stepper>, mode: Mode, warm: usize) -> Result<()> {
    const BUDGET: usize = 1 << 20;
    let roomy = device();
    let (want, step) = build(&roomy)?;
    let step = jit(step).mode(mode);
    (0..warm + 2).try_for_each(|_| step.call(()))?;

    let device = Device::new(DeviceOptions::default().poison(true).memory_budget(BUDGET as u64))?;
    let (state, step) = build(&device)?;
    let step = jit(step).mode(mode);
    (0..warm).try_for_each(|_| step.call(()))?;
    // A step cannot take over this one's buffer, so it needs room for it when it may have updated the others.
    let (before, _kept) = (contents(&state), state.last().map(Parameter::value));

    let piece = |bytes: usize| Tensor::new([bytes], vec![0u8; bytes], &device).ok();
    let fill = |bytes, most| (0..most).map_while(move |_| piece(bytes)).collect::<Vec<_>>();
    let (fine, coarse) = (fill(256, 32), fill(4096, BUDGET / 4096));
    let mut ballast: Vec<_> = [coarse, fine, fill(256, 16)].into_iter().flatten().collect();
    let mut failures = 0;
    while let Err(error) = step.call(()) {
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(contents(&state) == before, "in {mode:?} mode after {warm} steps, state changed despite: {error}");
        assert!(ballast.pop().is_some(), "{error}");
        failures += 1;
    }
    assert_eq!(failures > 0, has_adapter(&device));
    drop(ballast);
    step.call(())?;
    assert!(contents(&state) == contents(&want), "in {mode:?} mode after {warm} steps, the failures left a trace");
    Ok(())
}

/// How many steps come before the one that fails: it is a first call, a first replay or a warm one.
const OCCASIONS: [(Mode, usize); 5] =
    [(Mode::Eager, 0), (Mode::Eager, 2), (Mode::Graph, 0), (Mode::Graph, 1), (Mode::Graph, 3)];

#[test]
fn an_optimizer_step_that_runs_out_of_memory_changes_nothing_and_can_run_again() -> Result<()> {
    let build = |device: &Device| -> Result<Stepper> {
        let net = (0..3).map(|start| Parameter::new(ramp(start, device)?)).collect::<Result<Vec<_>>>()?;
        let optimizer = Optimizer::new(&net, Adam::new(0.5))?;
        let gradients = net.iter().map(|weight| Ok((weight.clone(), ramp(1, device)?))).collect::<Result<_>>()?;
        Ok(([state_of(&optimizer), net].concat(), Box::new(move |()| optimizer.step(&gradients))))
    };
    OCCASIONS.into_iter().try_for_each(|(mode, warm)| check_running_out(build, mode, warm))
}

#[test]
fn a_replay_that_runs_out_of_memory_after_its_first_assignment_changes_nothing() -> Result<()> {
    let build = |device: &Device| -> Result<Stepper> {
        let (early, late) = (Parameter::new(ramp(0, device)?)?, Parameter::new(ramp(0, device)?)?);
        let state = vec![early.clone(), late.clone()];
        let step = move |()| {
            increment(&early)?;
            let large = early.value().broadcast_to([8, SIDE, SIDE])?.cumsum(0)?;
            late.assign(&(late.value() + large.max(0))?)
        };
        Ok((state, Box::new(step)))
    };
    [1, 3].into_iter().try_for_each(|warm| check_running_out(build, Mode::Graph, warm))
}

#[test]
fn a_cache_that_runs_out_of_memory_keeps_its_rows_and_its_length() -> Result<()> {
    let build = |device: &Device| -> Result<Stepper> {
        let cache = KvCache::new([1, 2, 64, 16], DType::F32, device)?;
        let x = (ramp(1, device)?.narrow(..8, 0)?.narrow(..32, 1)? / 512.0)?.reshape([1, 2, 8, 16])?;
        // The result is kept, or a plan would drop the attention.
        let attended = Parameter::new(x.zeros_like()?)?;
        let state = [state_of(&cache), vec![attended.clone()]].concat();
        Ok((state, Box::new(move |()| attended.assign(&cache.attend(&x, &x, &x)?))))
    };
    OCCASIONS.into_iter().try_for_each(|(mode, warm)| check_running_out(build, mode, warm))
}

#[test]
fn a_step_that_is_refused_half_way_changes_nothing() -> Result<()> {
    let (device, elsewhere) = (device(), device());
    let net = [Parameter::new(ramp(0, &device)?)?, Parameter::new(ramp(0, &device)?)?];
    let (optimizer, cache) = (Optimizer::new(&net, Adam::new(0.5))?, KvCache::new([1, 1, 8, 4], DType::F32, &device)?);
    let state = [net.to_vec(), state_of(&optimizer), state_of(&cache)].concat();
    let step = |last: &Device| optimizer.step(&net.iter().cloned().zip([ramp(1, &device)?, ramp(1, last)?]).collect());
    let token = |width| Tensor::full([1, 1, 1, width], 1f32, &device);
    for _ in 0..2 {
        let before = contents(&state);
        // The last gradient is on another device, and the queries are narrower than the keys.
        assert_eq!(step(&elsewhere).unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(cache.attend(&token(3)?, &token(4)?, &token(4)?).unwrap_err().kind(), ErrorKind::Shape);
        assert!(contents(&state) == before);
        step(&device)?;
        cache.attend(&token(4)?, &token(4)?, &token(4)?)?;
    }
    Ok(())
}
