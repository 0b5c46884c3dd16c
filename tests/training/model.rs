use std::cell::RefCell;
use std::path::Path;
use std::process::Command;

use wspore::data::{DataLoader, Dataset};
use wspore::io::TensorFile;
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{self, BatchNorm, Cell, Dropout, Linear, Module, Sequential};
use wspore::optim::{Adam, AdamW, LossScaler, Optimizer, Plateau, Schedule, Sgd, WeightAverage};
use wspore::train::*;
use wspore::{DType, Device, ErrorKind, Generator, Mode, Result, Tensor};

use crate::{MODES, assert_close, data, numbers, random};

type Labelled = Dataset<(Tensor, Tensor)>;

/// 22 points on the host, labelled by their greatest coordinate, of which some labels are ignored.
fn points() -> Result<Labelled> {
    let random = Generator::new(9, &Device::host())?;
    let x = random.normal([22, 3], 0.0, 1.0, DType::F32)?;
    Dataset::from_tensors((x.clone(), random.bernoulli([22], 0.3)?.select(-100, x.argmax(1))?))
}

fn state(module: &impl Module) -> Vec<f64> {
    module.named_state().iter().flat_map(|(_, one)| numbers(&one.value())).collect()
}

fn quiet<'a>() -> TrainOptions<'a> {
    TrainOptions::default().progress(false)
}

/// What a run showed: each step's loss, the history, and the state that it ended with.
type Outcome = (Vec<f32>, History, Vec<f64>);

/// Four epochs of four batches, with every kind of state. It saves to `path` every 3 steps, resumes from there, and
/// aborts the process after step `fatal`.
fn eventful_run(device: &Device, path: &Path, fatal: usize) -> Result<Outcome> {
    let random = Generator::new(1, device)?;
    let (frozen, head) = (Linear::new(3, 4, &random)?, nn::with_dtype(DType::BF16, || Linear::new(4, 3, &random))?);
    frozen.set_trainable(false);
    let net = Sequential::new().then(frozen).then(BatchNorm::new(4, device)?).then(Dropout::new(0.25, &random)?);
    let net = net.then(head.clone());
    let optimizer = Optimizer::new(&net, AdamW::new(0.05))?.group("head", &head, Sgd::new(0.1).momentum(0.5))?;
    let optimizer = optimizer.schedule(Schedule::one_cycle(20, 0.3));
    let (scaler, average) = (LossScaler::starting_at(4.0, 5, device)?, WeightAverage::exponential(&net, 0.9)?);
    let model = Model::classifier(&net, Reduction::Mean, &optimizer).metric(Metric::accuracy());
    let model = model.autocast(DType::BF16).loss_scaler(&scaler).weight_average(&average).clip_norm(1.0);
    let noise =
        |(x, y): (Tensor, Tensor), random: &Generator| Ok(((random.normal(x.shape(), 0.0, 0.1, DType::F32) + x)?, y));
    let (train, test) = (points()?.shuffle(3).batch(6)?.augment(4, noise).prefetch(2), points()?.batch(22)?);

    let (losses, plateau) = (RefCell::new(Vec::new()), Plateau::new(0.5, 1, device)?.threshold(0.9));
    let options = quiet().validation(&test).resume(path).callback(PeriodicCheckpoint::every_steps(3, path));
    let options = options.callback(ReduceOnPlateau::new(Monitor::min("val_loss"), plateau)).after_step(|run| {
        losses.borrow_mut().push(run.loss().unwrap().item()?);
        if run.steps() == fatal { std::process::abort() } else { Ok(()) }
    });
    let history = model.train_with(4, &train, options)?;
    Ok((losses.take(), history, state(&(&net, &optimizer, (&scaler, &average)))))
}

#[track_caller]
fn assert_same_end(resumed: &Outcome, unbroken: &Outcome, steps_left: usize, tolerance: f64) {
    let wide = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f64::from));
    assert_close(&wide(&resumed.0), &wide(&unbroken.0[16 - steps_left..]), tolerance);
    for name in ["loss", "accuracy", "val_loss", "learning_rate"] {
        assert_close(&wide(&resumed.1.series(name)), &wide(&unbroken.1.series(name)), tolerance);
    }
    assert_close(&resumed.2, &unbroken.2, tolerance);
}

#[test]
fn a_run_killed_in_the_middle_of_an_epoch_resumes_to_the_same_losses() -> Result<()> {
    const VICTIM: &str = "WSPORE_TEST_VICTIM";
    let device = Device::auto()?;
    if let Some(path) = std::env::var_os(VICTIM) {
        return eventful_run(&device, path.as_ref(), 7).map(drop);
    }
    let folder = tempfile::tempdir().unwrap();
    let [broken, whole] = ["broken/last", "whole"].map(|name| folder.path().join(name));
    let unbroken = eventful_run(&device, &whole, 0)?;
    let test = std::thread::current().name().unwrap().to_owned();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    assert!(
        !victim.args(["--exact", &test]).env(VICTIM, &broken).current_dir(&folder).output().unwrap().status.success()
    );
    assert_same_end(&eventful_run(&device, &broken, 0)?, &unbroken, 10, 1e-5);
    // A run that had finished has no step left.
    assert_same_end(&eventful_run(&device, &whole, 0)?, &unbroken, 0, 1e-5);
    Ok(())
}

/// The file is `eventful_run` on the host after 6 steps. It stands for what users have stored, so it is never written
/// again.
#[test]
fn a_checkpoint_of_format_2_still_resumes() -> Result<()> {
    let (host, folder) = (Device::host(), tempfile::tempdir().unwrap());
    let path = folder.path().join("stored");
    std::fs::copy(data("checkpoint-format-2.safetensors"), &path).unwrap();
    assert_eq!(TensorFile::open(&path)?.metadata("wspore_checkpoint"), Some("2"));
    assert_same_end(&eventful_run(&host, &path, 0)?, &eventful_run(&host, &folder.path().join("new"), 0)?, 10, 1e-5);
    Ok(())
}

#[test]
fn training_is_the_plain_loop_whether_compiled_or_accumulated() -> Result<()> {
    let (device, points) = (Device::auto()?, points()?);
    let (x, y) = points.clone().batch(22)?.epoch(0)?.next().unwrap()?;
    let start = |device| {
        let net = Linear::new(3, 3, &Generator::new(0, device).unwrap()).unwrap();
        (Optimizer::new(&net, Adam::new(0.1)).unwrap(), net)
    };
    let ((optimizer, plain), batches) = (start(x.device()), points.clone().shuffle(0).batch(8)?);
    for batch in batches.epoch(0)?.chain(batches.epoch(1)?) {
        let (x, y) = batch?;
        optimizer
            .step(&plain.value_and_grad(|net| loss::cross_entropy(&net.construct(&x)?, &y, Reduction::Mean))?.1)?;
    }
    let logits = plain.construct(&x)?;
    let loss = loss::cross_entropy(&logits, &y, Reduction::Mean)?;

    // Batches of one include some whose only label is ignored.
    for (mode, size) in [(Mode::Eager, 8), (Mode::Graph, 8), (Mode::Graph, 1)] {
        let (optimizer, net) = start(&device);
        let model = Model::classifier(&net, Reduction::Mean, &optimizer).mode(mode).accumulate(8 / size);
        model.train_with(2, &points.clone().shuffle(0).batch(size)?, quiet())?;
        assert_close(&state(&net), &state(&plain), 1e-5);
        assert_close(&[model.evaluate(&points.clone().batch(size)?)?.get("loss")?.into()], &numbers(&loss), 1e-5);
        assert_close(&numbers(&model.predict(&x)?), &numbers(&logits), 1e-5);
    }
    assert_eq!(device.counters().fallbacks, 0);
    Ok(())
}

#[test]
fn evaluation_is_in_eval_mode_and_gives_each_layer_its_own_mode_back() -> Result<()> {
    let random = Generator::new(0, &Device::host())?;
    let frozen = BatchNorm::new(3, random.device())?;
    frozen.set_training(false);
    let net = Sequential::new().then(frozen.clone()).then(Dropout::new(1.0, &random)?);
    let (x, before) = (Tensor::ones([2, 3], DType::F32, random.device())?, state(&frozen));
    assert_close(&numbers(&Model::classifier(&net, Reduction::Mean, None).predict(&x)?), &[1.0; 6], 1e-4);
    assert_eq!((numbers(&net.construct(&x)?), state(&frozen)), (vec![0.0; 6], before));
    Ok(())
}

/// Batches of one sample, whose targets are `targets`.
fn targets(targets: &[f32], device: &Device) -> Result<DataLoader<(Tensor, Tensor)>> {
    let y = Tensor::new([targets.len(), 1], targets, device)?;
    Dataset::from_tensors((y.ones_like()?, y))?.batch(1)
}

fn regression<'a>(net: &'a Linear, optimizer: &'a Optimizer) -> Model<'a> {
    Model::new(net, |x, y| loss::mse(x, y, Reduction::Mean), optimizer)
}

#[test]
fn a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_checkpoint() -> Result<()> {
    let (random, folder) = (random(), tempfile::tempdir().unwrap());
    let (path, data) =
        (folder.path().join("last"), targets(&[1.0, 2.0, 3.0, f32::NAN, 5.0, 6.0, 7.0], random.device())?);
    for mode in MODES {
        let net = Linear::new(1, 1, &random)?;
        let optimizer = Optimizer::new(&net, Sgd::new(0.25))?;
        let model = regression(&net, &optimizer).mode(mode);
        let error =
            model.train_with(9, &data, quiet().callback(PeriodicCheckpoint::every_steps(2, &path))).unwrap_err();
        assert_eq!((error.kind(), optimizer.steps().item::<i32>()?), (ErrorKind::Diverged, 3));
        // At this rate, each step lands on its target.
        assert_close(&[state(&net).iter().sum()], &[3.0], 1e-5);
        model.load(&path)?;
        assert_close(&[state(&net).iter().sum()], &[2.0], 1e-5);
        assert_eq!(model.train_with(1, &data, quiet()).unwrap_err().kind(), ErrorKind::Diverged);
        assert_eq!(optimizer.steps().item::<i32>()?, 6);

        // A finite loss whose gradient is not.
        let steep = Model::new(&net, |x, _| (x - x.stop_gradient())?.sqrt()?.sum(..), &optimizer).mode(mode);
        let error =
            steep.train_with(1, &data, quiet().callback(PeriodicCheckpoint::every_steps(1, &path))).unwrap_err();
        assert!(
            error.to_string().starts_with("train: a weight turned NaN or infinite by batch 1 of epoch 1"),
            "{error}"
        );
        model.load(&path)?;
        assert_close(&[state(&net).iter().sum()], &[2.0], 1e-5);
    }
    Ok(())
}

#[test]
fn callbacks_stop_early_keep_the_best_and_write_logs() -> Result<()> {
    let (host, folder) = (Device::host(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join("new").join(name);
    let net = Linear::new(1, 1, &Generator::new(0, &host)?)?.without_bias();
    net.weight.assign(&net.weight.value().zeros_like()?)?;
    // The weight goes 4, 6, 7, 7.5 on its way to 8, and validation wants 6.
    let (optimizer, train, test) =
        (Optimizer::new(&net, Sgd::new(0.25))?, targets(&[8.0], &host)?, targets(&[6.0], &host)?);
    let model = regression(&net, &optimizer).metric(Metric::mean_absolute_error().named("=<\"a\",&"));
    let options = quiet()
        .validation(&test)
        .callback(EarlyStopping::new(Monitor::min("val_loss"), 2))
        .callback(BestCheckpoint::new(Monitor::min("val_loss"), path("best")))
        .callback(CsvLog::new(path("log.csv")))
        .callback(PlotLog::new(path("log.svg")));
    let history = model.train_with(9, &train, options)?;
    assert_eq!(history.series("val_loss"), [4.0, 0.0, 1.0, 2.25]);
    assert_eq!(history.best(&Monitor::max("val_loss")), Some(0));
    assert_eq!(history.best(&Monitor::min("loss").margin(10.0)), Some(2));
    model.load(path("best"))?;
    assert_eq!(state(&net), [6.0]);

    let [csv, svg] = ["log.csv", "log.svg"].map(|name| std::fs::read_to_string(path(name)).unwrap());
    let header = r#"epoch,loss,"'=<""a"",&",val_loss,"val_=<""a"",&",learning_rate"#;
    assert_eq!(csv.lines().take(2).collect::<Vec<_>>(), [header, "1,64,8,4,2,0.25"]);
    assert_eq!((csv.lines().count(), svg.matches("<polyline").count()), (5, 5));
    assert!(svg.contains(">val_=&lt;\"a\",&amp;</text>") && !svg.contains("NaN"));
    Ok(())
}

#[test]
fn a_run_that_could_not_end_well_is_refused_before_its_first_step() -> Result<()> {
    let (host, folder) = (Device::host(), tempfile::tempdir().unwrap());
    let (net, path) = (Linear::new(1, 1, &Generator::new(0, &host)?)?, folder.path().join("last"));
    let (optimizer, data, empty) =
        (Optimizer::new(&net, Sgd::new(0.1))?, targets(&[1.0, 2.0], &host)?, targets(&[], &host)?);
    let model = regression(&net, &optimizer);
    model.train_with(1, &data, quiet().after_step(|run| run.save(&path).map(|()| run.stop())))?;
    let weights = folder.path().join("weights");
    wspore::io::save_weights(&weights, &net)?;

    let before = state(&(&net, &optimizer));
    let refusal = |model: &Model, data, options| model.train_with(1, data, options).unwrap_err().to_string();
    let other = targets(&[1.0; 3], &host)?;
    for (message, cause) in [
        (refusal(&model, &empty, quiet()), "no batch to train on"),
        (refusal(&model, &data, quiet().validation(&empty)), "no batch to validate on"),
        (refusal(&model, &data, quiet().callback(EarlyStopping::new(Monitor::min("val_loss"), 1))), "no \"val_loss\""),
        (refusal(&model, &data, quiet().callback(CsvLog::new(path.join("log")))), "CsvLog"),
        (refusal(&model, &data, quiet().callback(PeriodicCheckpoint::every_steps(0, &path))), "at least one step"),
        (refusal(&model, &other, quiet().resume(&path)), "cannot go on with 3 samples"),
        (refusal(&model, &data, quiet().resume(&weights)), "not a checkpoint of a Model"),
        (refusal(&regression(&net, &optimizer).accumulate(0), &data, quiet()), "at least one batch"),
        (refusal(&Model::classifier(&net, Reduction::Mean, None), &data, quiet()), "no optimizer"),
        (refusal(&Model::classifier(&net, Reduction::Sum, &optimizer), &data, quiet()), "must be a mean"),
        (refusal(&regression(&net, &optimizer).with("model", &net), &data, quiet()), "twice"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(state(&(&net, &optimizer)), before);
    Ok(())
}

#[test]
fn later_calls_go_on_with_new_orders_and_an_ended_epoch_resumes_with_other_batches() -> Result<()> {
    let (host, folder) = (Device::host(), tempfile::tempdir().unwrap());
    let (path, data) = (folder.path().join("last"), points()?.shuffle(1));
    let train = |calls: &[(usize, usize)], resumes: bool| {
        let net = Linear::new(3, 3, &Generator::new(0, &host)?)?;
        let optimizer = Optimizer::new(&net, Sgd::new(0.1))?;
        let model = Model::classifier(&net, Reduction::Mean, &optimizer);
        for &(epochs, size) in calls {
            let options = quiet().callback(PeriodicCheckpoint::every_epoch(&path));
            model.train_with(
                epochs,
                &data.clone().batch(size)?,
                if resumes { options.resume(&path) } else { options },
            )?;
        }
        Result::<_>::Ok(state(&net))
    };
    assert_eq!(train(&[(1, 4), (2, 4)], false)?, train(&[(3, 4)], false)?);
    let unbroken = train(&[(1, 4), (1, 4), (1, 7)], false)?;
    train(&[(1, 4), (1, 4)], false)?;
    assert_eq!(train(&[(2, 7)], true)?, unbroken);
    Ok(())
}

#[test]
fn a_parameter_of_the_loss_is_trained_and_saved_and_the_best_checkpoint_follows_all_callbacks() -> Result<()> {
    let (host, folder) = (Device::host(), tempfile::tempdir().unwrap());
    let (path, data) = (folder.path().join("best"), targets(&[8.0], &host)?);
    let train = |epochs| {
        let net = Linear::new(1, 1, &Generator::new(0, &host)?)?;
        let offset = wspore::Parameter::new(Tensor::full([], 0f32, &host)?)?;
        let optimizer = Optimizer::new(&offset, Sgd::new(0.25))?;
        let model = Model::new(&net, |_, y: &Tensor| (y - &offset)?.square(), &optimizer);
        let options = quiet().resume(&path).callback(BestCheckpoint::new(Monitor::min("loss"), &path));
        model.train_with(epochs, &data, options.after_epoch(|run| run.optimizer().set_learning_rate(0.125)))?;
        offset.value().item::<f32>()
    };
    assert_eq!([train(1)?, train(2)?], [4.0, 5.0]);
    Ok(())
}

#[test]
fn bad_labels_fail_one_run_and_not_the_next_and_a_skipped_step_is_not_averaged() -> Result<()> {
    let random = random();
    let net = Linear::new(3, 3, &random)?;
    let (optimizer, average) = (Optimizer::new(&net, Adam::new(0.1))?, WeightAverage::uniform(&net)?);
    let model = Model::classifier(&net, Reduction::Mean, &optimizer).weight_average(&average);
    let labelled = |label| Result::<_>::Ok(points()?.batch(2)?.map(move |(x, y)| Ok((x, y.full_like(label)?))));
    model.train_with(1, &labelled(-100)?, quiet())?;
    assert!(state(&average).iter().all(|&x| x == 0.0));
    assert_eq!(model.train_with(1, &labelled(7)?, quiet()).unwrap_err().kind(), ErrorKind::Index);
    assert!(model.train_with(1, &labelled(1)?, quiet())?.series("loss")[0] > 0.0);
    Ok(())
}
