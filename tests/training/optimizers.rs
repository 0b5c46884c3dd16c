use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Gradients, Linear, Module};
use wspore::optim::{Accumulator, Adam, AdamW, Optimizer, RmsProp, Rule, Schedule, Sgd};
use wspore::{ErrorKind, Mode, Result, Tensor, jit};

use crate::{assert_matches, expected, load_expected, numbers, random};

fn gradients(net: &Linear, (x, y): &(Tensor, Tensor)) -> Result<Gradients> {
    Ok(net.value_and_grad(|net| loss::mse(&net.construct(x)?, y, Reduction::Mean))?.1)
}

/// Takes PyTorch's ten steps in each mode, and compares where they end.
fn check(
    name: &str,
    rule: impl Rule + Copy + 'static,
    schedule: Schedule,
    step: impl Fn(&Linear, &(Tensor, Tensor), &Accumulator) -> Result<Gradients>,
) -> Result<()> {
    let random = random();
    let [x, y] = ["fit.x", "fit.y"].map(|name| expected(name, random.device()).unwrap());
    for mode in [Mode::Eager, Mode::Graph] {
        let net = Linear::new(3, 2, &random)?;
        load_expected("fit.", &net);
        let (optimizer, accumulator) = (Optimizer::new(&net, rule)?.schedule(schedule), Accumulator::new(&net)?);
        let step = jit(|batch| optimizer.step(&step(&net, &batch, &accumulator)?)).mode(mode).strict(true);
        for taken in 0..10 {
            net.bias.set_trainable(name != "thawed" || taken >= 4);
            step.call((x.at(taken, 0)?, y.at(taken, 0)?))?;
        }
        assert_eq!(optimizer.steps().item::<i32>()?, 10);
        net.named_parameters()
            .iter()
            .for_each(|(key, parameter)| assert_matches(&parameter.value(), &format!("fit.{name}.{key}")));
    }
    assert!(random.device().counters().replays >= 8);
    Ok(())
}

fn check_rule(name: &str, rule: impl Rule + Copy + 'static) -> Result<()> {
    check(name, rule, Schedule::constant(), |net, batch, _| gradients(net, batch))
}

#[test]
fn sgd_matches_pytorch() -> Result<()> {
    check_rule("sgd", Sgd::new(0.1).weight_decay(0.1))?;
    check_rule("momentum", Sgd::new(0.1).momentum(0.9))?;
    check_rule("nesterov", Sgd::new(0.1).momentum(0.8).nesterov(true))
}

#[test]
fn adam_and_adamw_match_pytorch() -> Result<()> {
    check_rule("adam", Adam::new(0.1))?;
    check_rule("adam_decay", Adam::new(0.1).betas((0.8, 0.9)).eps(1e-3).weight_decay(0.1))?;
    check_rule("adamw", AdamW::new(0.1).weight_decay(0.2))
}

#[test]
fn a_parameter_thawed_later_starts_its_own_bias_correction() -> Result<()> {
    check_rule("thawed", Adam::new(0.1))
}

#[test]
fn rmsprop_matches_pytorch() -> Result<()> {
    check_rule("rmsprop", RmsProp::new(0.01))?;
    check_rule("rmsprop_momentum", RmsProp::new(0.01).alpha(0.9).eps(1e-3).weight_decay(0.1).momentum(0.5))
}

#[test]
fn schedules_match_pytorch() -> Result<()> {
    check("step_schedule", Sgd::new(0.1), Schedule::step(3, 0.5), |net, batch, _| gradients(net, batch))?;
    check("warm_cosine", Sgd::new(0.1), Schedule::cosine(7, 0.1).after_warm_up(3), |net, batch, _| {
        gradients(net, batch)
    })
}

#[test]
fn clipping_matches_pytorch() -> Result<()> {
    check("clipped", Sgd::new(0.1), Schedule::constant(), |net, batch, _| gradients(net, batch)?.clip_norm(1.0))
}

#[test]
fn accumulating_two_halves_matches_the_whole_batch() -> Result<()> {
    check("adam", Adam::new(0.1), Schedule::constant(), |net, (x, y), accumulator| {
        x.chunk(2, 0)?.into_iter().zip(y.chunk(2, 0)?).try_for_each(|half| accumulator.add(&gradients(net, &half)?))?;
        accumulator.take()
    })
}

#[test]
fn bad_settings_and_gradients_are_refused_and_change_nothing() -> Result<()> {
    let random = random();
    let (net, other) = (Linear::new(3, 2, &random)?, Linear::new(3, 2, &random)?);
    assert_eq!(Optimizer::new(&net, Adam::new(f32::NAN)).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(Optimizer::new(&net, Adam::new(0.1).betas((1.0, 0.9))).unwrap_err().kind(), ErrorKind::Argument);
    let (optimizer, before) = (Optimizer::new(&net, Sgd::new(0.1))?, numbers(&net.weight.value()));
    let misshapen = net.parameters().into_iter().map(|parameter| (parameter, net.weight.value())).collect();
    assert_eq!(optimizer.step(&misshapen).unwrap_err().kind(), ErrorKind::Shape);
    let foreign = other.value_and_grad(|other| other.weight.value().sum(..))?.1;
    assert_eq!(optimizer.step(&foreign).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!((numbers(&net.weight.value()), optimizer.steps().item::<i32>()?), (before, 0));
    Ok(())
}

#[test]
fn what_comes_beside_a_loss_adds_nothing_to_its_gradients() -> Result<()> {
    let weight = wspore::Parameter::new(Tensor::full([], 3f32, random().device())?)?;
    let ((loss, aux), gradients) = weight.value_and_grad_with_aux(|w| Ok(((w.value() * w)?, (w.value() * 100.0)?)))?;
    let slope = gradients.get(&weight).expect("it is trainable");
    assert_eq!([&loss, &aux, slope].map(|x| x.item::<f32>().unwrap()), [9.0, 300.0, 6.0]);
    Ok(())
}

#[test]
fn a_loss_that_could_not_train_the_model_is_an_error() -> Result<()> {
    let net = (Linear::new(2, 2, &random())?, None::<Linear>);
    let outside = net.0.weight.value().sum(..)?;
    let kind = |loss: &dyn Fn() -> Result<Tensor>| net.value_and_grad(|_| loss()).err().map(|error| error.kind());
    assert_eq!(kind(&|| outside.square()), Some(ErrorKind::Gradient));
    assert_eq!(kind(&|| net.0.weight.value().argmax(..)), Some(ErrorKind::Gradient));
    assert_eq!(kind(&|| net.0.weight.value().square()), Some(ErrorKind::Shape));
    net.set_trainable(false);
    assert_eq!(kind(&|| net.0.weight.value().sum(..)), Some(ErrorKind::Gradient));
    Ok(())
}
