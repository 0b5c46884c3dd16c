use std::path::Path;

use wspore::io::{Checkpoint, TensorFile, save_weights};
use wspore::nn::loss::{self, Reduction};
use wspore::nn::{BatchNorm, Cell, Dropout, Linear, Module, Sequential};
use wspore::optim::{AdamW, Optimizer, Schedule};
use wspore::{DType, Device, ErrorKind, Generator, Mode, Result, jit};

use crate::{data, numbers};

/// A training run with every kind of state: moments, a schedule, running statistics and dropout.
struct Run {
    net: Sequential,
    optimizer: Optimizer,
    random: Generator,
}

impl Run {
    fn new(seed: u64, device: &Device) -> Result<Self> {
        let random = Generator::new(seed, device)?;
        let hidden =
            Sequential::new().then(Linear::new(3, 4, &random)?.without_bias()).then(BatchNorm::new(4, device)?);
        let net = hidden.map(|x| x.tanh()).then(Dropout::new(0.25, &random)?).then(Linear::new(4, 1, &random)?);
        let optimizer = Optimizer::new(&net, AdamW::new(0.01))?.schedule(Schedule::cosine(35, 0.1).after_warm_up(5));
        Ok(Self { net, optimizer, random })
    }

    fn train(self, steps: usize, mode: Mode) -> Result<Self> {
        let step = jit(|()| {
            let x = self.random.normal([8, 3], 0.0, 1.0, DType::F32)?;
            let error = |net: &Sequential| loss::mse(&net.construct(&x)?.squeeze(1)?, &x.sum(1)?, Reduction::Mean);
            self.optimizer.step(&self.net.value_and_grad(error)?.1.clip_norm(1.0)?)
        });
        let step = step.mode(mode).strict(true);
        (0..steps).try_for_each(|_| step.call(()))?;
        Ok(self)
    }

    fn checkpoint(&self) -> Checkpoint<'_> {
        Checkpoint::new(&self.net, &self.optimizer, &self.random)
    }

    fn resumed(path: &Path, device: &Device) -> Result<Self> {
        let run = Self::new(99, device)?;
        run.checkpoint().load(path)?;
        Ok(run)
    }

    fn distance(&self, other: &Self) -> f64 {
        let state = |run: &Self| {
            let parts: [&dyn Module; 3] = [&run.net, &run.optimizer, &run.random];
            parts.named_state().iter().flat_map(|(_, state)| numbers(&state.value())).collect::<Vec<_>>()
        };
        state(self).iter().zip(state(other)).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
    }
}

#[test]
fn twenty_steps_and_twenty_more_from_a_checkpoint_equal_forty() -> Result<()> {
    let (device, folder) = (Device::auto()?, tempfile::tempdir().unwrap());
    let path = folder.path().join("run.safetensors");
    for (mode, tolerance) in [(Mode::Eager, 0.0), (Mode::Graph, 1e-5)] {
        Run::new(1, &device)?.train(20, mode)?.checkpoint().save(&path)?;
        let distance = Run::resumed(&path, &device)?.train(20, mode)?.distance(&Run::new(1, &device)?.train(40, mode)?);
        assert!(distance <= tolerance, "{mode:?}: {distance}");
    }
    Ok(())
}

/// The file is `Run::new(1, ..)` after 20 steps. It stands for what users have stored, so it is never written again.
#[test]
fn a_checkpoint_of_format_1_still_resumes() -> Result<()> {
    let (device, path) = (Device::auto()?, data("checkpoint-format-1.safetensors"));
    assert_eq!(TensorFile::open(&path)?.metadata("wspore_checkpoint"), Some("1"));
    let distance =
        Run::resumed(&path, &device)?.train(5, Mode::Eager)?.distance(&Run::new(1, &device)?.train(25, Mode::Eager)?);
    assert!(distance <= 1e-5, "{distance}");
    Ok(())
}

#[test]
fn plain_weights_and_later_formats_are_refused() -> Result<()> {
    let (run, folder) = (Run::new(1, &Device::host())?, tempfile::tempdir().unwrap());
    let path = folder.path().join("run.safetensors");
    save_weights(&path, &run.net)?;
    assert!(
        run.checkpoint().load(&path).unwrap_err().to_string().ends_with("this is not a checkpoint; use load_weights")
    );

    run.checkpoint().save(&path)?;
    let mut bytes = std::fs::read(&path).unwrap();
    let version = bytes.windows(13).position(|text| text == b"checkpoint\":\"").unwrap() + 13;
    bytes[version] = b'3';
    std::fs::write(&path, bytes).unwrap();
    let error = run.checkpoint().load(&path).unwrap_err();
    assert!(error.kind() == ErrorKind::Format && error.to_string().contains("format 3"), "{error}");
    Ok(())
}
