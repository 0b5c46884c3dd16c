//! Checks this machine's driver against the host, and prints a report to paste into a bug.

use std::process::ExitCode;

use clap::Parser;
use wspore::{Device, doctor};

/// Checks this machine's driver against the host, and prints a report to paste into a bug.
///
/// WSPORE_DEVICE, WSPORE_TILES, WGPU_BACKEND and WGPU_ADAPTER_NAME choose what is checked.
#[derive(Parser)]
struct Arguments;

fn main() -> ExitCode {
    Arguments::parse();
    let verdict = Device::auto().and_then(|device| {
        eprintln!("checking {device}, which can take a minute");
        let report = doctor::examine(&device);
        println!("{report}");
        report.verdict()
    });
    verdict.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
