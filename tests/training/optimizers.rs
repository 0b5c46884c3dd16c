use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Gradients, Linear, Module};
use wspore::optim::*;
use wspore::{ErrorKind, Result, Tensor, jit};

use crate::{MODES, assert_matches, expected, load_expected, numbers, random};

fn gradients(net: &Linear, (x, y): &(Tensor, Tensor)) -> Result<Gradients> {
    Ok(net.value_and_grad(|net| loss::mse(&net.construct(x)?, y, Reduction::Mean))?.1)
}

fn check(
    name: &str,
    rule: impl Rule + Copy + 'static,
    schedule: Schedule,
    step: impl Fn(&Linear, &(Tensor, Tensor), &Accumulator) -> Result<Gradients>,
) -> Result<()> {
    fit(name, |net| Ok((Optimizer::new(net, rule)?.schedule(schedule), None)), step)
}

/// Takes PyTorch's ten steps in each mode, and compares where they end, or their average.
fn fit(
    name: &str,
    make: impl Fn(&Linear) -> Result<(Optimizer, Option<WeightAverage>)>,
    step: impl Fn(&Linear, &(Tensor, Tensor), &Accumulator) -> Result<Gradients>,
) -> Result<()> {
    let random = random();
    let [x, y] = ["fit.x", "fit.y"].map(|name| expected(name, random.device()).unwrap());
    for mode in MODES {
        let net = Linear::new(3, 2, &random)?;
        load_expected("fit.", &net);
        let ((optimizer, average), accumulator) = (make(&net)?, Accumulator::new(&net)?);
        let step = jit(|batch| {
            optimizer.step(&step(&net, &batch, &accumulator)?)?;
            average.iter().try_for_each(WeightAverage::update)
        });
        let step = step.mode(mode).strict(true);
        for taken in 0..10 {
            net.bias.set_trainable(name != "thawed" || taken >= 4);
            step.call((x.at(taken, 0)?, y.at(taken, 0)?))?;
        }
        assert_eq!(optimizer.steps().item::<i32>()?, 10);
        average.iter().try_for_each(WeightAverage::apply)?;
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
    check_rule("rmsprop_momentum", RmsProp::new(0.01).alpha(0.9).eps(1e-3).weight_decay(0.1).momentum(0.5))?;
    check_rule("centered", RmsProp::new(0.01).centered(true))?;
    check_rule(
        "centered_momentum",
        RmsProp::new(0.01).alpha(0.9).eps(1e-3).weight_decay(0.1).momentum(0.5).centered(true),
    )
}

#[test]
fn adagrad_adadelta_and_adamax_match_pytorch() -> Result<()> {
    check_rule("adagrad", Adagrad::new(0.1))?;
    check_rule("adagrad_decay", Adagrad::new(0.1).rate_decay(0.2).weight_decay(0.1).initial_sum(0.3).eps(1e-3))?;
    check_rule("adadelta", Adadelta::new(1.0))?;
    check_rule("adadelta_decay", Adadelta::new(2.0).rho(0.8).eps(1e-3).weight_decay(0.1))?;
    check_rule("adamax", Adamax::new(0.1))?;
    check_rule("adamax_decay", Adamax::new(0.1).betas((0.8, 0.9)).eps(1e-3).weight_decay(0.1))
}

#[test]
fn lamb_and_lion_match_timm() -> Result<()> {
    check_rule("lamb", Lamb::new(0.1))?;
    check_rule("lamb_decay", Lamb::new(0.1).betas((0.8, 0.9)).eps(1e-3).weight_decay(0.1))?;
    check_rule("lion", Lion::new(0.01))?;
    check_rule("lion_decay", Lion::new(0.01).betas((0.5, 0.8)).weight_decay(0.3))
}

#[test]
fn proximal_adagrad_and_ftrl_match_mindspore() -> Result<()> {
    check_rule("proximal", ProximalAdagrad::new(0.1))?;
    check_rule("proximal_l1", ProximalAdagrad::new(0.1).initial_sum(0.3).l1(0.2).l2(0.4))?;
    check_rule("ftrl", Ftrl::new(0.1))?;
    check_rule("ftrl_l1", Ftrl::new(0.2).initial_sum(0.3).l1(1.0).l2(0.4))?;
    check_rule("ftrl_power", Ftrl::new(0.2).initial_sum(0.3).rate_power(-0.7).l2(0.4))
}

#[test]
fn a_users_own_adam_matches_pytorch() -> Result<()> {
    #[derive(Clone, Copy, Debug)]
    struct OwnAdam;

    impl CustomRule for OwnAdam {
        fn learning_rate(&self) -> f32 {
            0.1
        }

        fn state(&self) -> &'static [&'static str] {
            &["mean", "square"]
        }

        fn update(&self, update: &mut Update) -> Result<()> {
            let unbiased = |x: &Tensor, beta: f64| x / (update.count() * beta.ln())?.expm1()?.neg();
            let mean = ((&update.state[0] * 0.9)? + &update.gradient * 0.1)?;
            let square = ((&update.state[1] * 0.999)? + update.gradient.square()? * 0.001)?;
            let direction = unbiased(&mean, 0.9)? / (unbiased(&square, 0.999)?.sqrt()? + 1e-8);
            update.value = (&update.value - direction * update.learning_rate())?;
            update.state = vec![mean, square];
            Ok(())
        }
    }

    check_rule("thawed", OwnAdam)
}

#[test]
fn groups_and_averages_match_pytorch() -> Result<()> {
    let plain = |net: &Linear, batch: &_, _: &_| gradients(net, batch);
    let grouped = |net: &Linear| {
        let optimizer = Optimizer::new(net, AdamW::new(0.1).weight_decay(0.2))?.schedule(Schedule::step(3, 0.5));
        Ok((optimizer.group("bias", &net.bias, AdamW::new(0.3).weight_decay(0.0))?, None))
    };
    fit("groups", grouped, plain)?;
    let sgd = |net: &Linear| Optimizer::new(net, Sgd::new(0.1));
    fit("uniform_average", |net| Ok((sgd(net)?, Some(WeightAverage::uniform(net)?))), plain)?;
    fit("moving_average", |net| Ok((sgd(net)?, Some(WeightAverage::exponential(net, 0.7)?))), plain)
}

#[test]
fn the_plateau_schedule_matches_pytorch() -> Result<()> {
    let random = random();
    let losses = expected("plateau.losses", random.device()).unwrap();
    for mode in MODES {
        let optimizer = Optimizer::new(&Linear::new(1, 1, &random)?, Sgd::new(1.0))?;
        let plateau = Plateau::new(0.5, 1, random.device())?.threshold(0.05).cooldown(2).least_rate(0.1);
        let step = jit(|loss: Tensor| plateau.step(&optimizer, loss).and_then(|()| optimizer.learning_rate()));
        let step = step.mode(mode).strict(true);
        let rates = (0..losses.len()).map(|epoch| step.call(losses.at(epoch as isize, 0)?));
        assert_matches(&Tensor::stack(&rates.collect::<Result<Vec<_>>>()?, 0)?, "plateau.rates");
    }
    Ok(())
}

#[test]
fn schedules_match_pytorch() -> Result<()> {
    let schedules = [
        ("step_schedule", Schedule::step(3, 0.5)),
        ("warm_cosine", Schedule::cosine(7, 0.1).after_warm_up(3)),
        ("polynomial", Schedule::polynomial(7, 1.5, 0.0)),
        ("one_cycle", Schedule::one_cycle(10, 0.3)),
    ];
    let plain = |net: &Linear, batch: &_, _: &_| gradients(net, batch);
    schedules.into_iter().try_for_each(|(name, schedule)| check(name, Sgd::new(0.1), schedule, plain))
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
