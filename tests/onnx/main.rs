//! Runs each model in the folder `WSPORE_ONNX_TESTS`, which has ONNX's standard layout, as a named test.
//! docs/importing.md has the layout and the tolerances.

#[path = "../common/mod.rs"]
#[expect(dead_code)]
mod common;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use wspore::nn::Cell;
use wspore::onnx::{Model, load_tensor};
use wspore::{DType, Device, Tensor, jit};

use crate::common::Values;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<ExitCode> {
    let Some(folder) = std::env::var_os("WSPORE_ONNX_TESTS").filter(|folder| !folder.is_empty()) else {
        println!("NO MODEL RAN: set WSPORE_ONNX_TESTS to a folder of them, as .ci/onnx does");
        return Ok(ExitCode::SUCCESS);
    };
    let (device, tests) = (Device::auto()?, folders(Path::new(&folder))?);
    if tests.is_empty() {
        return Err(format!("{} has no folders", folder.display()).into());
    }
    let trial = |test: PathBuf| {
        let (name, device) = (test.file_name().unwrap_or_default().to_string_lossy().into_owned(), device.clone());
        Trial::test(name, move || Ok(check(&test, &device)?))
    };
    let arguments = Arguments::from_args();
    let conclusion = libtest_mimic::run(&arguments, tests.into_iter().map(trial).collect());
    if !arguments.list {
        let counters = device.counters();
        println!("{} replays and {} fallbacks on {device}\n", counters.replays, counters.fallbacks);
    }
    Ok(conclusion.exit_code())
}

fn folders(parent: &Path) -> Outcome<Vec<PathBuf>> {
    let entries = parent.read_dir().map_err(|error| format!("{}: {error}", parent.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

fn tensors(set: &Path, kind: &str, device: &Device) -> Outcome<Vec<Tensor>> {
    let paths = (0..).map(|number| set.join(format!("{kind}_{number}.pb"))).take_while(|path| path.exists());
    paths.map(|path| Ok(load_tensor(path, device)?)).collect()
}

fn check(test: &Path, device: &Device) -> Outcome {
    let model = Model::load(test.join("model.onnx"), device)?;
    let compiled = jit(|inputs: Vec<Tensor>| model.construct(&inputs));
    let mut sets = folders(test)?;
    sets.retain(|set| set.file_name().is_some_and(|name| name.to_string_lossy().starts_with("test_data_set_")));
    if sets.is_empty() {
        return Err("there is no test_data_set_N".into());
    }
    for set in sets {
        let (inputs, wanted) = (tensors(&set, "input", device)?, tensors(&set, "output", &Device::host())?);
        for mode in ["eager", "recorded", "replayed"] {
            let outputs = if mode == "eager" { model.construct(&inputs) } else { compiled.call(inputs.clone()) }?;
            if outputs.len() != wanted.len() {
                return Err(format!("WRONG: {} outputs, where {} are expected", outputs.len(), wanted.len()).into());
            }
            for ((got, want), info) in outputs.iter().zip(&wanted).zip(model.outputs()) {
                if let Some(difference) = difference(got, want)? {
                    if model.operators().keys().any(|name| name.starts_with("Random") || *name == "Bernoulli") {
                        return Err(format!("its random draws are not another runtime's, so {difference}").into());
                    }
                    let set = set.file_name().unwrap_or_default().display();
                    return Err(format!("WRONG: {set}, {mode}, output {}: {difference}", info.name()).into());
                }
            }
        }
    }
    Ok(())
}

fn difference(got: &Tensor, want: &Tensor) -> Outcome<Option<String>> {
    let ty = |x: &Tensor| format!("{}{:?}", x.dtype(), x.shape());
    if ty(got) != ty(want) {
        return Ok(Some(format!("it is {}, and should be {}", ty(got), ty(want))));
    }
    let (dtype, got, want) = (want.dtype(), Values::read(got)?, Values::read(want)?);
    let Values::Floats(floats) = &want else { return Ok(got.difference(&want, 0.0, 0.0)) };
    let largest = floats.iter().filter(|float| float.is_finite()).fold(0.0, |largest, float| float.abs().max(largest));
    let rtol = match dtype {
        DType::F16 => 2.0 * f64::from(wspore::f16::EPSILON),
        DType::BF16 => 2.0 * f64::from(wspore::bf16::EPSILON),
        _ => 1e-3,
    };
    Ok(got.difference(&want, rtol, (1e-4 * largest).max(1e-7)))
}
