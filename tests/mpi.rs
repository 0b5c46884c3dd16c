//! Starts this binary twice under `mpirun`. `WSPORE_RANK_TASK` tells a copy that it is a rank, and what to do.

use std::path::Path;
use std::process::{Command, ExitCode, Output};

use libtest_mimic::{Arguments, Trial};
use wspore::data::Dataset;
use wspore::distributed::{self, World};
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{Cell, Linear, Module, Sequential};
use wspore::optim::{Adam, Optimizer};
use wspore::train::{CsvLog, Metric, Model, PeriodicCheckpoint, TrainOptions};
use wspore::{DType, Device, ErrorKind, Generator, Parameter, Result, Tensor, jit};

fn main() -> ExitCode {
    if let Ok(task) = std::env::var("WSPORE_RANK_TASK") {
        distributed::run(|world| rank(&task, world)).unwrap();
        return ExitCode::SUCCESS;
    }
    let mut trials = Vec::new();
    for task in ["with_half_a_batch_each", "of_a_model_with_uneven_data"] {
        trials.push(Trial::test(format!("two_ranks_{task}_match_one_process"), move || {
            let output = mpirun(task);
            let matches = String::from_utf8_lossy(&output.stdout).matches("matches").count();
            if output.status.success() && matches == 2 { Ok(()) } else { Err(format!("{output:?}").into()) }
        }));
    }
    for (task, said) in [
        ("is_killed", ""),
        ("panics", "rank 1 panicked"),
        ("fails", "rank 1 failed: reshape"),
        ("leaves_early", "is elsewhere"),
    ] {
        trials.push(Trial::test(format!("a_rank_that_{task}_ends_the_job_with_an_error"), move || {
            let output = mpirun(task);
            let (before, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            let has_ended = !output.status.success() && !errors.contains("time limit");
            if before.contains("started") && has_ended && errors.contains(said) {
                Ok(())
            } else {
                Err(format!("{output:?}").into())
            }
        }));
    }
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit_code()
}

fn mpirun(task: &str) -> Output {
    // Both ranks are on this machine, so shared memory carries everything.
    let options =
        ["-n", "2", "--oversubscribe", "--timeout", "240", "--mca", "btl", "self,vader", "--mca", "pml", "ob1"];
    let variables =
        [("WSPORE_RANK_TASK", task), ("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")];
    Command::new("mpirun")
        .args(options)
        .arg(std::env::current_exe().unwrap())
        .envs(variables)
        .output()
        .expect("mpirun starts")
}

fn rank(task: &str, world: &World) -> Result<()> {
    match task {
        "with_half_a_batch_each" => return compare(world),
        "of_a_model_with_uneven_data" => return compare_models(world),
        _ => {}
    }
    let weight = Parameter::new(Tensor::full([2], 1f32, &Device::host())?)?;
    println!("started");
    world.broadcast(&weight)?;
    match (world.rank(), task) {
        (1, "is_killed") => std::process::abort(),
        (1, "panics") => panic!("on purpose"),
        (1, "fails") => weight.value().reshape([3]).map(drop),
        (1, _) => Ok(()),
        _ => world.broadcast(&weight),
    }
}

fn compare(world: &World) -> Result<()> {
    let device = Device::auto()?;
    let (together, alone) = (train(Some(world), &device)?, train(None, &device)?);
    for (together, alone) in together.parameters().iter().zip(alone.parameters()) {
        let distance = (together.value() - alone.value())?.abs()?.max(..)?.item::<f32>()?;
        assert!(distance <= 1e-5, "{together:?} is off by {distance}");
    }

    let weight = Parameter::new(Tensor::full([1], 1f32, &device)?)?;
    let bad_on_one = weight.value().gather(&Tensor::full([1], world.rank() as i32, &device)?, 0)?;
    assert!(world.average(&[(weight, bad_on_one)].into_iter().collect()).is_err());

    // These take two buckets.
    let large = [3 << 20, 5, 2 << 20]
        .map(|size| Parameter::new(Tensor::full([size], world.rank() as f32, &device).unwrap()).unwrap());
    for (_, mean) in world.average(&large.iter().map(|part| (part.clone(), part.value())).collect())?.iter() {
        assert!(mean.to_vec::<f32>()?.iter().all(|&mean| mean == 0.5));
    }
    println!("rank {} matches", world.rank());
    Ok(())
}

fn train(world: Option<&World>, device: &Device) -> Result<Sequential> {
    let (rank, size) = world.map_or((0, 1), |world| (world.rank(), world.size()));
    // Only the broadcast makes the ranks start alike.
    let (own, data) = (Generator::new(rank as u64, device)?, Generator::new(99, device)?);
    let net = Sequential::new().then(Linear::new(3, 8, &own)?).map(Tensor::tanh).then(Linear::new(8, 3, &own)?);
    world.map_or(Ok(()), |world| world.broadcast(&net))?;
    let optimizer = Optimizer::new(&net, Adam::new(0.01))?;
    let backward =
        jit(|x: Tensor| Ok(net.value_and_grad(|net| loss::mse(&net.construct(&x)?, &x.sin()?, Reduction::Mean))?.1));
    let step = jit(|gradients| optimizer.step(&gradients));
    for _ in 0..10 {
        let gradients = backward.call(data.normal([16, 3], 0.0, 1.0, DType::F32)?.chunk(size, 0)?.swap_remove(rank))?;
        step.call(world.map_or(Ok(gradients.clone()), |world| world.average(&gradients))?)?;
    }
    Ok(net)
}

fn compare_models(world: &World) -> Result<()> {
    let (device, [own, other]) = (Device::auto()?, [(); 2].map(|()| tempfile::tempdir().unwrap()));
    for batches_per_step in [1, 2] {
        let folder = own.path().join(batches_per_step.to_string());
        fit(Some(world), &device, &folder, batches_per_step, 2)?;
        let resumed = fit(Some(world), &device, &folder, batches_per_step, 0)?;
        let alone = fit(None, &device, &other.path().join(batches_per_step.to_string()), batches_per_step, 0)?;
        assert!(approx::abs_diff_eq!(&resumed[..], &alone[..], epsilon = 1e-5), "{resumed:?}, not {alone:?}");
        assert_eq!(folder.read_dir().map_or(0, Iterator::count), [2, 0][world.rank()]);
    }

    // Each rank draws from a generator of its own, which must resume as it was.
    let noisy = |folder: &Path, epochs| {
        let own = Generator::new(world.rank() as u64, &device)?;
        let (net, x) = (Linear::new(1, 1, &own)?, Tensor::full([3, 1], 1f32, &device)?);
        let (optimizer, path) = (Optimizer::new(&net, Adam::new(0.1))?, folder.join("noisy"));
        let loss = |x: &Tensor, _: &Tensor| (x * own.normal(x.shape(), 0.0, 1.0, DType::F32))?.mean(..);
        let model = Model::new(&net, loss, &optimizer).with("noise", &own).distributed(world);
        let options = TrainOptions::default().resume(&path).callback(PeriodicCheckpoint::every_epoch(&path));
        model.train_with(epochs, &Dataset::from_tensors((x.clone(), x))?.batch(3)?, options.progress(false))
    };
    noisy(own.path(), 1)?;
    let [resumed, unbroken] = [noisy(own.path(), 3)?, noisy(other.path(), 3)?].map(|history| history.series("loss"));
    assert!(approx::abs_diff_eq!(&resumed[..], &unbroken[..], epsilon = 1e-5), "{resumed:?}, not {unbroken:?}");

    // The second rank alone meets the NaN.
    let net = Linear::new(1, 1, &Generator::new(0, &device)?)?;
    let (optimizer, x) = (Optimizer::new(&net, Adam::new(0.1))?, Tensor::new([2, 1], [0.0, f32::NAN], &device)?);
    let model = Model::new(&net, |x, y| loss::mse(x, y, Reduction::Mean), &optimizer).distributed(world);
    let error = model.train(1, &Dataset::from_tensors((x.clone(), x))?.batch(2)?).unwrap_err();
    assert_eq!((error.kind(), optimizer.steps().item::<i32>()?), (ErrorKind::Diverged, 0));
    println!("rank {} matches", world.rank());
    Ok(())
}

/// The history and weights of three epochs, or of `steps` steps. The 21 samples make batches of 5, 5, 5, 5 and 1, and
/// some labels are ignored.
fn fit(
    world: Option<&World>,
    device: &Device,
    folder: &Path,
    batches_per_step: usize,
    steps: usize,
) -> Result<Vec<f32>> {
    let (own, shared) = (Generator::new(world.map_or(0, World::rank) as u64, device)?, Generator::new(99, device)?);
    let x = shared.normal([21, 3], 0.0, 1.0, DType::F32)?;
    let labels = shared.bernoulli([21], 0.3)?.select(-100, x.argmax(1))?;
    let (data, net) = (Dataset::from_tensors((x, labels))?.shuffle(0).batch(5)?, Linear::new(3, 3, &own)?);
    let optimizer = Optimizer::new(&net, Adam::new(0.05))?;
    let mut model = Model::classifier(&net, Reduction::Mean, &optimizer).metric(Metric::accuracy());
    model = world.into_iter().fold(model.accumulate(batches_per_step).clip_norm(0.5), Model::distributed);
    let options = TrainOptions::default().validation(&data).resume(folder.join("last")).progress(false);
    let options = options
        .callback(PeriodicCheckpoint::every_steps(2, folder.join("last")))
        .callback(CsvLog::new(folder.join("log")));
    let options = options.after_step(|run| {
        (run.steps() == steps).then(|| run.stop());
        Ok(())
    });
    let history = model.train_with(3, &data, options)?;
    let scores = history.epochs().iter().flat_map(|scores| scores.iter().map(|(_, value)| value));
    Ok(scores.chain(net.weight.value().to_vec()?).collect())
}
