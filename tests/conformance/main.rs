//! Runs every conformance case as a named test, eagerly and compiled. README.md beside this file has the rules.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod ops;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use libtest_mimic::{Arguments, Trial};
use wspore::{Device, DeviceKind};

use crate::case::Case;

/// Each running case has a device to itself, so that the counters are its own.
static IDLE: Mutex<Vec<Device>> = Mutex::new(Vec::new());

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let chosen = std::env::var_os("WSPORE_CASES").filter(|path| !path.is_empty());
    let mut files = match &chosen {
        Some(file) => vec![PathBuf::from(file)],
        None => {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/cases");
            folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?
        }
    };
    files.sort();
    let mut trials = Vec::new();
    for file in &files {
        let text = std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
        for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
            let case = Case::parse(line).map_err(|error| format!("{}: {error}", file.display()))?;
            let name = format!("{}::{}", file.file_stem().unwrap_or_default().display(), case.name());
            trials.push(Trial::test(name, move || {
                let idle = IDLE.lock()?.pop();
                let device = idle.map_or_else(Device::auto, Ok)?;
                let outcome = pollster::block_on(case.check(&device));
                IDLE.lock()?.push(device);
                Ok(outcome?)
            }));
        }
    }
    if trials.is_empty() {
        return Err("there are no cases to run".into());
    }

    let device = Device::auto()?;
    IDLE.lock()?.push(device.clone());
    let arguments = Arguments::from_args();
    let conclusion = libtest_mimic::run(&arguments, trials);
    if arguments.list {
        return Ok(ExitCode::SUCCESS);
    }
    let dispatches: u64 = IDLE.lock()?.iter().map(|device| device.counters().dispatches).sum();
    if device.kind() == DeviceKind::Host {
        println!("NO SHADER RAN: the device is {device}\n");
    } else if dispatches == 0 && chosen.is_none() && conclusion.num_filtered_out == 0 {
        return Err(format!("no shader ran on {device}").into());
    } else {
        println!("{dispatches} shader dispatches on {device}\n");
    }
    Ok(conclusion.exit_code())
}
