//! Times every workload in eager and graph mode, beside what bare wgpu reaches on the same adapter.
//!
//! `cargo bench --bench workloads -- --help` lists the arguments.

mod ceilings;
mod check;
#[path = "../common/mod.rs"]
mod common;
mod decode;
#[path = "../../examples/pretrained/src/heads.rs"]
mod heads;
mod measure;
mod models;
mod programs;
mod recompute;
mod report;
mod training;
mod weights;

use std::process::ExitCode;

use wspore::{Device, Mode};

use crate::ceilings::Ceilings;
use crate::check::Expected;
use crate::common::Outcome;
use crate::common::options::{DECODE, Options, RECOMPUTE, WEIGHTS, save};
use crate::common::suite::Op;
use crate::measure::measure;
use crate::report::{Report, mode_name};

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Outcome<()> {
    let options = Options::from_arguments()?;
    save(options.json.as_deref(), &[])?;
    let device = Device::auto()?;
    let report = Report::begin(&device, Ceilings::measure(&device, &options)?);
    drop(device);

    let (mut rows, mut references, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for workload in &options.workloads {
        let elements: Vec<_> = workload.inputs.iter().enumerate().map(|(i, input)| input.elements(i)).collect();
        let expected = Expected::new(workload, &elements, &options)?;
        let is_in_pytorch = matches!(workload.op, Op::MatmulF16 | Op::MlpStep | Op::Solve | Op::Fft);
        // ONNX Runtime runs the models.
        if workload.is_compared || is_in_pytorch || matches!(workload.op, Op::MiniLm | Op::ResNet18) {
            references.push(expected.to_json(workload));
        }
        // Graph mode goes first, so that its cold time owes nothing to the driver's cache of the eager shaders.
        for mode in [Mode::Graph].into_iter().chain(options.eager.then_some(Mode::Eager)) {
            match measure(workload, mode, &elements, &expected, &options) {
                Ok(row) => {
                    report.print(&row);
                    rows.push(row);
                }
                Err(error) => {
                    println!("{:26} {:5} FAILED: {error}", workload.name, mode_name(mode));
                    failures.push(format!("{} ({})", workload.name, mode_name(mode)));
                }
            }
        }
        // After each workload, so that a run that is cut short leaves what it had.
        save(options.json.as_deref(), &rows.iter().map(|row| report.to_json(row)).collect::<Vec<_>>())?;
        save(options.reference.as_deref(), &references)?;
    }
    report.summarize(&rows);
    let mut all: Vec<_> = rows.iter().map(|row| report.to_json(row)).collect();
    let mut add = |name: &str, outcome: Outcome<Vec<_>>| {
        match outcome {
            Ok(rows) => all.extend(rows),
            Err(error) => {
                println!("{name:26} graph FAILED: {error}");
                failures.push(name.into());
            }
        }
        save(options.json.as_deref(), &all)
    };
    if options.decode {
        add(DECODE, decode::measure(&options).map(|both| report.decoding(&both).into()))?;
    }
    if options.weights {
        add(WEIGHTS, weights::measure(&options).map(|rows| rows.iter().map(|row| report.products(row)).collect()))?;
    }
    if options.recompute {
        let modes = [Mode::Graph].into_iter().chain(options.eager.then_some(Mode::Eager));
        add(RECOMPUTE, modes.map(|mode| Ok(report.recomputing(mode, &recompute::measure(mode, &options)?))).collect())?;
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("these failed: {}", failures.join(", ")).into()) }
}
