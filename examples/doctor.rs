//! Checks this machine's driver against the host, and prints a report to paste into a bug.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use wspore::{Device, DeviceOptions, Result, doctor};

/// Checks this machine's driver against the host, and prints a report to paste into a bug.
///
/// WSPORE_DEVICE, WSPORE_TILES, WGPU_BACKEND and WGPU_ADAPTER_NAME choose what is checked.
#[derive(Parser)]
struct Arguments {
    /// Instead, time a few shapes of tile for about this long, and store the fastest in the file that WSPORE_TUNING names
    #[arg(long, value_name = "SECONDS")]
    tune: Option<u64>,
}

fn examine() -> Result<()> {
    let device = Device::auto()?;
    eprintln!("checking {device}, which can take a minute");
    let report = doctor::examine(&device);
    println!("{report}");
    report.verdict()
}

fn tune(seconds: u64) -> Result<()> {
    doctor::tune(DeviceOptions::default(), Duration::from_secs(seconds)).map(|tuning| println!("{tuning}"))
}

fn main() -> ExitCode {
    let outcome = Arguments::parse().tune.map_or_else(examine, tune);
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
