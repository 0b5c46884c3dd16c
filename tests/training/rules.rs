//! What optimizers keep for each parameter, and when they leave one alone.

use wspore::io::{Checkpoint, LoadOptions, load_weights, save_weights};
use wspore::nn::loss::{self, CrossEntropyOptions};
use wspore::nn::{self, Gradients, Linear, Module};
use wspore::optim::*;
use wspore::{DType, Device, ErrorKind, Generator, Mode, Parameter, Result, Tensor, jit, tensor};

use crate::{MODES, assert_close, numbers, random};

fn ones(dtype: DType, device: &Device) -> Result<Parameter> {
    Parameter::new(Tensor::ones([2], dtype, device)?)
}

/// Where weights of 1 are after 100 steps on gradients of 1 and -1.
fn drift(rule: impl Rule + 'static, dtype: DType, mode: Mode, device: &Device) -> Result<Tensor> {
    let (weight, gradient) = (ones(dtype, device)?, tensor!([1f32, -1.0], device)?.cast(dtype)?);
    let optimizer = Optimizer::new(&weight, rule)?;
    let step = jit(|gradient| optimizer.step(&[(weight.clone(), gradient)].into_iter().collect())).mode(mode);
    (0..100).try_for_each(|_| step.call(gradient.clone()))?;
    Ok(weight.value())
}

#[test]
fn small_updates_of_16_bit_weights_add_up_under_every_rule() -> Result<()> {
    fn check(rule: impl Rule + Copy + 'static) -> Result<()> {
        let host = Device::host();
        let exact = drift(rule, DType::F32, Mode::Eager, &host)?;
        assert!((numbers(&exact)[0] - 1.0).abs() > 0.01, "{rule:?}");
        for dtype in [DType::BF16, DType::F16] {
            assert_eq!(numbers(&drift(rule, dtype, Mode::Eager, &host)?), numbers(&exact.cast(dtype)?), "{rule:?}");
        }
        Ok(())
    }
    check(Sgd::new(2e-4))?;
    check(AdamW::new(1e-3))?;
    check(RmsProp::new(1e-4).centered(true))?;
    check(Adagrad::new(1e-3))?;
    check(ProximalAdagrad::new(1e-3))?;
    check(Ftrl::new(1e-3))?;
    check(Adadelta::new(0.1))?;
    check(Adamax::new(1e-3))?;
    check(Lamb::new(1e-3))?;
    check(Lion::new(1e-3))?;
    let device = Device::auto()?;
    for (mode, dtype, rate) in [(Mode::Eager, DType::BF16, 1e-3), (Mode::Graph, DType::F16, 1e-4)] {
        let want = tensor!([1.0 - 100.0 * rate, 1.0 + 100.0 * rate], &device)?.cast(dtype)?;
        assert_eq!(numbers(&drift(Adam::new(rate), dtype, mode, &device)?), numbers(&want));
    }
    Ok(())
}

#[test]
fn what_rounding_left_over_does_not_move_weights_that_are_loaded_later() -> Result<()> {
    let weight = Parameter::new(Tensor::full([], 1000f32, &Device::host())?.cast(DType::BF16)?)?;
    let optimizer = Optimizer::new(&weight, Sgd::new(1.0))?;
    let step = |slope| optimizer.step(&[(weight.clone(), weight.value().full_like(slope)?)].into_iter().collect());
    step(1.0)?;
    weight.assign(&weight.value().full_like(0.5)?)?;
    step(0.0)?;
    assert_eq!(numbers(&weight.value()), [0.5]);
    Ok(())
}

struct Before {
    body: Parameter,
    head: Parameter,
    tied: Parameter,
}

struct Swapped {
    tied: Parameter,
    head: Parameter,
    body: Parameter,
}

wspore::module!(Before { body, head, tied });
wspore::module!(Swapped { tied, head, body });

fn descend(net: &impl Module, optimizer: &Optimizer, steps: usize) -> Result<Vec<f64>> {
    let mut parameters = net.named_state();
    parameters.sort_by(|a, b| a.0.cmp(&b.0));
    let all = || Tensor::concat(&Vec::from_iter(parameters.iter().map(|(_, one)| one.value())), 0);
    (0..steps).try_for_each(|_| optimizer.step(&net.value_and_grad(|_| all()?.square()?.sum(..))?.1))?;
    Ok(numbers(&all()?))
}

#[test]
fn state_follows_names_when_the_fields_of_a_model_are_swapped() -> Result<()> {
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let (new, path) = (|| ones(DType::F32, random.device()), folder.path().join("run"));
    for way in ["checkpoint", "weights", "copy"] {
        let (head, other) = (new()?, new()?);
        let before = Before { body: new()?, head: head.clone(), tied: head };
        let swapped = Swapped { tied: other.clone(), head: other, body: new()? };
        let (first, second) = (Optimizer::new(&before, Adam::new(0.01))?, Optimizer::new(&swapped, Adam::new(0.01))?);
        before.body.set_trainable(false);
        descend(&before, &first, 20)?;
        before.body.set_trainable(true);
        match way {
            "checkpoint" => {
                Checkpoint::new(&before, &first, &random).save(&path)?;
                Checkpoint::new(&swapped, &second, &random).load(&path)?;
            }
            "weights" => {
                save_weights(&path, &(&before, &first))?;
                load_weights(&path, &(&swapped, &second), LoadOptions::default())?;
            }
            _ => nn::copy_state(&(&before, &first), &(&swapped, &second))?,
        }
        assert_eq!(descend(&swapped, &second, 2)?, descend(&before, &first, 2)?, "{way}");
    }
    Ok(())
}

#[test]
fn a_checkpoint_moves_between_16_and_32_bit_builds_of_a_model() -> Result<()> {
    let (random, folder) = (Generator::new(0, &Device::host())?, tempfile::tempdir().unwrap());
    let path = folder.path().join("run");
    for dtypes in [[DType::BF16, DType::F32], [DType::F32, DType::BF16]] {
        let [from, to] = dtypes.map(|dtype| ones(dtype, random.device()).unwrap());
        let [first, second] = [&from, &to].map(|weight| Optimizer::new(weight, Adam::new(0.1)).unwrap());
        descend(&from, &first, 2)?;
        Checkpoint::new(&from, &first, &random).save(&path)?;
        Checkpoint::new(&to, &second, &random).load(&path)?;
        assert_close(&descend(&to, &second, 1)?, &descend(&from, &first, 1)?, 0.01);
    }
    Ok(())
}

#[test]
fn a_frozen_parameter_costs_no_memory_in_an_optimizer_an_accumulator_or_a_checkpoint() -> Result<()> {
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let (device, path) = (random.device(), folder.path().join("run"));
    let net = (Linear::new(512, 512, &random)?, ones(DType::F32, device)?);
    let held = device.counters().live_bytes;
    let (optimizer, sums) = (Optimizer::new(&net, Adam::new(0.1))?, Accumulator::new(&net)?);
    net.0.set_trainable(false);
    let step = jit(|()| {
        sums.add(&net.value_and_grad(|net| net.0.weight.value().sum(..)? * net.1.value().sum(..))?.1)?;
        optimizer.step(&sums.take()?)
    });
    (0..2).try_for_each(|_| step.call(()))?;
    let checkpoint = Checkpoint::new(&net, &optimizer, &random).with("sums", &sums);
    checkpoint.save(&path)?;
    checkpoint.load(&path)?;
    step.call(())?;
    assert!(device.counters().live_bytes < held + (1 << 16));
    assert!(path.metadata().unwrap().len() < (1 << 20) + (1 << 16));

    // Thawed, it starts from zeros, and again after loading has emptied its state under a recorded step.
    net.0.set_trainable(true);
    let mut moved = Vec::new();
    for _ in 0..2 {
        checkpoint.load(&path)?;
        let before = net.0.weight.value();
        step.call(())?;
        moved.extend(numbers(&(net.0.weight.value() - before)?.abs()?.mean(..)?));
    }
    assert_close(&moved, &[0.1, 0.1], 1e-4);
    Ok(())
}

#[test]
fn skip_unused_leaves_a_parameter_that_the_loss_does_not_depend_on() -> Result<()> {
    let device = Device::auto()?;
    for (skips, mode, is_accumulated, want) in [
        (false, Mode::Eager, false, 0.564),
        (true, Mode::Eager, false, 0.9),
        (true, Mode::Graph, false, 0.9),
        (true, Mode::Graph, true, 0.9),
    ] {
        let net = [ones(DType::F32, &device)?, ones(DType::F32, &device)?];
        let (optimizer, sums) = (Optimizer::new(&net, Adam::new(0.1))?.skip_unused(skips), Accumulator::new(&net)?);
        let step = jit(|gradients: Gradients| optimizer.step(&gradients)).mode(mode).strict(true);
        for used in [1].into_iter().chain([0; 10]) {
            let gradients = net.value_and_grad(|net| net[used].value().sum(..))?.1.clip_norm(10.0)?;
            step.call(if is_accumulated { sums.add(&gradients).and_then(|()| sums.take())? } else { gradients })?;
        }
        assert_close(&numbers(&net[1].value()), &[want; 2], 1e-3);
        // Its bias correction starts with its own first update.
        assert!(!skips || numbers(&net[0].value())[0].abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn skip_unused_still_moves_a_used_parameter_whose_gradient_is_zero() -> Result<()> {
    let weight = ones(DType::F32, &Device::host())?;
    let optimizer = Optimizer::new(&weight, Sgd::new(0.5).weight_decay(1.0))?.skip_unused(true);
    optimizer.step(&weight.value_and_grad(|weight| (weight.value() * 0.0)?.sum(..))?.1)?;
    assert_eq!(numbers(&weight.value()), [0.5; 2]);
    Ok(())
}

#[test]
fn batches_that_are_weighed_by_their_labels_accumulate_as_one_batch() -> Result<()> {
    let (device, options) = (Device::auto()?, CrossEntropyOptions::default());
    let logits = Parameter::new(Tensor::zeros([2], DType::F32, &device)?)?;
    let sums = Accumulator::new(&logits)?;
    for mode in MODES {
        let add = jit(|labels: Tensor| {
            let loss =
                |logits: &Parameter| loss::cross_entropy(&logits.value().broadcast_to([4, 2])?, &labels, options);
            sums.add_weighted(&logits.value_and_grad(loss)?.1, options.count(&labels))
        });
        let add = add.mode(mode).strict(true);
        for labels in [[0, -100, -100, -100], [-100; 4], [1; 4]] {
            add.call(Tensor::new([4], labels, &device)?)?;
        }
        assert_close(&numbers(sums.take()?.get(&logits).unwrap()), &[0.3, -0.3], 1e-6);
    }
    let gradients = [(logits.clone(), logits.value().ones_like()?)].into_iter().collect();
    sums.add_weighted(&gradients, 0.25)?;
    assert_eq!(numbers(sums.take()?.get(&logits).unwrap()), [1.0; 2]);
    assert_eq!(sums.add_weighted(&gradients, logits.value()).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[derive(Debug)]
struct Scripted(&'static [&'static str], fn(&mut Update) -> Result<()>);

impl CustomRule for Scripted {
    fn learning_rate(&self) -> f32 {
        0.5
    }

    fn state(&self) -> &'static [&'static str] {
        self.0
    }

    fn update(&self, update: &mut Update) -> Result<()> {
        self.1(update)
    }
}

#[test]
fn a_custom_rule_that_misbehaves_is_refused_and_one_that_reads_on_the_host_runs() -> Result<()> {
    let weight = ones(DType::F32, &Device::auto()?)?;
    let step = |rule| Optimizer::new(&weight, rule).and_then(|optimizer| descend(&weight, &optimizer, 1));
    let step = |rule| step(rule).map_err(|error| error.kind());
    assert_eq!(step(Scripted(&["updates"], |_| Ok(()))), Err(ErrorKind::Argument));
    assert_eq!(step(Scripted(&["a"], |update| update.state.remove(0).sum(..).map(drop))), Err(ErrorKind::Argument));
    let shrinks = |update: &mut Update| {
        update.value = (&update.value * 2.0)?;
        update.gradient.sum(..).map(|sum| update.state[0] = sum)
    };
    assert_eq!(step(Scripted(&["a"], shrinks)), Err(ErrorKind::Shape));
    let reads = |update: &mut Update| {
        let peak = update.gradient.max(..)?.item::<f32>()?;
        (&update.value - update.learning_rate() / peak).map(|value| update.value = value)
    };
    assert_eq!(step(Scripted(&[], reads)), Ok(vec![0.75; 2]));
    Ok(())
}

#[test]
fn bad_groups_are_refused() -> Result<()> {
    let [net, other] = [(); 2].map(|()| ones(DType::F32, &Device::host()).unwrap());
    let grouped = || Optimizer::new(&net, Sgd::new(0.1))?.group("all", &net, Lion::new(0.1));
    for (name, part, rate) in [("all", &net, 0.1), ("again", &net, 0.1), ("foreign", &other, 0.1), ("rate", &net, -1.0)]
    {
        assert_eq!(grouped()?.group(name, part, Sgd::new(rate)).unwrap_err().kind(), ErrorKind::Argument);
    }
    let optimizer = grouped()?;
    assert_eq!(optimizer.set_group_learning_rate("none", 1.0).unwrap_err().kind(), ErrorKind::Argument);
    optimizer.set_group_learning_rate("all", 0.25)?;
    assert_eq!(descend(&net, &optimizer, 1)?, [0.75; 2]);
    Ok(())
}

#[test]
fn untouched_state_and_traced_gradients_pass_through_transforms_like_any_tensors() -> Result<()> {
    let weight = ones(DType::F32, &Device::auto()?)?;
    let (optimizer, next) = (Optimizer::new(&weight, Adam::new(0.1))?, jit(|x: Tensor| x + 1.0));
    let moment = optimizer.named_state().pop().unwrap().1.value();
    assert_eq!([numbers(&next.call(weight.value())?), numbers(&next.call(moment)?)], [[2.0; 2], [1.0; 2]]);

    let slopes = |x: Tensor| Ok(weight.value_and_grad(|weight| (x.square() * weight.value())?.sum(..))?.1);
    let seeds: Gradients = [(weight.clone(), weight.value())].into_iter().collect();
    assert_eq!(numbers(&wspore::vjp(slopes, weight.value())?.1.call(&seeds)?), [2.0; 2]);
    Ok(())
}

#[test]
fn a_compiled_take_clears_the_sum_of_a_parameter_that_was_frozen_since() -> Result<()> {
    let weight = ones(DType::F32, &Device::host())?;
    let sums = Accumulator::new(&weight)?;
    let take = jit(|()| sums.take());
    for _ in 0..2 {
        weight.set_trainable(false);
        take.call(())?;
        weight.set_trainable(true);
        assert_eq!(sums.named_state().iter().flat_map(|(_, sum)| numbers(&sum.value())).sum::<f64>(), 0.0);
        sums.add(&weight.value_and_grad(|weight| weight.value().sum(..))?.1)?;
    }
    Ok(())
}
