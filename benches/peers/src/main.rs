//! The benchmark's workloads on Burn's wgpu backend, with fusion and autotuning as they come.

mod check;
#[expect(dead_code, reason = "only wspore's own table uses the nominal work")]
#[path = "../../common/mod.rs"]
mod common;
mod operands;
mod programs;
mod training;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use burn::prelude::Device;
use serde_json::json;

use crate::check::{Reference, mismatch};
use crate::common::Outcome;
use crate::common::options::{Options, save};
use crate::common::suite::Workload;
use crate::common::timing::{calls_per_sample, timed, warm_ms};

/// Burn learns what to fuse from the calls that it has seen, and may tune again when it does.
const WARM_UP_SAMPLES: usize = 3;

struct Measurement {
    cold_ms: f64,
    warm_ms: f64,
    /// A wrong result is still timed, and reported as wrong.
    mismatch: Option<String>,
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Outcome<()> {
    let options = Options::from_arguments()?;
    let reference = options.reference.as_deref();
    let reference =
        Reference::load(reference.ok_or("give --reference the FILE that wspore's benchmark wrote with it")?)?;
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    // Spelt as wspore spells its own, so that the two can be compared.
    let info = setup.adapter.get_info();
    let driver = format!("{} {} {}", info.backend, info.driver, info.driver_info);
    let adapter = format!("{} [{}]", info.name, driver.split_whitespace().collect::<Vec<_>>().join(" "));
    println!("adapter: {adapter}\n\n{:26} {:>10} {:>10}", "workload", "cold ms", "warm ms");

    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    save(options.json.as_deref(), &rows)?;
    for workload in options.workloads.iter().filter(|workload| workload.is_compared) {
        let name = workload.name.as_str();
        // Burn reports most failures by panicking.
        let measured = catch_unwind(AssertUnwindSafe(|| measure(workload, &device, &reference, &options)));
        match measured.unwrap_or_else(|_| Err("Burn panicked".into())) {
            Ok(Measurement { cold_ms, warm_ms, mismatch }) => {
                let note = mismatch.as_ref().map_or(String::new(), |mismatch| format!("  WRONG: {mismatch}"));
                println!("{name:26} {cold_ms:10.1} {warm_ms:10.3}{note}");
                rows.push(json!({
                    "name": name, "mode": "eager", "adapter": adapter, "cold_ms": cold_ms, "warm_ms": warm_ms,
                    "dispatches": null, "allocations": null, "mismatch": mismatch,
                }));
            }
            Err(error) => {
                println!("{name:26} FAILED: {error}");
                failures.push(name);
            }
        }
        save(options.json.as_deref(), &rows)?;
        device.memory_cleanup();
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("these failed: {}", failures.join(", ")).into()) }
}

fn measure(workload: &Workload, device: &Device, reference: &Reference, options: &Options) -> Outcome<Measurement> {
    let expected = reference.calls(workload)?;
    let mut program = programs::prepare(workload, device)?;
    device.sync()?;

    // Each call is flushed before the next, so that fusion neither joins two calls nor drops a result as unused.
    let mut sample = |calls: usize| -> Outcome<_> {
        let mut outputs = Vec::new();
        for call in 0..calls {
            if call > 0 {
                device.flush()?;
            }
            outputs.clear();
            outputs = program();
        }
        device.sync()?;
        Ok(outputs)
    };
    let (first, cold_ms) = timed(|| sample(1))?;
    let first = mismatch(&expected[0], first)?;
    let second = mismatch(&expected[expected.len() - 1], sample(1)?)?;
    for _ in 0..WARM_UP_SAMPLES {
        sample(calls_per_sample(options.size))?;
    }
    let warm_ms = warm_ms(options, |calls| sample(calls).map(drop))?;
    Ok(Measurement { cold_ms, warm_ms, mismatch: first.or(second) })
}
